"""What a run tells its operator, beyond the counts of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coec_spark.curve.model import Model
from coec_spark.days import spans, to_date
from coec_spark.pipeline.guards import Outcomes
from coec_spark.pipeline.state import WATCHED_DAYS, Days, State

Summary = dict[str, Any]


def of_counts(
    outcomes: Outcomes,
    counted: Sequence[int],
    null_keys: dict[str, int],
    model: Model,
    actions: Sequence[str],
) -> Summary:
    def whole(action: str) -> dict[str, float]:
        return {n: sum(day[action][n] for day in outcomes.values()) for n in ("actual", "expected")}

    return {
        "actions": {action: whole(action) for action in actions},
        "keys": {key: {"null_key_impressions": count} for key, count in null_keys.items()},
        "days": {str(to_date(day)): found for day, found in outcomes.items()},
        "counted_days": [str(to_date(day)) for day in counted],
    } | of_model(model)


def of_model(model: Model) -> Summary:
    fits = model.diagnostics
    warnings = [
        f"no {name} in the days fitted" for name, rate in model.mean_rate.items() if not rate
    ]
    warnings += [
        f"the fit for {n} did not converge" for n, fit in fits.items() if not fit["converged"]
    ]
    unknown = [set(fit["unidentified_positions"]) for fit in fits.values() if "evidence" in fit]
    if unknown and (positions := sorted(set.intersection(*unknown))):
        listed = ", ".join(map(str, positions[:12])) + ", ..." * (len(positions) > 12)
        warnings.append(
            f"the log cannot identify the curve at positions {listed}: too few units moved there "
            "from other positions, so it rests on the prior"
        )
    ripe = {action: shares for action, shares in model.ripe.items() if shares}
    described = {"as_of": str(model.as_of), "method": model.method, "fit": fits, "ripe": ripe}
    return {"model": described, "warnings": warnings}


def add_changes(summary: Summary, state: State, days: Days, model: Model, as_of: int) -> None:
    """What an update found since `state`: empty days, rows that came too late, a moved curve."""
    opened = max(state.settled_before, min(state.days, default=0))
    if empty := [day for day in range(opened, as_of) if day not in days]:
        summary["warnings"].append(f"no impressions on {spans(empty)}")
    summary["empty_days"] = [str(to_date(day)) for day in empty]
    summary["late"] = _late_arrivals(state, days)
    for day, gains in summary["late"].items():
        what = ", ".join(f"{gain:,.0f} {name}" for name, gain in gains.items())
        summary["warnings"].append(
            f"{day} had closed, so these are not counted: {what}; see update.late"
        )
    if model.as_of != state.models[-1].as_of:
        summary["curve_drift"] = {
            action: _drift(state.models[-1], model, action) for action in model.ripe
        }


def _late_arrivals(state: State, days: Days) -> dict[str, dict[str, float]]:
    late = {}
    for day in range(state.settled_before - WATCHED_DAYS, state.settled_before):
        counted = state.days.get(day, {})
        gains = {name: now - counted.get(name, 0) for name, now in days.get(day, {}).items()}
        if more := {name: gain for name, gain in gains.items() if gain > 1e-9 * days[day][name]}:
            late[str(to_date(day))] = more
    return late


def _drift(old: Model, new: Model, action: str) -> float:
    """The share of the action's expectation that a refit moved."""
    cells = new.cells[new.cells["action"] == action]
    before, shown = old.rates(cells, action), cells["impressions"].to_numpy()
    moved = shown @ np.abs(cells["rate"].to_numpy() - before)
    return float(moved / (shown @ before)) if shown @ before else 0.0
