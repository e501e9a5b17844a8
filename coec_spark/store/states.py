"""The state on disk: a JSON file, and Parquet for the sums. docs/operations.md gives the format."""

import json
from datetime import date

from pyspark.sql import DataFrame, SparkSession

from coec_spark.curve.model import Model
from coec_spark.logs.files import literal
from coec_spark.pipeline.state import State
from coec_spark.store.snapshots import Snapshots

_FILE, _USERS = "state.json", "users"


def frames(state: State) -> dict[str, DataFrame]:
    """By the folder that each is written to."""
    sums = {folder: state.sums[key] for key, folder in _folders(state).items()}
    return sums if state.users is None else sums | {_USERS: state.users}


def _folders(state: State) -> dict[str, str]:
    """Keys that share a table share its folder."""
    owners = {id(frame): key for key, frame in state.sums.items()}
    return {key: f"sums/{owners[id(frame)]}" for key, frame in state.sums.items()}


def _ddl(frame: DataFrame) -> str:
    """Stored beside the files, as an engine may write none for a table with no rows."""
    return ", ".join(f"{name} {kind}" for name, kind in frame.dtypes)


def write_description(store: Snapshots, folder: str, state: State) -> None:
    description = {
        "as_of": state.as_of.isoformat(),
        "settled_before": state.settled_before,
        "schemas": {name: _ddl(frame) for name, frame in frames(state).items()},
        "sums": _folders(state),
        "models": [model.to_json() for model in state.models],
        "days": state.days,
        "meaning": state.meaning,
    }
    store.write(json.dumps(description).encode(), folder, _FILE)


def read(spark: SparkSession, store: Snapshots, folder: str) -> State:
    stored = store.read_json(folder, _FILE)
    tables = {
        name: spark.read.schema(schema).parquet(literal(store.uri(folder, name)))
        for name, schema in stored["schemas"].items()
    }
    return State(
        date.fromisoformat(stored["as_of"]),
        stored["settled_before"],
        {key: tables[name] for key, name in stored["sums"].items()},
        tables.get(_USERS),
        tuple(map(Model.from_json, stored["models"])),
        {int(day): counts for day, counts in stored["days"].items()},
        stored["meaning"],
    )
