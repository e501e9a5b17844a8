"""Left joins that bring facts from another source, and never add or lose a row."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import Lookup
from coec_spark.errors import DataError
from coec_spark.facts.duplicates import mark_duplicates
from coec_spark.facts.erased import Erased
from coec_spark.facts.rows import Rows
from coec_spark.frames import aggregate, union

_VERSION, _AT, _IS_ROW = "_lookup_version", "_lookup_at", "_lookup_is_row"
_ARRIVAL = "_lookup_arrival"


@dataclass(frozen=True)
class JoinedLookup:
    """A lookup's rows with their reasons, and the distinct usable ones, which were joined."""

    where: str
    rows: DataFrame
    versions: DataFrame
    identity: list[str]  # the first columns of `versions`, which no two of its rows may share
    labels: list[str]  # what the config calls each column of `versions`

    def refuse_conflicts(self) -> None:
        repeated = self.versions.groupBy(self.identity).count().where("count > 1").limit(1)
        if found := self.versions.join(repeated, self.identity, "left_semi").head(2):
            first, second = (dict(zip(self.labels, row, strict=True)) for row in found)
            shared = {label: first[label] for label in self.labels[: len(self.identity)]}
            differing = ", ".join(label for label in first if first[label] != second[label])
            raise DataError(
                f"{self.where}: two rows match {shared} but disagree on {differing}. Set its "
                "timestamp to take the latest, id to take the earliest, or where to leave one out."
            )


def wanted_columns(config: Config) -> set[str]:
    """The names that impressions may need from a lookup, in lower case."""
    source, curve, actions = config.impressions, config.curve, config.actions.values()
    labels = [
        source.position,
        source.timestamp,
        source.arrival,
        source.count,
        source.user,
        source.ranker_score,
        curve.user,
        config.evaluate.diversity,
        *source.id,
        *source.page,
    ]
    labels += [*curve.context, *config.key_columns, *(action.expected for action in actions)]
    labels += [action.column for action in actions if not action.source]
    labels += [
        m for other in (*config.events.values(), *config.lookups.values()) for m in other.match
    ]
    names = {part.casefold() for label in labels if label for part in (label, label.split(".")[0])}
    return names | sql.words(f"{source.where or ''} {curve.randomized or ''}")


def join_lookup(
    rows: Rows, name: str, lookup: Lookup, frame: DataFrame, wanted: set[str], erased: Erased
) -> JoinedLookup | None:
    """Adds the lookup's wanted columns to `rows`. None if the config is at fault."""
    where, faults_before = f"lookups.{name}", len(rows.faults)
    other = Rows(where, lookup, frame, rows.faults)
    other.add_optional()
    other.unnest()
    other.derive()
    keys = [f"_lookup_{index}" for index in range(len(lookup.match))]
    own = [rows.field(f"{where}.match", label) for label in lookup.match]
    other.take_text("match", lookup.match, keys)
    other.take_time()
    other.take_arrival()
    other.take_id()
    other.take_where()
    time = rows.time() if lookup.timestamp else None
    excluded = {label.casefold() for label in (*lookup.match, lookup.timestamp or "")}
    for label in (rows.source.timestamp, rows.source.arrival):  # logs often name these alike
        if label and rows.find(label):
            excluded.add(label.casefold())
    brought = [column for column in other.columns if column.casefold() in wanted - excluded]
    for column in brought:
        if rows.find(column):
            rows.faults.append(
                f"{where}: both it and {rows.where} have a column {column!r}. Give the one that "
                "you mean a new name under `columns`, or add it to match."
            )
    values = [f"_value_{index}" for index in range(len(brought))]
    other.outputs |= {
        value: sql.name(column) for value, column in zip(values, brought, strict=True)
    }
    if len(rows.faults) > faults_before:
        missing = [column for column in brought if not rows.find(column)]
        rows.frame = rows.frame.selectExpr("*", *(f"'' as {sql.name(m)}" for m in missing))
        return None

    lookup_rows = mark_duplicates(other.finish(erased))
    identity = keys + [c.TIME] * bool(time)
    usable = lookup_rows.where(f"{c.REASON} is null and {sql.all_present(keys)}")
    versions = usable.select(identity + values).distinct()
    joining = versions
    if lookup.arrival:
        joining = aggregate(usable, identity + values, [f"min({c.ARRIVAL}) as {_ARRIVAL}"])
    matched = (f"{field.as_text} as {key}" for field, key in zip(own, keys, strict=True) if field)
    keyed = rows.frame.selectExpr("*", *matched)
    joined = _latest(keyed, time, joining, keys) if time else keyed.join(joining, keys, "left")
    named = (
        f"{value} as {sql.name(column)}" for value, column in zip(values, brought, strict=True)
    )
    kept = {column: sql.name(column) for column in rows.frame.columns}
    if lookup.arrival:
        arrivals = [_ARRIVAL, *([c.ARRIVAL] if c.ARRIVAL in kept else [])]
        kept[c.ARRIVAL] = f"{sql.greatest(arrivals)} as {c.ARRIVAL}"
    rows.frame = joined.selectExpr(*kept.values(), *named)
    labels = [*lookup.match, *[str(lookup.timestamp)] * bool(time), *brought]
    return JoinedLookup(where, lookup_rows, versions, identity, labels)


def _latest(rows: DataFrame, time: str, versions: DataFrame, keys: list[str]) -> DataFrame:
    """Gives each row the last version at or before it. One sort serves any number of versions."""
    values = [column for column in versions.columns if column not in keys]
    packed = f"struct({', '.join(values)}) {_VERSION}"
    timeline = union(
        [
            rows.selectExpr("*", f"{time} as {_AT}", f"true as {_IS_ROW}"),
            versions.selectExpr(*keys, packed, f"{c.TIME} as {_AT}", f"false as {_IS_ROW}"),
        ]
    )
    latest = f"last({_VERSION}, true) {sql.running_window(keys, f'{_AT} nulls first, {_IS_ROW}')}"
    found = timeline.withColumn(_VERSION, F.expr(latest)).where(_IS_ROW)
    return found.selectExpr("*", *(f"{_VERSION}.{v} as {v}" for v in values if v != c.TIME))
