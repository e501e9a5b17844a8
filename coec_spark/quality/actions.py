"""Actual against expected actions on each day: overall, and by context value and position."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.ripeness import ripeness_by_action
from coec_spark.facts.cells import normalize
from coec_spark.facts.facts import Facts
from coec_spark.frames import total
from coec_spark.quality.measure import SHARES, Daily, Measure
from coec_spark.quality.rows import null_share

MAX_GROUPS = 5_000  # of a band and contexts, on a day
_BAND = "_band"
_BAND_STARTS = (0, 1, 2, 3, 5, 9, 17, 33)
_SMALLEST_SLICE = 0.03  # of a day's impressions, or of its actions
_POSITION_FACTOR = 20  # by which a first position's share must move: it appears, or vanishes
_AMOUNT_FACTOR = 10  # by which the typical amount must move, as from dollars to cents
_MIN_AMOUNTS = 10  # on a day, for their typical size
_BURST = 15  # actions, which one visitor may take
_PSEUDO_ACTIONS = 5
_ACTUAL_AND_EXPECTED = "{part:,.0f}, where {expected:,.0f} were expected"


def action_measures(facts: Facts, as_of: int) -> list[Measure]:
    config, labels = facts.config, _watched_contexts(facts)
    groups = _groups(facts, list(labels), as_of)
    if groups.empty:
        return []
    shown = _by_day(groups, c.SHOWN)
    measures = [
        null_share(label, _by_day(groups[groups[column] == ""], c.SHOWN), shown, facts)
        for column, label in labels.items()
    ]
    values = [("", groups), *_context_values(groups, labels, shown)]
    measures += [each for where, rows in values for each in _first_positions(where, rows, shown)]
    slices = [*values[1:], *(band for where, rows in values for band in _bands(where, rows))]
    ripe = ripeness_by_action(facts.ledger.usable(None, as_of), as_of, config)
    occurred = {name: groups[c.occurrences(name, config)].sum() for name in config.actions}
    for name, action in config.actions.items():
        expected = _expected(groups, list(labels), name, ripe[name], as_of, config)
        overall = _overall(groups, expected, name, config)
        measures.append(overall)
        if action.kind == "amount" and config.impressions.count:
            continue
        factor = config.quality.max_shift
        if occurred[name] < max(occurred.values()):  # a sale may lift it on one kind of page
            factor = max(factor, config.quality.max_actual_over_expected)
        measures += _of_slices(overall, slices, name, expected, factor, config)
        if action.kind == "amount":
            measures.append(_typical_amount(groups, name, config))
    return measures


def _watched_contexts(facts: Facts) -> dict[str, str]:
    """The label of each column, but for those that would make too many groups."""
    cells = facts.cells.assign(**{_BAND: np.digitize(facts.cells[c.POSITION], _BAND_STARTS)})
    labels: dict[str, str] = {}
    for column, label in zip(c.contexts(facts.config), facts.config.curve.context, strict=False):
        if len(cells[[_BAND, *labels, column]].drop_duplicates()) <= MAX_GROUPS:
            labels[column] = label
    return labels


def _groups(facts: Facts, contexts: list[str], as_of: int) -> pd.DataFrame:
    """The sums of the facts by DAY, band of positions and contexts."""
    band = sql.case((f"{c.POSITION} >= {start}", str(start)) for start in _BAND_STARTS[::-1])
    rows = facts.by_cell.where(f"{c.KNOWN} < {as_of}").selectExpr("*", f"{band} as {_BAND}")
    sums = [c.ROWS, *c.measures(facts.config), *c.quality_sums(facts.config)]
    groups = total(rows, [c.DAY, _BAND, *contexts], sums).toPandas()
    return groups.assign(**{column: normalize(groups[column]) for column in contexts})


def _context_values(
    groups: pd.DataFrame, labels: dict[str, str], shown: Daily
) -> Iterator[tuple[str, pd.DataFrame]]:
    share_of_day = groups[c.SHOWN] / groups[c.DAY].map(shown)
    for column, label in labels.items():
        largest = share_of_day.groupby([groups[column], groups[c.DAY]]).sum().groupby(level=0).max()
        for value in largest.index[largest >= _SMALLEST_SLICE / 3]:
            yield f" for {label} = {value!r:.60}", groups[groups[column] == value]


def _bands(where: str, groups: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for start, following in zip(_BAND_STARTS, (*_BAND_STARTS[1:], None), strict=True):
        if len(rows := groups[groups[_BAND] == start]):
            last = f" to {following - 1}" if following else " and on"
            positions = (
                f"position {start}" if following == start + 1 else f"positions {start}{last}"
            )
            yield f"{where} at {positions}", rows


def _first_positions(where: str, groups: pd.DataFrame, all_shown: Daily) -> Iterator[Measure]:
    """They show whether positions are counted from 0 or from 1."""
    shown = _by_day(groups, c.SHOWN)
    for position in (0, 1):
        yield Measure(
            name=f"impressions{where} at position {position}",
            part=_by_day(groups[groups[_BAND] == position], c.SHOWN),
            whole=shown.where(shown / all_shown >= _SMALLEST_SLICE),
            is_share=True,
            max_rise=_POSITION_FACTOR,
            max_fall=_POSITION_FACTOR,
            cluster=max(groups[c.SHOWN].sum() / max(groups[c.ROWS].sum(), 1), 1),
            min_change=0.01,
            wording=SHARES,
        )


def _expected(
    groups: pd.DataFrame,
    contexts: list[str],
    action: str,
    ripe: list[float],
    as_of: int,
    config: Config,
) -> "pd.Series[float]":
    """What each group would earn at its rate over all the days, so that the mix may change.

    It is null in a tile that is older than the action.
    """
    age = np.minimum(as_of - 1 - groups[c.DAY].to_numpy(), len(ripe))
    occurred = groups[c.occurrences(action, config)].astype(float)
    expected = groups[c.exposed(action, config)].where(occurred.notna()) * np.array([*ripe, 1])[age]
    for by in ([0 * groups[_BAND]], [groups[_BAND]], [groups[n] for n in (_BAND, *contexts)]):
        actual, so_far = (each.groupby(by).transform("sum") for each in (occurred, expected))
        expected = expected * (actual + _PSEUDO_ACTIONS) / (so_far + _PSEUDO_ACTIONS)
    return pd.Series(expected, dtype=float)


def _overall(
    groups: pd.DataFrame, expected: "pd.Series[float]", action: str, config: Config
) -> Measure:
    quality, is_amount = config.quality, config.actions[action].kind == "amount"
    occurred = _by_day(groups, c.occurrences(action, config))
    rise, least = quality.max_actual_over_expected, quality.min_actual_over_expected
    if is_amount and config.impressions.count:  # a row does not say how many amounts it sums
        rise, least = math.inf, least / 10
    return Measure(
        name=f"rows with {action}" if is_amount else action,
        part=occurred,
        whole=expected.groupby(groups[c.DAY]).sum(),
        max_rise=rise,
        max_fall=1 / least if least else math.inf,
        cluster=max(occurred.sum() / max(groups[c.ROWS].sum(), 1), 1),
        min_count=_BURST,
        wording=_ACTUAL_AND_EXPECTED,
        settings=("max_actual_over_expected", "min_actual_over_expected"),
    )


def _of_slices(
    overall: Measure,
    slices: list[tuple[str, pd.DataFrame]],
    action: str,
    expected: "pd.Series[float]",
    factor: float,
    config: Config,
) -> Iterator[Measure]:
    for where, rows in slices:
        yield replace(
            overall,
            name=overall.name + where,
            part=_by_day(rows, c.occurrences(action, config)),
            whole=expected[rows.index].groupby(rows[c.DAY]).sum(),
            max_rise=factor,
            max_fall=factor if config.quality.min_actual_over_expected else math.inf,
            min_change=_SMALLEST_SLICE,
            total=overall,
            settings=("max_shift", "max_shift"),
        )


def _typical_amount(groups: pd.DataFrame, action: str, config: Config) -> Measure:
    """The geometric mean, which no single order moves far."""
    count, logs = (
        _by_day(groups, n) for n in (c.occurrences(action, config), c.log_amount(action))
    )
    usual = math.exp(logs.sum() / max(count.sum(), 1))
    return Measure(
        name=f"the typical {action}",
        part=count * (logs / count).map(math.exp) / usual,
        whole=count.where(count >= _MIN_AMOUNTS) / usual,
        max_rise=_AMOUNT_FACTOR,
        max_fall=_AMOUNT_FACTOR,
        wording="from {before:,.2f} to {share:,.2f}",
    )


def _by_day(groups: pd.DataFrame, column: str) -> Daily:
    return groups.groupby(c.DAY)[column].sum().astype(float)
