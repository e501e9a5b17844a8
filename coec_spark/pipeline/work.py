"""All that an update decides once it has compared the log with its state."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from coec_spark.pipeline import guards
from coec_spark.pipeline.broken_days import first_day_compared
from coec_spark.pipeline.changes import Changes, find_changes
from coec_spark.pipeline.check import CheckedLog
from coec_spark.pipeline.checkpoints import CheckpointPlan
from coec_spark.pipeline.refits import Refits
from coec_spark.pipeline.scope import Scope, first_repairable
from coec_spark.pipeline.state import State, Tile
from coec_spark.pipeline.storage import Storage
from coec_spark.pipeline.tiles import CountedDays, new_tiles


@dataclass(frozen=True, kw_only=True)
class Work:
    state: State
    log: CheckedLog
    scope: Scope
    changes: Changes
    refits: Refits
    plan: CheckpointPlan
    kept_tiles: dict[int, Tile]

    @classmethod
    def of(cls, state: State, log: CheckedLog, scope: Scope, published: Collection[int]) -> Self:
        """Refuses a log that has lost rows, and damage to any part of the state that is kept."""
        config, changes = log.config, find_changes(state, log, scope)
        guards.refuse_lost_rows(state, log, changes.taken - changes.mended)
        plan = CheckpointPlan.of(state, config, scope, changes, published)
        kept = {day: tile for day, tile in state.tiles.items() if day not in changes.taken}
        reused = replace(state, tiles=kept, checkpoints=plan.valid)
        guards.refuse_damage(reused, first_repairable(state, config, scope.as_of))
        return cls(
            state=state,
            log=log,
            scope=scope,
            changes=changes,
            refits=Refits(config, state, scope, changes),
            plan=plan,
            kept_tiles=kept,
        )

    def counted_days(self, storage: Storage) -> CountedDays:
        """Writes the tiles of the new and changed days."""
        new = [day for day in self.changes.counted if day >= self.state.base.before]
        return CountedDays(
            state=self.state,
            log=self.log,
            changes=self.changes,
            tiles=self.kept_tiles | new_tiles(self.log, new, storage),
            since=min(
                self.plan.first_day_needed,
                self.refits.first_day_needed,
                self.scope.first_counted or 0,
                first_day_compared(self.state, self.changes, self.log.config),
            ),
            has_whole_log=self.scope.first_read is None,
        )
