"""What an update checks, and reports, before it believes the log."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import gammaincc

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import spans, to_date
from coec_spark.errors import DataError
from coec_spark.features.sums import ripened
from coec_spark.features.value import value
from coec_spark.pipeline.prepare import Prepared, between
from coec_spark.pipeline.state import WATCHED_DAYS, Days, State
from coec_spark.spark import total

_BEYOND_CHANCE = 1e-6

Outcomes = dict[int, dict[str, dict[str, float]]]  # by day and action: actual and expected


def outcomes(log: Prepared, models: Sequence[Model], first: int | None) -> Outcomes:
    config = log.config
    valued = value(between(log.audit.counts, first, log.as_of), log.audit.cells, models, config)
    columns = [name(action) for action in config.actions for name in (c.actual, c.expected)]
    rows = total(ripened(valued, models[-1], config, log.as_of), [c.DAY], columns).collect()
    return {
        row[c.DAY]: {
            action: {"actual": row[c.actual(action)], "expected": row[c.expected(action)]}
            for action in config.actions
        }
        for row in sorted(rows)
    }


def refuse_lost_rows(state: State, days: Days, config: Config) -> None:
    for day, before in sorted(state.days.items()):
        if day < state.settled_before or day in config.skip_days:
            continue
        for name, count in before.items():
            now = days.get(day, {}).get(name, 0)
            if now < count * (1 - config.quality.max_lost) * (1 - 1e-9):
                raise DataError(
                    f"{to_date(day)} is still open, and has lost rows: {name} fell from "
                    f"{count:,.0f} to {now:,.0f}. Restore them, and keep the log for "
                    f"{config.open_days + 1} days; or, if that was meant, raise "
                    f"quality.max_lost or {_leave_out(day)}."
                )


def refuse_vanished_actions(state: State, days: Days, found: Outcomes, config: Config) -> None:
    """Judges the days that are new, or have changed, since the last update."""
    for day, actions in found.items():
        if (
            day in state.days
            and days.get(day, {}).get("impressions") == state.days[day]["impressions"]
        ):
            continue
        for action, sums in actions.items():
            actual, expected = sums["actual"], sums["expected"]
            noise = state.models[-1].dispersion[action]
            chance = gammaincc(actual / noise + 1, expected / noise)  # Poisson's, of so few
            if (
                actual < config.quality.min_actual_over_expected * expected
                and chance < _BEYOND_CHANCE
            ):
                raise DataError(
                    f"{to_date(day)} has {actual:,.0f} of {action} where {expected:,.0f} were "
                    "expected, below quality.min_actual_over_expected. Its logging may be broken: "
                    f"mend the log, or {_leave_out(day)}."
                )


def late_arrivals(state: State, days: Days) -> dict[str, dict[str, float]]:
    """What has come for days that had already closed. It is not counted."""
    late = {}
    for day in range(state.settled_before - WATCHED_DAYS, state.settled_before):
        counted = state.days.get(day, {})
        gains = {name: now - counted.get(name, 0) for name, now in days.get(day, {}).items()}
        if more := {name: gain for name, gain in gains.items() if gain > 1e-9 * days[day][name]}:
            late[str(to_date(day))] = more
    return late


def drift(old: Model, new: Model) -> dict[str, float]:
    """The share of each action's expectation that a refit moved."""
    moved = {}
    for action in new.ripe:
        cells = new.cells[new.cells["action"] == action]
        before, shown = old.rates(cells, action), cells["impressions"].to_numpy()
        whole = shown @ before
        moved[action] = (
            float(shown @ np.abs(cells["rate"].to_numpy() - before) / whole) if whole else 0.0
        )
    return moved


def warnings(summary: dict[str, Any], empty: list[int]) -> list[str]:
    notes = [f"no impressions on {spans(empty)}"] * bool(empty)
    for day, gains in summary.get("late", {}).items():
        what = ", ".join(f"{gain:,.0f} {name}" for name, gain in gains.items())
        notes.append(f"{day} had closed, so these are not counted: {what}; see update.late")
    return notes


def model_warnings(model: Model) -> list[str]:
    notes = [
        f"no {action} in the days fitted" for action, rate in model.mean_rate.items() if not rate
    ]
    notes += [
        f"the fit for {a} did not converge"
        for a, d in model.diagnostics.items()
        if not d["converged"]
    ]
    unknown = [
        set(d["unidentified_positions"]) for d in model.diagnostics.values() if "evidence" in d
    ]
    if unknown and (positions := sorted(set.intersection(*unknown))):
        listed = ", ".join(map(str, positions[:12])) + ", ..." * (len(positions) > 12)
        notes.append(
            f"the log cannot identify the curve at positions {listed}: too few units moved there "
            "from other positions, so it rests on the prior"
        )
    return notes


def _leave_out(day: int) -> str:
    return f'leave the day out with quality.skip_days = ["{to_date(day)}"]'
