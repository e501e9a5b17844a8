"""Clicks over expected clicks: ranking features without position bias. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coec_spark.config import Config
from coec_spark.errors import CoecError, ConfigError, DataError

if TYPE_CHECKING:
    from coec_spark.api import (
        Job,
        Logs,
        Model,
        Result,
        State,
        evaluate,
        fit,
        propensities,
        reorder_cautiously,
        run,
        training_set,
        update,
    )

__all__ = [
    "CoecError",
    "Config",
    "ConfigError",
    "DataError",
    "Job",
    "Logs",
    "Model",
    "Result",
    "State",
    "evaluate",
    "fit",
    "propensities",
    "reorder_cautiously",
    "run",
    "training_set",
    "update",
]


def __getattr__(name: str) -> Any:
    """PySpark is imported on first use, so that commands without it start quickly."""
    if name in __all__:
        return getattr(import_module("coec_spark.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
