"""`coec.Job`: every command, in the caller's session. The command line is a thin layer over it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from coec_spark.config import Config
from coec_spark.config.sections import Source
from coec_spark.curve.model import Model
from coec_spark.days import describe_days, to_date, to_day
from coec_spark.engine.settings import READING, overridden, pinned_settings
from coec_spark.errors import ConfigError
from coec_spark.facts.clean import Logs
from coec_spark.locations import file_system
from coec_spark.pipeline.evaluate import evaluate
from coec_spark.pipeline.fit import fit_model
from coec_spark.pipeline.lookup import lookup
from coec_spark.pipeline.lost_days import days_lost
from coec_spark.pipeline.run import backfill, run
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.summary import Summary, of_fit
from coec_spark.pipeline.training import training_set
from coec_spark.pipeline.update import update
from coec_spark.pipeline.whole_log import check_whole_log
from coec_spark.read.fixed_curve import read_fixed_curve
from coec_spark.read.sources import read_logs, read_source
from coec_spark.read.stamps import stamps_of
from coec_spark.starter.propose import propose
from coec_spark.store import snapshots as s
from coec_spark.store.erase import erase
from coec_spark.store.erased import read_erased
from coec_spark.store.newest import Newest
from coec_spark.store.publisher import Publisher
from coec_spark.store.results import check_rebuild, publish_backfill, publish_result
from coec_spark.store.retention import oldest_kept
from coec_spark.store.scratch import lasting_scratch, scratch, scratch_beside
from coec_spark.store.snapshots import Snapshots
from coec_spark.uris import absolute

When = date | str | None
GivenLogs = Logs | DataFrame | None


class Job:
    """Reads a config's sources, or the DataFrames given as `logs`, and publishes to its output.

    A command returns the summary that `--json` prints. No call leaves a session setting changed.
    """

    def __init__(self, config: Config | str | Path, spark: SparkSession | None = None) -> None:
        self.spark = spark or SparkSession.active()
        locate = partial(file_system, spark=self.spark)
        self.config = config if isinstance(config, Config) else Config.load(config, locate)

    @staticmethod
    def init(
        logs: Sequence[str | Path] | str | Path,
        to: str | Path,
        spark: SparkSession | None = None,
        **reading: str,
    ) -> Summary:
        """Writes a starter config. `reading` may give the logs' `format` and `encoding`."""
        spark = spark or SparkSession.active()
        paths = list(map(absolute, [logs] if isinstance(logs, str | Path) else logs))
        with (
            pinned_settings(spark, "UTC"),
            overridden(spark, READING),
            scratch_beside(spark, Path(to)),
        ):
            return propose(spark, paths, Path(to), reading)

    def check(self, logs: GivenLogs = None) -> Summary:
        """Checks the config and the data, and publishes nothing."""
        with self._working(logs), Stages()("Checking the log"):
            if self.config.curve.method == "fixed":
                read_fixed_curve(self.spark, self.config)
            log, facts = check_whole_log(self._logs(logs), self.config, None)
            return log.summary() | {"cells": len(facts.cells.drop_duplicates())}

    def curve(self, as_of: When = None, logs: GivenLogs = None) -> Summary:
        """Fits and publishes the model."""
        stage = Stages()
        with self._publishing(logs) as publisher:
            publisher.state(with_tables=False)  # a commit must not replace a damaged one
            with stage("Checking the log"):
                log, facts = check_whole_log(self._logs(logs), self.config, self._day(as_of))
            with stage("Fitting the model"):
                model = fit_model(facts, None, log.as_of)
            summary = of_fit(log, model) | {"timings": stage.seconds}
            publisher.stage_model(model)
            publisher.commit(None, model.as_of)
        return self._with_output(summary)

    def run(self, as_of: When = None, logs: GivenLogs = None, *, fit: bool = True) -> Summary:
        """Publishes features from the whole log. Without `fit`, it uses the published model.

        It replaces the update's state too, unless that holds days which the log has lost.
        """
        with self._publishing(logs) as publisher:
            stored = publisher.state(with_tables=False)
            model_for = None if fit else lambda day: self.model(to_date(day))
            day, storage, old = self._day(as_of), publisher.storage, self._newest().tables()
            result = run(self._logs(logs), self.config, day, storage, model_for, stored, old)
            if lost := describe_days(days_lost(stored, result.state, self.config)):
                result.summary["warnings"].append(
                    f"this run lacks {lost}, so the state that `coec update` carries was kept"
                )
            publish_result(publisher, result, None if lost else result.state)
        return self._with_output(result.summary)

    def update(
        self,
        as_of: When = None,
        logs: GivenLogs = None,
        *,
        redo: When | Iterable[date | str] = None,
        rebuild: bool = False,
        forget: bool = False,
    ) -> Summary:
        """Adds the new days to what is published. `redo` takes dates, and ranges as `A..B`."""
        day, redone = self._day(as_of), _days(redo, self.config)
        with self._publishing(logs) as publisher:
            state = None if rebuild else publisher.state(with_tables=self.config.timed)
            result = update(
                lambda since: self._logs(logs, since, stamped=True),
                self.config,
                state,
                day,
                publisher.storage,
                redone,
                published=list(map(to_day, publisher.store.dates(s.DEFAULTS))),
                features=self._newest().tables(),
            )
            if state is None:
                result.summary["warnings"] += check_rebuild(publisher, result.state, forget)
            elif not result.changed and publisher.is_current(state.as_of):
                publisher.commits.abandon()
                return self._with_output(result.summary | {"unchanged": True})
            publish_result(publisher, result, result.state)
        return self._with_output(result.summary)

    def backfill(self, start: date | str, until: date | str, logs: GivenLogs = None) -> Summary:
        """Publishes each date's snapshot as a daily update from `start` on would have."""
        first, last = self.config.clock.day(start), self.config.clock.days(until)[-1]
        with self._publishing(logs, large_scratch=True) as publisher:
            stored = publisher.state(with_tables=False)
            built = backfill(self._logs(logs), self.config, first, last, stored)
            summary, log = built.summary, built.log
            if lost := describe_days(d for d in days_lost(stored, log, self.config) if d < last):
                summary["warnings"].append(f"these snapshots lack {lost}, which the log has lost")
            oldest = oldest_kept(to_date(last), self.config.output.keep)
            if oldest and oldest > str(to_date(first)):
                summary["warnings"].append(
                    f"under output.keep, the next update deletes the snapshots before {oldest}"
                )
            publish_backfill(publisher, built, to_date(last))
        return self._with_output(summary)

    def erase(self, column: str, values: Iterable[object] | str, logs: GivenLogs = None) -> Summary:
        """Removes a column's values from all that is stored, and keeps them out from now on."""
        texts = {values} if isinstance(values, str) else set(map(str, values))
        with self._publishing(logs) as publisher:
            summary = erase(publisher, column, texts, lambda: self._logs(logs).columns)
        return self._with_output(summary)

    def training_set(
        self,
        rows: DataFrame | str | Path,
        timestamp: str,
        to: str | Path,
        lag: str = "0h",
        logs: GivenLogs = None,
    ) -> Summary:
        """Writes the rows, each with the features as of its own day, to a new folder."""
        target = Snapshots(absolute(to), self.spark)
        if target.files.isfile(target.root) or target.names():
            raise ConfigError(f"--to: {to} is not empty; delete it, or choose another folder")
        with self._working(None if isinstance(rows, str | Path) else logs):
            if isinstance(rows, str | Path):
                words = self.config.words | {timestamp.casefold()}
                rows = read_source(self.spark, "--rows", Source(path=[absolute(rows)]), words)
            built = training_set(self._logs(logs), self.config, rows, timestamp, lag)
            with Stages(built.summary["timings"])("Writing"):
                built.rows.write.mode("append").parquet(target.uri())
                target.write(b"", s.SUCCESS)
        return built.summary | {"output": target.location}

    def evaluate(self, logs: GivenLogs = None, *, diversity: str | None = None) -> Summary:
        """Loss, lift and diversity on later, held-out days. They are kept for the report."""
        if diversity:
            config = self.config.replace(evaluate={"diversity": diversity})
            return Job(config, self.spark).evaluate(logs)
        with self._working(logs):
            found = evaluate(self._logs(logs), self.config)
        self._store().write(json.dumps(found).encode(), s.EVALUATION_FILE)
        return found

    def features(self, key: str, as_of: When = None) -> DataFrame:
        """A key's table in the newest complete snapshot, or the newest not later than `as_of`."""
        return self._newest(as_of).features(key)

    def lookup(self, rows: DataFrame, as_of: When = None, logs: GivenLogs = None) -> DataFrame:
        """The rows, with every key's features from that snapshot, and fallbacks filled in."""
        tables = self._newest(as_of).snapshot()
        with (
            pinned_settings(self.spark, self.config.timezone),
            lasting_scratch(self.spark, self.config.output),
        ):
            return lookup(rows, tables, self.config, lambda: self._logs(logs))

    def model(self, as_of: When = None) -> Model:
        """The newest published model, or the newest not later than `as_of`."""
        return self._newest(as_of).model()

    def rank(self, key: str, **options: Any) -> list[dict[str, Any]]:
        """The rows that `coec rank --json` prints. The options are the command's."""
        from coec_spark.report.commands import rank

        return rank(self.config, key, spark=self.spark, **options).rows

    def report(self, to: str | Path, **options: Any) -> None:
        """Writes the page of `coec report`. The options are the command's."""
        from coec_spark.report.commands import report

        report(self.config, Path(to), spark=self.spark, **options)

    def export(self, format: str, to: str | Path, **options: Any) -> dict[Path, int]:
        """As `coec export`, with its options. Returns the number of rows in each file."""
        from coec_spark.report.commands import export

        return export(self.config, format, Path(to), spark=self.spark, **options)

    @contextmanager
    def _working(self, logs: GivenLogs, large_scratch: bool = False) -> Iterator[None]:
        with (
            pinned_settings(self.spark, self.config.timezone),
            overridden(self.spark, READING if logs is None else {}),
            scratch(self.spark, self.config.output.path, large_scratch),
        ):
            yield

    @contextmanager
    def _publishing(self, logs: GivenLogs, large_scratch: bool = False) -> Iterator[Publisher]:
        with self._working(logs, large_scratch):
            publisher = Publisher(self.spark, self.config)
            with publisher.working():
                yield publisher

    def _logs(self, given: GivenLogs, since: int | None = None, stamped: bool = False) -> Logs:
        erased = read_erased(self._store())
        if given is not None:
            return replace(Logs.of(given), erased=erased)
        # Stamped before it is read, so that a file which comes in between is noticed next time.
        stamps = stamps_of(self.spark, self.config, since) if stamped else {}
        return replace(read_logs(self.spark, self.config, since), stamps=stamps, erased=erased)

    def _newest(self, as_of: When = None) -> Newest:
        day = self._day(as_of)
        return Newest(self.spark, self.config, None if day is None else to_date(day))

    def _day(self, as_of: When) -> int | None:
        return self.config.clock.optional_day(as_of)

    def _store(self) -> Snapshots:
        return Snapshots(self.config.output.path, self.spark)

    def _with_output(self, summary: Summary) -> Summary:
        return summary | {"output": self.config.output.path}


def _days(redo: When | Iterable[date | str], config: Config) -> set[int]:
    listed = [redo] if isinstance(redo, date | str) else redo or []
    return {day for each in listed for day in config.clock.days(each)}
