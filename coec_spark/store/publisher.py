"""Publishes a run's tables and state, so that a failure at any point loses nothing."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import in_days, to_date
from coec_spark.errors import ConfigError
from coec_spark.pipeline.state import State
from coec_spark.pipeline.update import Result
from coec_spark.spark import is_sail, together
from coec_spark.store import snapshots as s
from coec_spark.store import states
from coec_spark.store.catalog import Catalog
from coec_spark.store.commits import Commit, Commits
from coec_spark.store.snapshots import Snapshots, snapshot


class Publisher:
    def __init__(self, spark: SparkSession, config: Config) -> None:
        if config.output.database and is_sail(spark):
            raise ConfigError("output.database: Sail has no catalog here; use --engine spark")
        self.spark, self.config = spark, config
        self.store = Snapshots(config.output.path, spark)
        self.commits = Commits(self.store)
        self.catalog = Catalog(spark, self.store, config.output) if config.output.database else None
        self.settings = hashlib.sha256(config.model_dump_json().encode()).hexdigest()
        self._staged = f"{self.commits.folder()}/staged"
        self._folders: list[str] = []
        self._kept: set[str] = set()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Finishes an interrupted run first. If the work fails, what it staged is removed."""
        try:
            last = self.commits.last
            if last.run and self.store.files.exists(
                self.store.path(self.commits.folder(last.run), "staged")
            ):
                self._finish()
            self.commits.clean_up()
            yield
        except Exception as error:
            if not self.commits.is_committed():
                self.commits.abandon()
                if self.commits.is_overtaken():  # which may have deleted what this run was reading
                    raise self.commits.conflict() from error
            raise

    def state(self) -> State | None:
        run = self.commits.last.state
        return states.read(self.spark, self.store, run) if run else None

    def is_current(self, as_of: date) -> bool:
        """Whether the last commit had this config, and its snapshots of the date still stand."""
        last = self.commits.last
        dated = (folder for folder in last.snapshots if folder.endswith(str(as_of)))
        standing = all(self.store.files.exists(self.store.path(f, s.SUCCESS)) for f in dated)
        return last.settings == self.settings and standing

    def model_for(self, day: int) -> Model:
        folder = snapshot(s.CURVE, self.store.newest(s.CURVE, to_date(day)))
        return Model.from_json(self.store.read_json(folder, s.MODEL_FILE))

    def keep(self, key: str, sums: DataFrame) -> DataFrame:
        """Writes a key's sums as this run's state, and reads them back: no copy stays in memory."""
        folder = f"{self.commits.folder()}/{states.sums_folder(key)}"
        self._write({folder: sums})
        self._kept.add(folder)
        return states.read_table(self.spark, self.store, sums.schema, folder)

    def stage_model(self, model: Model) -> None:
        folder = snapshot(s.CURVE, model.as_of)
        self._stage_table(folder, model.curve_table())
        self._stage_json(folder, s.MODEL_FILE, model.to_json())

    def stage_result(self, result: Result, with_state: bool) -> None:
        """Adds each feature table's number of rows to the summary."""
        as_of = result.state.as_of
        tables = {s.features(key): frame for key, frame in result.features.items()}
        if result.unmatched is not None:
            tables[s.UNMATCHED] = result.unmatched
        if any(
            n["rejected"] for n in (result.summary["rows"], *result.summary["sources"].values())
        ):
            tables[s.REJECTED] = result.rejected
        frames = {f"{self._staged}/{snapshot(t, as_of)}": frame for t, frame in tables.items()}
        if with_state:
            frames |= states.unwritten(result.state, self.commits.run)
            states.write_description(self.store, self.commits.run, result.state)
        self._write({folder: f for folder, f in frames.items() if folder not in self._kept})
        self._folders += [snapshot(table, as_of) for table in tables]
        for table, frame in (tables | {s.REJECTED: result.rejected}).items():
            if not self._parts(folder := snapshot(table, as_of)):  # a reader needs the columns
                self._stage_table(folder, to_arrow_schema(frame.schema).empty_table())
        for key in result.features:
            result.summary["keys"][key]["rows"] = self._rows(snapshot(s.features(key), as_of))
        self._stage_table(snapshot(s.DEFAULTS, as_of), pa.Table.from_pandas(result.defaults))
        self._stage_json(snapshot(s.DEFAULTS, as_of), s.MODEL_FILE, result.model.to_json())

    def commit(self, as_of: date, summary: dict[str, Any] | None, state: State | None) -> None:
        """Without a state, the stored one stays."""
        if summary:
            self._stage_json(snapshot(s.SUMMARY, as_of), s.SUMMARY_FILE, summary)
        files = {
            folder: [
                n for n in self.store.names(self._staged, folder) if n != s.SUCCESS and n[0] != "."
            ]
            for folder in self._folders
        }
        if self.catalog:
            for folder in files:
                table, _ = s.table_and_date(folder)
                self.catalog.refuse_other_types(table, f"{self._staged}/{folder}")
        # An object store has no empty folders, and this one says that the run is unfinished.
        self.store.write(b"", self._staged, "_pending")
        run, last = self.commits.run, self.commits.last
        if state:
            days = list(states.day_folders(state, run).values())
            self.commits.commit(Commit(run, run, files, self.settings, days))
        else:
            self.commits.commit(Commit(run, last.state, files, "", last.days))
        self._finish()

    def _finish(self) -> None:
        commit = self.commits.last
        staged = f"{self.commits.folder(commit.run)}/staged"
        placed = list(map(s.table_and_date, commit.snapshots))

        @cache
        def withdraw() -> None:
            if self.catalog:
                self.catalog.withdraw(placed)

        for folder, names in commit.snapshots.items():
            self.store.place(staged, folder, names, commit.run, withdraw)
        if self.catalog:
            for table, as_of in placed:
                self.catalog.publish(table, as_of)
        self._expire(max(as_of for _, as_of in placed))
        self.commits.clean_up()

    def _expire(self, as_of: date) -> None:
        """The newest snapshot of a table stays, however old."""
        if not self.config.output.keep:
            return
        oldest = as_of - timedelta(in_days(self.config.output.keep))
        keys = map(s.features, self.store.names("features"))
        for table in (s.CURVE, s.DEFAULTS, s.REJECTED, s.UNMATCHED, s.SUMMARY, *keys):
            for old in self.store.dates(table)[:-1]:
                if old < oldest:
                    if self.catalog:
                        self.catalog.drop(table, old)
                    self.store.drop(snapshot(table, old))

    def _write(self, frames: Mapping[str, DataFrame]) -> None:
        together(lambda folder: frames[folder].write.parquet(self.store.uri(folder)), frames)

    def _parts(self, folder: str) -> list[str]:
        """Sail writes none for a table with no rows."""
        names = [n for n in self.store.names(self._staged, folder) if n.endswith(".parquet")]
        return [self.store.path(self._staged, folder, name) for name in names]

    def _rows(self, folder: str) -> int:
        files = self.store.files
        return sum(pq.read_metadata(p, filesystem=files).num_rows for p in self._parts(folder))

    def _stage_table(self, folder: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata(), sink)
        self._stage_file(folder, f"part-{self.commits.run}.parquet", sink.getvalue().to_pybytes())

    def _stage_json(self, folder: str, name: str, content: Any) -> None:
        self._stage_file(folder, name, json.dumps(content).encode())

    def _stage_file(self, folder: str, name: str, content: bytes) -> None:
        self.store.write(content, self._staged, folder, name)
        self._folders.append(folder)
