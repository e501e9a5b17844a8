"""What is fitted together and published with its date: the curve, K and the priors."""

import json
import posixpath
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.counts import Floats
from coec_spark.curve.orders import Orders, SizePrior
from coec_spark.curve.verdict import UNCHECKED, CurveError, Verdict
from coec_spark.days import is_hour, parse_date, to_day
from coec_spark.errors import ConfigError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_KEPT_TYPES = {"tinyint": "int8", "smallint": "int16", "int": "int32", "bigint": "int64"}
_KEPT_TYPES |= {"boolean": "bool", "double": "double", "float": "float"}


@dataclass(frozen=True)
class Prior:
    """For one key, action and half-life. The defaults are what is believed before any data."""

    smoothing: float = 1.0  # K of coec, in the action's unit
    rate_smoothing: float = 1.0  # K of rate
    shape: float = 1.0  # of the gamma prior of score
    weights: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # of 1 and each hint, in its log mean
    scale: float = 1.0  # from decayed to effective counts, for a typical key
    size: SizePrior = field(default_factory=SizePrior)  # for an amount

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        size = stored.get("size", vars(SizePrior()))
        size = SizePrior(**size | {"weights": tuple(size["weights"])})
        revived: dict[str, Any] = {"weights": tuple(stored["weights"]), "size": size}
        return cls(**stored | revived)


@dataclass(frozen=True)
class Model:
    as_of: date
    method: str
    context: dict[str, str]  # each column's type in the log
    cells: pd.DataFrame = field(repr=False, compare=False)  # the curve, in the facts' names
    prominence: dict[int, float]  # by position
    ripe: dict[str, list[float]]  # by action and age
    dispersion: dict[str, float]
    mean_rate: dict[str, float]
    diagnostics: dict[str, dict[str, Any]]
    orders: dict[str, Orders] = field(default_factory=dict)  # by amount; format 2 has none
    verdict: Verdict = UNCHECKED
    errors: dict[str, CurveError] = field(default_factory=dict, repr=False)  # of debiased curves
    # Variances of the log of a typical key's ratio: from the curve's error, by which its counts
    # are trusted less; and from all of the ranker's bias, by which its interval is wider.
    doubt: float = 0
    confounding: float = 0
    priors: dict[str, dict[str, Prior]] = field(default_factory=dict, repr=False)

    @property
    def day(self) -> int:
        return to_day(self.as_of)

    @property
    def curve(self) -> "DataFrame":
        """The published curve, in the active session."""
        from pyspark.sql import SparkSession
        from pyspark.sql.pandas.types import from_arrow_schema

        table = self.curve_table()
        rows = [tuple(row.values()) for row in table.to_pylist()]
        return SparkSession.active().createDataFrame(rows, from_arrow_schema(table.schema))

    def curve_table(self) -> pa.Table:
        table = pa.Table.from_pandas(self.cells, preserve_index=False)
        columns = {"position": table[c.POSITION].cast("int32")}
        for (label, kind), values in zip(self.context.items(), table.columns[1:], strict=False):
            texts = pa.array([value or None for value in values.to_pylist()], pa.string())
            columns[label] = texts.cast(_KEPT_TYPES.get(kind, "string"))
        return pa.table(
            columns | {n: table[n] for n in ("action", "impressions", "actual", "rate")}
        )

    def rates(self, cells: pd.DataFrame, action: str) -> Floats:
        """A cell never seen drops context columns from the right, then takes a nearby position."""
        known = self.cells[self.cells["action"] == action]
        names = list(known.columns[: len(self.context) + 1])
        wanted = cells[names].assign(**{c.POSITION: _nearest(cells, known[c.POSITION].unique())})
        weight = 1.0 if self.method == "fixed" else known["impressions"]
        known = known.assign(weight=weight, mass=known["rate"] * weight)
        rates = wanted.merge(known, "left", names)["rate"].to_numpy(np.float64, copy=True)
        while (unseen := np.isnan(rates)).any():
            names.pop()
            coarse = known.groupby(names, as_index=False)[["mass", "weight"]].sum()
            found = wanted[unseen].merge(coarse, "left", names)
            rates[unseen] = found["mass"] / found["weight"]
        return rates

    def prominences(self, cells: pd.DataFrame) -> Floats:
        return np.array([self.prominence[at] for at in _nearest(cells, list(self.prominence))])

    def error(self, action: str) -> CurveError:
        return self.errors.get(action, CurveError())

    def occurrence(self, action: str) -> float:
        """How much of the action is as noisy as one click. For an amount, that is a mean order."""
        return self.orders[action].mean if action in self.orders else self.dispersion[action]

    def prior(self, config: Config, key: str, action: str, half_life: str) -> Prior:
        return self.priors.get(prior_name(config, key), {}).get(f"{action}_{half_life}", Prior())

    def with_priors(self, learnt: dict[str, dict[str, Prior]]) -> Self:
        """With those of the priors that it lacks."""
        merged = {name: priors | self.priors.get(name, {}) for name, priors in learnt.items()}
        return replace(self, priors=self.priors | merged)

    def with_actions(self, other: "Model", actions: Collection[str]) -> Self:
        """With another model's fit for some actions, and its own for the rest."""
        own, taken = (model.cells["action"].isin(list(actions)) for model in (self, other))
        by_action: dict[str, Any] = {
            name: getattr(self, name) | {action: getattr(other, name)[action] for action in actions}
            for name in ("ripe", "dispersion", "mean_rate", "diagnostics")
        }
        for name in ("orders", "errors"):  # which not every action has
            gained = {a: each for a, each in getattr(other, name).items() if a in actions}
            by_action[name] = getattr(self, name) | gained
        priors = {
            name: {n: prior for n, prior in each.items() if n.rpartition("_")[0] not in actions}
            for name, each in self.priors.items()
        }
        cells = pd.concat([self.cells[~own], other.cells[taken]], ignore_index=True)
        return replace(self, cells=cells, priors=priors, **by_action).with_priors(other.priors)

    def refuse_other_config(self, config: Config) -> None:
        if is_hour(self.day) != config.clock.is_hourly:
            raise ConfigError(f"period: the model of {self.as_of} was fitted under another")
        if list(self.context) != config.context or not set(config.actions) <= set(self.ripe):
            raise ConfigError(
                f"the model of {self.as_of} has the context {list(self.context)} and the actions "
                f"{list(self.ripe)}, which do not fit this config; fit it again with `coec curve`"
            )

    def save(self, path: str | Path) -> None:
        """As one JSON file, at a path or URI."""
        files, name = fsspec.url_to_fs(str(path))
        files.makedirs(posixpath.dirname(name), exist_ok=True)
        files.pipe_file(name, json.dumps(self.to_json()).encode())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A file from `save`, or the `_model.json` of a published curve."""
        files, name = fsspec.url_to_fs(str(path))
        try:
            return cls.from_json(json.loads(files.cat_file(name)))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ConfigError(f"{path} cannot be read as a saved model: {error!r}") from None

    def to_json(self) -> dict[str, Any]:
        cells = {name: self.cells[name].tolist() for name in self.cells.columns}
        return asdict(self) | {"as_of": str(self.as_of), "cells": cells}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        priors = {  # in format 2, a prior's name had the half-lives as a fourth part
            ", ".join(key.split(", ")[:3]): {n: Prior.from_json(p) for n, p in named.items()}
            for key, named in stored["priors"].items()
        }
        revived: dict[str, Any] = {
            "as_of": parse_date(stored["as_of"]),
            "cells": pd.DataFrame(stored["cells"]),
            "prominence": {int(at): value for at, value in stored["prominence"].items()},
            "priors": priors,
            "orders": {name: Orders(**each) for name, each in stored.get("orders", {}).items()},
            "errors": {
                name: CurveError(each["slope"], {int(p): e for p, e in each["by_position"].items()})
                for name, each in stored.get("errors", {}).items()
            },
            "verdict": Verdict(**stored.get("verdict", vars(UNCHECKED))),
        }
        return cls(**stored | revived)


def prior_name(config: Config, key: str) -> str:
    """Priors learnt under other settings are not found, and so are learnt again."""
    placement = "with" if config.features.placement else "without"
    parent = config.keys[key].parent
    return f"{key}, parent {parent}, {placement} placement"


def _nearest(cells: pd.DataFrame, positions: Any) -> Any:
    """The deepest known position at or above each cell's, or else the first."""
    known = np.sort(positions)
    return known[np.maximum(np.searchsorted(known, cells[c.POSITION], side="right") - 1, 0)]
