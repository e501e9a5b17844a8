"""The rows of a training set or a lookup, with their key columns derived as for impressions."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.days import in_seconds
from coec_spark.engine.materialize import materialize
from coec_spark.errors import raise_faults
from coec_spark.facts import times
from coec_spark.facts.clean import Logs
from coec_spark.facts.lookups import join_lookup, wanted_columns
from coec_spark.facts.parse import take_keys
from coec_spark.facts.rows import Rows
from coec_spark.facts.tally import Tally
from coec_spark.frames import require_spark_frame

_NOW = "_now"


@dataclass(frozen=True)
class Labelled:
    frame: DataFrame  # every row, with its keys and AS_OF, which is 0 if it has no time
    given: list[str]  # SQL for the row's own columns
    days: list[int]
    tally: Tally

    def typed_like(self, logged: Mapping[str, str]) -> DataFrame:
        """With the keys in these types: rows from CSV hold text where the log may hold numbers."""
        casts = {}
        for name, kind in self.frame.dtypes:
            if name.startswith(c.key("")):
                element = logged[name].removeprefix("array<").removesuffix(">")
                wanted = f"array<{element}>" if kind.startswith("array") else element
                casts[name] = F.expr(name if kind == wanted else f"try_cast({name} as {wanted})")
        return self.frame.withColumns(casts)


def read_labelled(
    open_logs: Callable[[], Logs], config: Config, frame: DataFrame, timestamp: str | None, lag: str
) -> Labelled:
    """Without a `timestamp`, the rows are of this moment."""
    require_spark_frame("rows", frame)
    impressions, faults, open_logs = config.impressions, list[str](), cache(open_logs)
    time_format = impressions.time_format if timestamp == impressions.timestamp else None
    source = impressions.model_copy(
        update={
            "timestamp": timestamp or _NOW,
            "time_format": time_format,
            "list": None,
            "where": None,
        }
    )
    rows = Rows("rows", source, frame, faults)
    given = rows.columns
    rows.frame = frame.selectExpr(
        "*", f"struct({', '.join(map(sql.name, given))}) {c.GIVEN}", f"{int(time.time())} {_NOW}"
    )
    added = {f"{key}_{name}".casefold() for key in config.keys for name in c.features(config)}
    faults += [
        f"rows: the column {name!r} would be added twice"
        for name in given
        if name.casefold() in added
    ]
    rows.add_optional()
    rows.derive(required=False)
    for name, lookup in config.lookups.items():
        if not all(map(rows.find, config.key_columns)) and all(map(rows.find, lookup.match)):
            missing = {column for column in wanted_columns(config) if not rows.find(column)}
            logs = open_logs()
            join_lookup(rows, name, lookup, logs.lookups[name], missing, logs.erased)
    rows.take_where()
    rows.take_time()
    take_keys(rows, config)
    rows.outputs[c.GIVEN] = c.GIVEN
    raise_faults(faults)
    day = times.day(f"({c.TIME} - {in_seconds(lag) * 10**6})", config.clock)
    with_reasons = rows.finish().withColumn(c.AS_OF, F.expr(f"if({c.REASON} is null, {day}, 0)"))
    kept = materialize(with_reasons.drop(c.ROW))
    counts = kept.groupBy(c.AS_OF, c.REASON).count().collect()
    tally = Tally.of("rows", with_reasons, ((None, why, count) for _, why, count in counts))
    tally.refuse_bad_rows(config.quality.max_rejected)
    columns = [f"{c.GIVEN}.{sql.name(name)} as {sql.name(name)}" for name in given]
    return Labelled(kept, columns, sorted(day for day, why, _ in counts if not why), tally)
