"""The shares of each day's rows that are bad, lack a value, or match nothing."""

from collections.abc import Iterator, Mapping

import pandas as pd

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.facts.facts import Facts
from coec_spark.facts.ledger import ByDay, Ledger
from coec_spark.facts.tally import Tally
from coec_spark.quality.measure import SHARES, Daily, Measure

BAD_ROWS_FACTOR = 1.5
_NULL_FACTOR = 10  # of the odds: where nulls are normal, their share follows the traffic's mix
_UNMATCHED_FACTOR = 3
_MIN_CHANGE = 0.03
_PAGE = 10  # impressions, which tend to lack a value together


def bad_rows(tally: Tally, config: Config) -> Measure:
    return Measure(
        name=f"bad rows in {tally.source}",
        part=_daily({day: bad for day, (bad, _) in tally.bad_by_day.items()}),
        whole=_daily({day: checked for day, (_, checked) in tally.bad_by_day.items()}),
        is_share=True,
        max_rise=BAD_ROWS_FACTOR,
        floor=config.quality.max_rejected * (1 + 1e-9),
        settings=("max_rejected", ""),
        wording=SHARES,
    )


def null_share(label: str, nulls: Daily, shown: Daily, facts: Facts) -> Measure:
    entries = facts.ledger.entries
    return Measure(
        name=f"impressions with a null {label}",
        part=nulls,
        whole=shown,
        is_share=True,
        max_rise=_NULL_FACTOR,
        max_fall=_NULL_FACTOR,
        cluster=max(entries[c.SHOWN].sum() / max(entries[c.ROWS].sum(), 1), _PAGE),
        min_change=_MIN_CHANGE,
        wording=SHARES,
    )


def null_keys(nulls: pd.DataFrame, facts: Facts, as_of: int) -> Iterator[Measure]:
    shown = facts.ledger.usable(None, as_of).groupby(c.DAY)[c.SHOWN].sum()
    for key, section in facts.config.keys.items():
        yield null_share(" or ".join(section.columns), nulls[key], shown, facts)


def null_actions(ledger: Ledger, as_of: int) -> Iterator[Measure]:
    """A null action is 0, so a file that lacks the column would otherwise only look quiet."""
    by_day = ledger.usable(None, as_of).groupby(c.DAY)
    for name, action in ledger.config.actions.items():
        if c.blank(name) in ledger.entries and ledger.config.quality.min_actual_over_expected:
            yield Measure(
                name=f"rows with a null {action.column}",
                part=by_day[c.blank(name)].sum(),
                whole=by_day[c.ROWS].sum(),
                is_share=True,
                max_rise=_NULL_FACTOR,
                min_change=_MIN_CHANGE,
                wording=SHARES,
            )


def unmatched_events(matches: pd.DataFrame, counted: ByDay, config: Config) -> Iterator[Measure]:
    """`matches` counts events by action, reason and DAY.

    Events find no impression on a day that has none, so a day soon after one is not measured.
    """
    first = min(counted, default=0)
    for action, events in matches.groupby("action"):
        reach = config.delay(str(action))
        whole = events.groupby(c.DAY)["count"].sum()
        has_impressions = [
            day > first and all(d in counted for d in range(max(day - reach, first), day + 1))
            for day in whole.index
        ]
        yield Measure(
            name=f"{action} events that find no impression",
            part=events[events["reason"].notna()].groupby(c.DAY)["count"].sum(),
            whole=whole.loc[has_impressions],
            is_share=True,
            max_rise=_UNMATCHED_FACTOR,
            min_change=_MIN_CHANGE,
            wording=SHARES,
        )


def _daily(values: Mapping[int, float]) -> Daily:
    return pd.Series(values, dtype=float)
