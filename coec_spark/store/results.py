"""What a run, an update and a backfill each stage and commit."""

from datetime import date

from coec_spark.errors import StateError
from coec_spark.pipeline.lost_days import days_lost, refuse_unless_forgotten
from coec_spark.pipeline.result import Result
from coec_spark.pipeline.run import Backfill
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.state import State
from coec_spark.pipeline.summary import Summary
from coec_spark.store.publisher import Publisher


def publish_result(publisher: Publisher, result: Result, state: State | None) -> None:
    """Without a state, the stored one stays. The summary gains the tables' sizes."""
    summary = result.summary
    with Stages(summary["timings"])("Writing"):
        for model in result.fitted:
            publisher.stage_model(model)
        for earlier in result.repaired:
            publisher.stage_snapshot(earlier)
        _add_sizes(summary, publisher.stage_snapshot(result))
        publisher.stage_unused_rows(result.as_of, summary, result.rejected, result.unmatched)
    publisher.stage_summary(result.as_of, summary)
    publisher.commit(state, result.as_of)


def publish_backfill(publisher: Publisher, built: Backfill, last: date) -> None:
    summary, log = built.summary, built.log
    with Stages(summary["timings"])("Writing"):
        for model in built.models:
            publisher.stage_model(model)
        for tables in built.snapshots:
            _add_sizes(summary, publisher.stage_snapshot(tables))
        publisher.stage_unused_rows(last, summary, log.rejected, log.unmatched)
    publisher.stage_summary(last, summary)
    publisher.commit(None)


def check_rebuild(publisher: Publisher, new: State, forget: bool) -> list[str]:
    """Refuses a rebuild that would lose days, unless told to `forget`. Returns warnings."""
    try:
        stored = publisher.state(with_tables=False)
    except StateError:
        return ["the old state was unreadable, so any days that the log has lost are gone"]
    return refuse_unless_forgotten(days_lost(stored, new, publisher.config), forget)


def _add_sizes(summary: Summary, rows: dict[str, int]) -> None:
    for key, count in rows.items():
        summary["keys"][key]["rows"] = count
