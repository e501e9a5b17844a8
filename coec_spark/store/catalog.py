"""Catalog tables over the snapshots. Each change to one table is a single atomic statement."""

from datetime import date

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coec_spark import sql
from coec_spark.config.sections import Output
from coec_spark.logs.files import literal
from coec_spark.store.snapshots import CURVE, DEFAULTS, Snapshots, snapshot


class Catalog:
    """Parquet tables point at the snapshot folders; Iceberg and Delta tables hold a copy."""

    def __init__(self, spark: SparkSession, store: Snapshots, output: Output) -> None:
        self.spark, self.store, self.format = spark, store, output.format
        self.database = ".".join(map(sql.name, str(output.database).split(".")))
        spark.sql(f"create database if not exists {self.database}")

    def publish(self, table: str, as_of: date) -> None:
        if not (name := self._name(table)):
            return
        folder = self.store.uri(snapshot(table, as_of))
        rows = self.spark.read.parquet(literal(folder))
        self._make_room(name, table, rows)
        if self.format == "parquet":
            partition = f"partition (as_of = '{as_of}') location {sql.text(folder)}"
            self.spark.sql(f"alter table {name} add if not exists {partition}")
            self.spark.catalog.refreshTable(name)
            return
        rows = rows.withColumn("as_of", F.lit(as_of))
        columns = (
            f"cast({sql.name(n) if n in rows.columns else 'null'} as {kind}) as {sql.name(n)}"
            for n, kind in self.spark.table(name).dtypes
        )
        rows.selectExpr(*columns).writeTo(name).overwrite(F.expr(f"as_of = date '{as_of}'"))

    def drop(self, table: str, as_of: date) -> None:
        if not (name := self._name(table)) or not self.spark.catalog.tableExists(name):
            return
        if self.format == "parquet":
            self.spark.sql(f"alter table {name} drop if exists partition (as_of = '{as_of}')")
        else:
            self.spark.sql(f"delete from {name} where as_of = date '{as_of}'")

    def _name(self, table: str) -> str | None:
        listed = table in (CURVE, DEFAULTS) or table.startswith("features/")
        return f"{self.database}.{table.replace('/', '_')}" if listed else None

    def _make_room(self, name: str, table: str, rows: DataFrame) -> None:
        columns = {column: f"{sql.name(column)} {kind}" for column, kind in rows.dtypes}
        location = f"location {sql.text(self.store.uri(table))}" * (self.format == "parquet")
        self.spark.sql(
            f"create table if not exists {name} ({', '.join(columns.values())}, as_of date) "
            f"using {self.format} partitioned by (as_of) {location}"
        )
        present = {column.casefold() for column in self.spark.table(name).columns}
        if added := [
            spelt for column, spelt in columns.items() if column.casefold() not in present
        ]:
            self.spark.sql(f"alter table {name} add columns ({', '.join(added)})")
