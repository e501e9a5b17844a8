"""What an update checks before it believes the log."""

from collections.abc import Sequence

from scipy.special import gammaincc

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.estimate import needs_sample
from coec_spark.curve.model import Model
from coec_spark.days import to_date
from coec_spark.errors import DataError
from coec_spark.features.sums import ripened
from coec_spark.features.value import value
from coec_spark.pipeline.prepare import Prepared, between
from coec_spark.pipeline.state import Days, State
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


def refuse_vanished_actions(state: State, log: Prepared, found: Outcomes) -> None:
    """Judges the days that are new, or have changed, since the last update."""
    config, days = log.config, log.audit.days(None, log.as_of)
    noises = state.models[-1].dispersion
    if not needs_sample(config):  # the model has then not measured how amounts vary
        noises = {a: log.audit.row_size(a, log.as_of) or noises[a] for a in config.actions}
    for day, actions in found.items():
        if (
            day in state.days
            and days.get(day, {}).get("impressions") == state.days[day]["impressions"]
        ):
            continue
        for action, sums in actions.items():
            actual, expected = sums["actual"], sums["expected"]
            noise = noises[action]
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


def _leave_out(day: int) -> str:
    return f'leave the day out with quality.skip_days = ["{to_date(day)}"]'
