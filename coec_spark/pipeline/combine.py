"""Each key's sums on a date are a checkpoint, carried forward, plus the facts of later days."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pyspark.sql import DataFrame

from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import to_date
from coec_spark.engine.materialize import materialize
from coec_spark.facts.facts import Facts
from coec_spark.features.keys import SPAN, Span, roll_up, sum_by_all_keys
from coec_spark.features.sums import carried_forward, ripeness_of, sums_of
from coec_spark.features.value import in_force, value
from coec_spark.frames import parallel_map
from coec_spark.pipeline.state import Checkpoint
from coec_spark.pipeline.storage import LazyStorage, Storage

NOTHING = Checkpoint(before=0, as_of=0)


@dataclass(frozen=True)
class Combined:
    sums: dict[str, DataFrame]  # each key's SUMS
    checkpoints: list[Checkpoint]  # the given and the new, oldest first


def combine(
    facts: Facts,
    models: Sequence[Model],
    as_of: int,
    checkpoints: Iterable[Checkpoint] = (NOTHING,),
    new_checkpoints: Collection[int] = (),
    storage: Storage | None = None,
) -> Combined:
    """The sums on `as_of`, and new checkpoints before the days given, from one pass.

    A checkpoint holds only ripe days, whose events have all arrived, as it can only decay.
    """
    config, delay = facts.config, facts.config.longest_delay
    by_day = {checkpoint.before: checkpoint for checkpoint in checkpoints}
    days = sorted({*by_day, *new_checkpoints})
    spans = [Span(a, b, min(b + delay, as_of)) for a, b in pairwise(days) if b not in by_day]
    spans.append(Span(newest_until(days, as_of - delay), as_of, as_of))
    summed = sum_spans(facts, models, spans, as_of)

    def sums_of_span(index: int) -> dict[str, DataFrame]:
        span, added = spans[index], summed.where(f"{SPAN} = {index}")
        return {key: _extended(by_day[span.since], added, span, config, key) for key in config.keys}

    for index, span in enumerate(spans[:-1]):
        by_day[span.before] = save(sums_of_span(index), span, storage or LazyStorage())
    return Combined(sums_of_span(len(spans) - 1), [by_day[day] for day in days])


def newest_until(days: Sequence[int], limit: int) -> int:
    """The newest of some checkpoints' days that is not after a limit, or else the oldest."""
    return max((day for day in days if day <= limit), default=min(days))


def sum_spans(
    facts: Facts, models: Sequence[Model], spans: Sequence[Span], as_of: int
) -> DataFrame:
    """Of all that is known by `as_of`, also in a span that stands as of an earlier date."""
    models = in_force(models, min(span.since for span in spans), spans[-1].as_of)
    config, ripeness = facts.config, ripeness_of(models)
    valued = value(facts.rows, facts.cells, models, config)
    return materialize(sum_by_all_keys(valued, sums_of(config), spans, ripeness, as_of, config))


def save(
    sums: dict[str, DataFrame], span: Span, storage: Storage, name: str = "checkpoint"
) -> Checkpoint:
    """As the checkpoint at the span's end."""
    folder = f"{name}-{to_date(span.before)}"
    tables = parallel_map(lambda key: storage.save(f"{folder}/{key}", sums[key]), sums)
    return Checkpoint(span.before, span.as_of, dict(zip(sums, tables, strict=True)))


def _extended(
    checkpoint: Checkpoint, added: DataFrame, span: Span, config: Config, key: str
) -> DataFrame:
    parts = [("the log", added)]
    if table := checkpoint.sums.get(key):
        carried = carried_forward(table.read(), config, span.as_of - checkpoint.as_of)
        if span.since == span.before and not config.keys[key].expire:
            return carried
        parts.append(("the stored sums", carried))
    return roll_up(parts, config, key, span.before)
