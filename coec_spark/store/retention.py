"""Deletes old snapshots, by `output.keep` and `output.keep_rejected`."""

from datetime import date, timedelta

from coec_spark.days import latest_date, whole_days
from coec_spark.store import snapshots as s
from coec_spark.store.catalog import Catalog
from coec_spark.store.commits import Commit
from coec_spark.store.snapshots import Snapshots, snapshot


def oldest_kept(as_of: date | None, keep: str | None) -> str | None:
    """An ISO date, as a commit holds it."""
    return (
        str(as_of - timedelta(min(whole_days(keep), as_of.toordinal() - 1)))
        if as_of and keep
        else None
    )


def expire(store: Snapshots, catalog: Catalog | None, commit: Commit) -> None:
    """A table's newest snapshot stays, however old.

    One that is dated in the future does not count as the newest. It leaves the catalog, whose
    readers would take it, but its files stay: this machine's clock may be what is wrong.
    """
    oldest = commit.expire_before or ""
    for table in (s.REJECTED, s.UNMATCHED):
        for as_of in store.dates(table):
            if str(as_of) < max(oldest, commit.expire_rejected_before or ""):
                store.drop(snapshot(table, as_of))
    if not (oldest or catalog):
        return
    for table in (s.CURVE, s.DEFAULTS, s.SUMMARY, *store.tables_with_keys()):
        dates = store.dates(table)
        past = [as_of for as_of in dates if as_of <= latest_date()]
        expired = [as_of for as_of in past[:-1] if str(as_of) < oldest]
        if catalog:
            for as_of in (*expired, *dates[len(past) :]):
                catalog.drop(table, as_of)
        for as_of in expired:
            store.drop(snapshot(table, as_of))
