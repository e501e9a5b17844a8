"""Shows the stage and its tasks on standard error, and keeps Spark's own log out of the way."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any

import pyspark
from rich.console import Console
from rich.progress import Progress, ProgressColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from coec_spark.errors import CoecError


class _Tasks(ProgressColumn):
    max_refresh = 0.5

    def render(self, task: Any) -> Text:
        classic = getattr(pyspark, "SparkContext", None)  # a client for Connect alone has none
        context = classic and classic._active_spark_context
        if context is None or getattr(context, "_jsc", None) is None:  # Connect, or still starting
            return Text()
        tracker = context.statusTracker()
        stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
        done, tasks = sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)
        return Text(f"{done}/{tasks} tasks" if tasks else "", "dim")


class _Announcer(logging.Handler):
    def __init__(self, bar: Progress) -> None:
        super().__init__()
        self.bar, self.task = bar, bar.add_task("Starting Spark")

    def emit(self, record: logging.LogRecord) -> None:
        self.bar.update(self.task, description=record.getMessage())
        if not self.bar.console.is_terminal:
            self.bar.console.print(record.getMessage(), markup=False)


@contextmanager
def progress(silent: bool) -> Iterator[None]:
    """The JVM inherits a file for its log. Its end is shown if the run fails unexpectedly."""
    sys.stderr.flush()
    with TemporaryFile() as spark_log, open(os.dup(2), "w", errors="replace") as screen:  # noqa: PTH123
        console = Console(file=screen, quiet=silent)
        columns = SpinnerColumn(), TextColumn("{task.description}"), _Tasks(), TimeElapsedColumn()
        bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        logger, announcer = logging.getLogger("coec_spark.stage"), _Announcer(bar)
        logger.setLevel(logging.INFO)
        logger.addHandler(announcer)
        output = os.dup(1)
        for stream in (1, 2):
            os.dup2(spark_log.fileno(), stream)
        try:
            with bar:
                yield
        except Exception as error:
            if not isinstance(error, CoecError):
                spark_log.seek(max(spark_log.seek(0, os.SEEK_END) - 2000, 0))
                screen.write(spark_log.read().decode(errors="replace"))
            raise
        finally:
            logger.removeHandler(announcer)
            os.dup2(screen.fileno(), 2)
            os.dup2(output, 1)
            os.close(output)
