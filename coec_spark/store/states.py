"""The state on disk: a JSON file, and Parquet for the sums. docs/operations.md gives the format."""

import json
from datetime import date
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from coec_spark.curve.model import Model
from coec_spark.days import to_date
from coec_spark.logs.files import literal
from coec_spark.pipeline.state import OpenDay, State
from coec_spark.store.commits import FOLDER
from coec_spark.store.snapshots import Snapshots

_FILE, _USERS, _AUDIT = "state.json", "users", "audit"


def unwritten(state: State, run: str) -> dict[str, DataFrame]:
    """The tables that a run must write, by their folders."""
    days = {folder: state.open_days[day] for day, folder in day_folders(state, run).items()}
    frames = {f"{run}/{name}": frame for name, frame in _tables(state).items()}
    frames |= {folder: day.sums for folder, day in days.items() if not day.folder}
    return {f"{FOLDER}/{folder}": frame for folder, frame in frames.items()}


def day_folders(state: State, run: str) -> dict[int, str]:
    """They stand beside the run's own folder, as they outlive it."""
    return {d: day.folder or f"{run}-{to_date(d)}" for d, day in state.open_days.items()}


def sums_folder(key: str) -> str:
    return f"sums/{key}"


def _tables(state: State) -> dict[str, DataFrame]:
    sums = {folder: state.sums[key] for key, folder in _folders(state).items()}
    others = {_USERS: state.users, _AUDIT: state.audit}
    return sums | {name: frame for name, frame in others.items() if frame is not None}


def _folders(state: State) -> dict[str, str]:
    """Keys that share a table share its folder."""
    owners = {id(frame): key for key, frame in state.sums.items()}
    return {key: sums_folder(owners[id(frame)]) for key, frame in state.sums.items()}


def _ddl(frame: DataFrame) -> str:
    """Stored beside the files, as an engine may write none for a table with no rows."""
    return ", ".join(f"{name} {kind}" for name, kind in frame.dtypes)


def write_description(store: Snapshots, run: str, state: State) -> None:
    folders = day_folders(state, run)
    description = {
        "as_of": state.as_of.isoformat(),
        "settled_before": state.settled_before,
        "schemas": {name: _ddl(frame) for name, frame in _tables(state).items()},
        "sums": _folders(state),
        "open_days": {
            number: [day.as_of, day.fingerprint, _ddl(day.sums), folders[number]]
            for number, day in state.open_days.items()
        },
        "stamps": state.stamps,
        "models": [model.to_json() for model in state.models],
        "days": state.days,
        "rows": state.rows,
        "meaning": state.meaning,
    }
    store.write(json.dumps(description).encode(), FOLDER, run, _FILE)


def read_table(
    spark: SparkSession, store: Snapshots, schema: StructType | str, *folder: str
) -> DataFrame:
    return spark.read.schema(schema).parquet(literal(store.uri(*folder)))


def read(spark: SparkSession, store: Snapshots, run: str) -> State:
    def table(schema: str, *folder: str) -> DataFrame:
        return read_table(spark, store, schema, FOLDER, *folder)

    stored = _from_format_1(store.read_json(FOLDER, run, _FILE))
    tables = {name: table(schema, run, name) for name, schema in stored["schemas"].items()}
    return State(
        date.fromisoformat(stored["as_of"]),
        stored["settled_before"],
        {key: tables[name] for key, name in stored["sums"].items()},
        {
            int(day): OpenDay(as_of, fingerprint, table(schema, folder), folder)
            for day, (as_of, fingerprint, schema, folder) in stored["open_days"].items()
        },
        tables.get(_USERS),
        tables.get(_AUDIT),
        stored["stamps"],
        tuple(map(Model.from_json, stored["models"])),
        {int(day): counts for day, counts in stored["days"].items()},
        {int(day): counts for day, counts in stored["rows"].items()},
        stored["meaning"],
    )


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Its sums hold no open day, and its impressions must stand in for the rows read."""
    rows = {day: {"impressions": counts["impressions"]} for day, counts in stored["days"].items()}
    return {"open_days": {}, "stamps": {}, "rows": rows} | stored
