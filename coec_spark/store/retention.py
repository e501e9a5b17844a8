"""Deletes old snapshots, by `output.keep`, `keep_rejected` and `keep_hourly`."""

from datetime import date, timedelta
from itertools import pairwise

from coec_spark.days import in_seconds, is_future
from coec_spark.store import snapshots as s
from coec_spark.store.catalog import Catalog
from coec_spark.store.commits import Commit
from coec_spark.store.snapshots import Snapshots, snapshot


def oldest_kept(as_of: date | None, keep: str | None) -> str | None:
    """As text, which a commit holds, and which sorts by time."""
    if not (as_of and keep):
        return None
    return str(as_of - min(timedelta(seconds=in_seconds(keep)), timedelta(as_of.toordinal() - 1)))


def expire(store: Snapshots, catalog: Catalog | None, commit: Commit) -> None:
    """A table's newest snapshot stays, however old.

    One that is dated in the future does not count as the newest. It leaves the catalog, whose
    readers would take it, but its files stay: this machine's clock may be what is wrong.
    """
    oldest = commit.expire_before or ""
    for table in (s.REJECTED, s.UNMATCHED):
        dates = store.dates(table)
        thinned = _thinned(dates, commit)
        for as_of in dates:
            if str(as_of) < max(oldest, commit.expire_rejected_before or "") or as_of in thinned:
                store.drop(snapshot(table, as_of))
    if not (oldest or catalog or commit.thin_before):
        return
    for table in (s.CURVE, s.DEFAULTS, s.SUMMARY, *store.tables_with_keys()):
        dates = store.dates(table)
        past = [as_of for as_of in dates if not is_future(as_of)]
        thinned = set() if table == s.CURVE else _thinned(past, commit)
        expired = [as_of for as_of in past[:-1] if str(as_of) < oldest or as_of in thinned]
        if catalog:
            for as_of in (*expired, *dates[len(past) :]):
                catalog.drop(table, as_of)
        for as_of in expired:
            store.drop(snapshot(table, as_of))


def _thinned(hours: list[date], commit: Commit) -> set[date]:
    """The old hours that are not the first of their day."""
    later = (hour for before, hour in pairwise(hours) if before.toordinal() == hour.toordinal())
    return {hour for hour in later if str(hour) < (commit.thin_before or "")}
