"""The plan alone, over months of nights: no engine is needed."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from coec_spark.days import to_day
from coec_spark.pipeline.changes import Changes
from coec_spark.pipeline.checkpoints import CheckpointPlan, base_day
from coec_spark.pipeline.scope import Scope
from coec_spark.pipeline.state import Checkpoint, State
from tests.helpers import config, on

START = to_day(on(0))


def nightly_plans(settings, nights):
    """Each night brings a new day, and late rows on the day before."""
    first = START + 200
    state = State.empty(settings, first - 1, base_day(settings, first - 1))
    state = replace(state, models=(SimpleNamespace(day=START),))
    for as_of in range(first, first + nights):
        none, totals = frozenset(), {day: {} for day in range(START, as_of)}
        changes = Changes(
            taken=frozenset({as_of - 2, as_of - 1}),
            mended=none,
            lost=none,
            unfilled=none,
            not_taken=none,
            refits_first_model=False,
            recounts_base=False,
            totals=totals,
            occurrences={},
            rows={},
        )
        plan = CheckpointPlan.of(state, settings, Scope.of(state, settings, as_of, ()), changes, ())
        yield as_of, plan
        state = replace(
            state,
            settled_before=plan.settled_before,
            checkpoints=tuple(Checkpoint(day, day) for day in sorted(plan.kept)),
            tiles=dict.fromkeys(range(min(plan.kept), as_of)),
        )


@pytest.mark.parametrize("history", [8, 20, 35, 90])
def test_in_the_long_run_one_night_in_four_writes_a_checkpoint_and_the_state_is_bounded(history):
    plans = list(nightly_plans(config(update={"history": f"{history}d"}), 300))
    assert sum(len(plan.new) for _, plan in plans[100:]) == 200 // 4
    for as_of, plan in plans:
        assert len(plan.kept) <= 7
        assert history <= as_of - min(plan.kept) <= history + max(7, history // 3 + 4)
