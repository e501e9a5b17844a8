"""What a run tells its operator, beyond the counts of rows."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.curve.model import Model
from coec_spark.days import describe_days, to_date
from coec_spark.facts.facts import Facts
from coec_spark.facts.user_cap import share_counted
from coec_spark.features.sums import contributions, outcome_sums, ripeness_of
from coec_spark.features.value import in_force, value
from coec_spark.frames import total
from coec_spark.pipeline.check import CheckedLog
from coec_spark.pipeline.state import State

_MUCH_DISCOUNTED = 0.1  # of the impressions
_BUSY = 50  # impressions in an hour: a few pages, so that none is no chance
_UNIDENTIFIED = "the log cannot identify the curve"

Summary = dict[str, Any]
Outcomes = dict[int, dict[str, dict[str, float]]]  # by day and action: actual and expected


def dates(days: Iterable[int]) -> list[str]:
    return [str(to_date(day)) for day in sorted(days)]


def outcomes(facts: Facts, models: Sequence[Model], since: int | None, as_of: int) -> Outcomes:
    config, models, sums = facts.config, in_force(models, since, as_of), outcome_sums(facts.config)
    valued = value(facts.by_cell.where(f"{c.DAY} >= {since or 0}"), facts.cells, models, config)
    added = contributions(valued, [c.DAY], sums, str(as_of), ripeness_of(models))
    return {
        row[c.DAY]: {
            action: {"actual": row[c.actual(action)], "expected": row[c.expected(action)]}
            for action in config.actions
        }
        for row in sorted(total(added, [c.DAY], (each.name for each in sums)).collect())
    }


def of_run(
    log: CheckedLog, facts: Facts, outcomes: Outcomes, counted: Collection[int], model: Model
) -> Summary:
    def of_all_days(action: str) -> dict[str, float]:
        return {n: sum(day[action][n] for day in outcomes.values()) for n in ("actual", "expected")}

    null_keys = facts.null_keys(log.as_of).reindex(list(counted)).sum()
    summary = of_fit(log, model)
    if discounted := _discounts(facts, counted, log.as_of):
        summary["discounted"] = discounted
        shown = sum(log.totals[day]["impressions"] for day in counted if day in log.totals)
        if discounted["impressions"] > _MUCH_DISCOUNTED * shown:
            summary["warnings"].append(
                f"quality.max_per_user discounts over {_MUCH_DISCOUNTED:.0%} of the impressions; "
                f"if one value of {log.config.user} stands for many visitors, make it null"
            )
    return summary | {
        "actions": {action: of_all_days(action) for action in log.config.actions},
        "keys": {key: {"null_key_impressions": round(count)} for key, count in null_keys.items()},
        "days": {str(to_date(day)): found for day, found in outcomes.items()},
        "counted_days": dates(counted),
    }


def of_fit(log: CheckedLog, model: Model) -> Summary:
    fits, checked = model.diagnostics, log.summary()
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
            f"{_UNIDENTIFIED} at positions {listed}: too few units moved there "
            "from other positions, so it rests on the prior"
        )
    has_scores = [fit["has_ranker_score"] for fit in fits.values() if "has_ranker_score" in fit]
    if (label := log.config.impressions.ranker_score) and has_scores and not any(has_scores):
        warnings.append(f"the curve of {model.as_of} was fitted on days with no number in {label}")
    ripe = {action: shares for action, shares in model.ripe.items() if shares}
    described = {
        "as_of": str(model.as_of),
        "method": model.method,
        "verdict": model.verdict.name,
        "reason": model.verdict.reason,
        "remedy": model.verdict.remedy,
        "fit": fits,
        "ripe": ripe,
    }
    return checked | {"model": described, "warnings": checked["warnings"] + warnings}


def with_news(
    summary: Summary, before: State, after: State, log: CheckedLog, changed: Collection[int]
) -> Summary:
    """Adds what an update found: empty days, settled days that have `changed`, a moved curve."""
    opened = max(before.settled_before, min(before.totals, default=0))
    empty = [day for day in range(opened, after.day) if day not in log.totals]
    newly_empty = [day for day in empty if day >= before.day and day not in after.skipped]
    if log.config.clock.is_hourly:
        newly_empty = [hour for hour in newly_empty if _is_usually_busy(hour, after)]
    warnings = [f"no impressions on {describe_days(newly_empty)}"] if newly_empty else []
    news: Summary = {"empty_days": dates(empty), "late": {}, "changed_days": dates(changed)}
    news["broken_days"] = {str(to_date(day)): found for day, found in after.broken.items()}
    for day in sorted(changed):
        counted, found = before.totals.get(day, {}), log.totals.get(day, {})
        moves = {
            name: (counted.get(name, 0), found.get(name, 0))
            for name in counted or found
            if not np.isclose(counted.get(name, 0), found.get(name, 0), rtol=1e-9, atol=0)
        }
        if gains := {name: new - old for name, (old, new) in moves.items() if new > old}:
            news["late"][str(to_date(day))] = gains
        how = ", ".join(
            f"{name} from {old:,.0f} to {new:,.0f}" for name, (old, new) in moves.items()
        )
        # It must still be within the history on the day after this update.
        is_repairable = day > after.day - log.config.history_days
        warnings.append(
            f"{to_date(day)} has changed since it settled ({how or 'with the same totals'}), and "
            "the change is not counted. To take it in, run `coec update "
            + (f"--redo {to_date(day)}`" if is_repairable else "--rebuild`")
        )
    old, new = before.models[-1], after.models[-1]
    if new.as_of != old.as_of:
        actions = (action for action in log.config.actions if action in old.ripe)
        news["curve_drift"] = {action: _drift(old, new, action) for action in actions}
    return summary | news | {"warnings": summary["warnings"] + warnings}


def _is_usually_busy(hour: int, state: State) -> bool:
    """At this time on the seven days before, or on as many as have been counted."""
    same = range(hour - 24, max(hour - 8 * 24, min(state.totals, default=hour) - 1), -24)
    shown = [state.totals.get(each, {}).get("impressions", 0) for each in same]
    return bool(shown) and min(shown) >= _BUSY


def with_notes(summary: Summary, before: State) -> Summary:
    """Warnings are for what is new. What stood before is a note, as is a thin end of the curve."""
    warnings = summary["warnings"]
    notes = [
        text
        for text in warnings
        if text in before.warnings or (before.models and text.startswith(_UNIDENTIFIED))
    ]
    return summary | {"warnings": [text for text in warnings if text not in notes], "notes": notes}


def _discounts(facts: Facts, days: Collection[int], as_of: int) -> dict[str, float]:
    """What `quality.max_per_user` took from the impressions and actions of some days."""
    config = facts.config
    if not config.caps_users:
        return {}
    measures = {"impressions": (c.SHOWN, c.COUNTED)}
    measures |= {name: (c.actual(name), share_counted(name, config)) for name in config.actions}
    rows = facts.by_cell.where(f"{c.KNOWN} < {as_of} and {sql.is_in(c.DAY, days)}")
    taken = (f"coalesce(sum({n} / {share} - {n}), 0e0) as {n}" for n, share in measures.values())
    found = rows.selectExpr(*taken).collect()[0]
    return dict(zip(measures, found, strict=True))


def _drift(old: Model, new: Model, action: str) -> float:
    """The share of the action's expectation that a refit moved."""
    cells = new.cells[new.cells["action"] == action]
    before, shown = old.rates(cells, action), cells["impressions"].to_numpy()
    moved = shown @ np.abs(cells["rate"].to_numpy() - before)
    return float(moved / (shown @ before)) if shown @ before else 0.0
