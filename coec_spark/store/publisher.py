"""Publishes a run's snapshots and state, so that a failure at any point loses nothing."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import Hour
from coec_spark.engine.abilities import abilities, unsupported
from coec_spark.errors import ConfigError
from coec_spark.frames import parallel_map
from coec_spark.pipeline.snapshot import Snapshot
from coec_spark.pipeline.state import State
from coec_spark.pipeline.summary import Summary
from coec_spark.store import snapshots as s
from coec_spark.store.catalog import Catalog
from coec_spark.store.commits import STAGED, Commit, Commits
from coec_spark.store.retention import expire, oldest_kept
from coec_spark.store.snapshots import Snapshots, snapshot
from coec_spark.store.stored_state import open_state, store_state
from coec_spark.store.tables import FileStorage


class Publisher:
    def __init__(self, spark: SparkSession, config: Config) -> None:
        if config.output.database and not abilities(spark).catalog:
            raise unsupported("output.database", "publish catalog tables")
        self.config = config
        self.store = Snapshots(config.output.path, spark)
        self._refuse_other_period()
        self.commits = Commits(self.store)
        self.storage = FileStorage(spark, self.store, self.commits.folder())
        self.catalog = Catalog(spark, self.store, config) if config.output.database else None
        self._config_hash = hashlib.sha256(config.model_dump_json().encode()).hexdigest()
        self._staged = f"{self.commits.folder()}/{STAGED}"
        self._folders: list[str] = []

    def _refuse_other_period(self) -> None:
        for as_of in self.store.dates(s.CURVE)[:1]:
            if isinstance(as_of, Hour) != self.config.clock.is_hourly:
                raise ConfigError(
                    f"period: {self.store.location} holds a snapshot as of {as_of}, and days and "
                    "hours cannot share an output; choose another output.path"
                )

    @contextmanager
    def working(self) -> Iterator[None]:
        """Finishes an interrupted run first. Work that is not committed is removed."""
        try:
            last = self.commits.last
            if last.run and self.store.exists(self.commits.folder(last.run), STAGED):
                self._finish()
            else:
                self.commits.clean_up()
            yield
        except Exception as error:
            if not self.commits.is_committed():
                self.commits.abandon()
                if self.commits.is_overtaken():  # which may have deleted what this run was reading
                    raise self.commits.conflict() from error
            raise

    def state(self, with_tables: bool = True) -> State | None:
        return open_state(self.commits, self.storage, self.config, with_tables)

    def is_current(self, as_of: date) -> bool:
        """Whether the last commit had this config, and its snapshots of the date still stand."""
        last = self.commits.last
        dated = (folder for folder in last.snapshots if folder.endswith(str(as_of)))
        standing = all(self.store.exists(folder, s.SUCCESS) for folder in dated)
        return last.config_hash == self._config_hash and standing

    def stage_model(self, model: Model) -> None:
        folder = snapshot(s.CURVE, model.as_of)
        self._stage_table(folder, model.curve_table())
        self.stage_json(folder, s.MODEL_FILE, model.to_json())

    def stage_snapshot(self, tables: Snapshot) -> dict[str, int]:
        """Returns the number of rows of each key."""
        folders = {key: snapshot(s.features(key), tables.as_of) for key in tables.features}
        self.stage_frames(
            {folders[key]: rows for key, rows in tables.features.items()}
            | {snapshot(s.fallback(n), tables.as_of): rows for n, rows in tables.fallback.items()}
        )
        defaults = snapshot(s.DEFAULTS, tables.as_of)
        self._stage_table(defaults, pa.Table.from_pandas(tables.defaults))
        self.stage_json(defaults, s.MODEL_FILE, tables.model.to_json())
        return {key: self._rows(folder) for key, folder in folders.items()}

    def stage_unused_rows(
        self, as_of: date, summary: Summary, rejected: DataFrame, unmatched: DataFrame | None
    ) -> None:
        """Finding rejected rows takes a pass over the log, which is made only if there are any."""
        frames = {} if unmatched is None else {snapshot(s.UNMATCHED, as_of): unmatched}
        if any(rows["rejected"] for rows in (summary["rows"], *summary["sources"].values())):
            frames[snapshot(s.REJECTED, as_of)] = rejected
        else:
            self._stage_empty(snapshot(s.REJECTED, as_of), rejected)
        self.stage_frames(frames)

    def stage_summary(self, as_of: date, summary: Summary) -> None:
        self.stage_json(snapshot(s.SUMMARY, as_of), s.SUMMARY_FILE, summary)

    def commit(self, state: State | None, as_of: date | None = None) -> None:
        """Without a state, the stored one stays. Snapshots expire by their age on `as_of`."""
        output, is_hourly = self.config.output, self.config.clock.is_hourly
        is_own = state and snapshot(s.DEFAULTS, state.as_of) in self._folders
        files = {
            folder: [
                n for n in self.store.names(self._staged, folder) if n != s.SUCCESS and n[0] != "."
            ]
            for folder in self._folders
        }
        if self.catalog:
            for table, folder in {s.table_and_date(f)[0]: f for f in files}.items():
                self.catalog.refuse_other_types(table, f"{self._staged}/{folder}")
        # An object store has no empty folders, and this one says that the run is unfinished.
        self.store.write(b"", self._staged, "_pending")
        self.commits.commit(
            Commit(
                run=self.commits.run,
                state=store_state(self.commits, state) if state else self.commits.last.state,
                snapshots=files,
                config_hash=self._config_hash if is_own else "",
                expire_before=oldest_kept(as_of, output.keep),
                expire_rejected_before=oldest_kept(as_of, output.keep_rejected),
                thin_before=oldest_kept(as_of, output.keep_hourly) if is_hourly else None,
            )
        )
        self._finish()

    def _finish(self) -> None:
        commit = self.commits.last
        staged = f"{self.commits.folder(commit.run)}/{STAGED}"
        tables = {folder: s.table_and_date(folder) for folder in commit.snapshots}
        for date_ in sorted({as_of for _, as_of in tables.values()}, key=str):
            of_date = {folder: each for folder, each in tables.items() if each[1] == date_}
            withdraw = cache(partial(self._withdraw, list(of_date.values())))
            for folder in of_date:
                self.store.place(staged, folder, commit.snapshots[folder], commit.run, withdraw)
            if self.catalog:
                for table, as_of in of_date.values():
                    self.catalog.publish(table, as_of)
        expire(self.store, self.catalog, commit)
        self.commits.clean_up()

    def _withdraw(self, snapshots: list[tuple[str, date]]) -> None:
        if self.catalog:
            self.catalog.withdraw(snapshots)

    def stage_frames(self, frames: Mapping[str, DataFrame]) -> None:
        parallel_map(lambda folder: self._write(f"{self._staged}/{folder}", frames[folder]), frames)
        self._folders += frames
        for folder, rows in frames.items():
            if not self._parts(folder):  # an engine may write no file for a table with no rows
                self._stage_empty(folder, rows)

    def _write(self, folder: str, rows: DataFrame) -> None:
        rows.write.parquet(self.store.uri(folder))

    def _parts(self, folder: str) -> list[str]:
        names = [n for n in self.store.names(self._staged, folder) if n.endswith(".parquet")]
        return [self.store.path(self._staged, folder, name) for name in names]

    def _rows(self, folder: str) -> int:
        files = self.store.files
        return sum(pq.read_metadata(p, filesystem=files).num_rows for p in self._parts(folder))

    def _stage_empty(self, folder: str, like: DataFrame) -> None:
        """A reader needs the columns."""
        self._stage_table(folder, to_arrow_schema(like.schema).empty_table())

    def _stage_table(self, folder: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata(), sink)
        self._stage_file(folder, f"part-{self.commits.run}.parquet", sink.getvalue().to_pybytes())

    def stage_json(self, folder: str, name: str, content: Any) -> None:
        self._stage_file(folder, name, json.dumps(content).encode())

    def _stage_file(self, folder: str, name: str, content: bytes) -> None:
        self.store.write(content, self._staged, folder, name)
        self._folders.append(folder)
