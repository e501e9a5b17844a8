"""Catalog tables over the snapshots. Each change to one table is a single atomic statement."""

from datetime import UTC, date, datetime

from pyspark.errors import ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coec_spark import sql
from coec_spark.config import Config
from coec_spark.engine.abilities import refresh_table
from coec_spark.engine.settings import overridden
from coec_spark.errors import ConfigError
from coec_spark.sql import escape_glob
from coec_spark.store.snapshots import CURVE, DEFAULTS, Snapshots, snapshot

_INTEGERS = ["tinyint", "smallint", "int", "bigint"]
_HIVE_CATALOGS = ("spark_catalog", "hive_metastore")  # Unity Catalog lists the folders itself
_DELTA_RETENTION_CHECK = "spark.databricks.delta.retentionDurationCheck.enabled"


class Catalog:
    """Parquet tables point at the snapshot folders; Iceberg and Delta tables hold a copy."""

    def __init__(self, spark: SparkSession, store: Snapshots, config: Config) -> None:
        output = config.output
        self._as_of_type = "string" if config.clock.is_hourly else "date"
        self.spark, self.store, self.format = spark, store, output.format
        self._parts = str(output.database).split(".")
        self.database = ".".join(map(sql.name, self._parts))
        catalog = self._parts[0] if len(self._parts) > 1 else spark.catalog.currentCatalog()
        if self.format == "parquet" and catalog.lower() not in _HIVE_CATALOGS:
            raise ConfigError(
                f"output.format: only a Hive metastore can hide a date's Parquet folder until it "
                f'is whole, and {catalog} is another catalog; set it to "delta" or "iceberg"'
            )
        spark.sql(f"create database if not exists {self.database}")

    def refuse_other_types(self, table: str, staged: str) -> None:
        """A Parquet table would become unreadable, and a copy would lose what does not cast."""
        if not (name := self._existing(table)):
            return
        present = {column.casefold(): kind for column, kind in self.spark.table(name).dtypes}
        present.setdefault("as_of", "missing")
        rows = self.spark.read.parquet(escape_glob(self.store.uri(staged)))
        for column, kind in (*rows.dtypes, ("as_of", self._as_of_type)):
            if not self._can_hold(held := present.get(column.casefold(), kind), kind):
                raise ConfigError(
                    f"output.database: {column} is {held} in {name}, and {kind} in the new rows. "
                    "Drop or rename that table, and the next run creates it anew."
                )

    def publish(self, table: str, as_of: date) -> None:
        if not (name := self._name(table)):
            return
        folder = self.store.uri(snapshot(table, as_of))
        rows = self.spark.read.parquet(escape_glob(folder))
        self._create_or_widen(name, table, rows)
        if self.format == "parquet":
            partition, location = f"partition (as_of = '{as_of}')", f"location {sql.text(folder)}"
            self.spark.sql(f"alter table {name} add if not exists {partition} {location}")
            self.spark.sql(f"alter table {name} {partition} set {location}")  # the output may move
            refresh_table(self.spark, name)
            return
        rows = rows.withColumn("as_of", F.lit(str(as_of)))
        columns = (
            f"cast({sql.name(n) if n in rows.columns else 'null'} as {kind}) as {sql.name(n)}"
            for n, kind in self.spark.table(name).dtypes
        )
        rows.selectExpr(*columns).writeTo(name).overwrite(F.expr(self._is_of(as_of)))

    def withdraw(self, snapshots: list[tuple[str, date]]) -> None:
        """Hides folders that are about to be incomplete. Readers take the date from `defaults`."""
        if self.format == "parquet":
            for table, as_of in sorted(snapshots, key=lambda each: each[0] != DEFAULTS):
                self.drop(table, as_of)

    def drop(self, table: str, as_of: date) -> None:
        if not (name := self._existing(table)):
            return
        if self.format == "parquet":
            self.spark.sql(f"alter table {name} drop if exists partition (as_of = '{as_of}')")
        else:
            self.spark.sql(f"delete from {name} where {self._is_of(as_of)}")

    def drop_history(self, table: str) -> str | None:
        """Iceberg and Delta keep the files of replaced rows. Returns a warning if they stay."""
        if self.format == "parquet" or not (name := self._existing(table)):
            return None
        statement = f"vacuum {name} retain 0 hours"
        if self.format == "iceberg":
            catalog = self._parts[0]
            if catalog not in {each.name for each in self.spark.catalog.listCatalogs()}:
                catalog = self.spark.catalog.currentCatalog()
            arguments = f"{sql.text(name)}, timestamp '{datetime.now(UTC).isoformat()}', 1"
            statement = f"call {sql.name(catalog)}.system.expire_snapshots({arguments})"
        try:
            with overridden(self.spark, {_DELTA_RETENTION_CHECK: "false"}):
                self.spark.sql(statement).collect()
        except ParseException:
            return (
                f"earlier versions of {name} still hold the values. With the {self.format} "
                f"extensions in spark.sql.extensions, erase again, or run: {statement}"
            )
        return None

    def _is_of(self, as_of: date) -> str:
        return f"as_of = cast('{as_of}' as {self._as_of_type})"

    def _name(self, table: str) -> str | None:
        listed = table in (CURVE, DEFAULTS) or table.startswith(("features/", "fallback/"))
        return f"{self.database}.{table.replace('/', '_').replace('.', '__')}" if listed else None

    def _existing(self, table: str) -> str | None:
        name = self._name(table)
        return name if name and self.spark.catalog.tableExists(name) else None

    def _can_hold(self, held: str, kind: str) -> bool:
        """Iceberg has no integers smaller than int."""
        if self.format != "parquet" and held in _INTEGERS and kind in _INTEGERS:
            return _INTEGERS.index(held) >= _INTEGERS.index(kind)
        return held == kind

    def _create_or_widen(self, name: str, table: str, rows: DataFrame) -> None:
        columns = {column: f"{sql.name(column)} {kind}" for column, kind in rows.dtypes}
        as_of = f"as_of {self._as_of_type}"
        location = f"location {sql.text(self.store.uri(table))}" * (self.format == "parquet")
        self.spark.sql(
            f"create table if not exists {name} ({', '.join([*columns.values(), as_of])}) "
            f"using {self.format} partitioned by (as_of) {location}"
        )
        present = {column.casefold() for column in self.spark.table(name).columns}
        if added := [
            definition for column, definition in columns.items() if column.casefold() not in present
        ]:
            self.spark.sql(f"alter table {name} add columns ({', '.join(added)})")
