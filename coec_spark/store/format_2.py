"""Migrates state format 2: one running total, and each open day's share of it beside it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.errors import StateError
from coec_spark.features.keys import Span, rows_of_key, union_by_keys
from coec_spark.features.sums import carried_forward, decayed, names_of
from coec_spark.frames import aggregate
from coec_spark.pipeline.combine import save
from coec_spark.pipeline.guards import RESTORE_OR_REBUILD
from coec_spark.pipeline.meaning import refuse_changed_meaning
from coec_spark.pipeline.state import Checkpoint, State
from coec_spark.sql import escape_glob
from coec_spark.store.commits import FOLDER
from coec_spark.store.states import by_day
from coec_spark.store.tables import FileStorage

_ROUNDING = "1e-12"  # what is left of terms that cancel, as a share of them


def without_tables(stored: dict[str, Any], config: Config) -> State:
    meaning = dict(stored["meaning"])
    meaning |= {f"actions.{name}": action for name, action in meaning.pop("actions").items()}
    meaning |= {f"features.half_lives.{h}": True for h in meaning.pop("features.half_lives")}
    settled_before, totals = stored["settled_before"], by_day(stored["days"])
    # The format does not say how often an amount or a count was taken.
    counts = {"impressions", *(name for name, a in config.actions.items() if a.kind == "binary")}
    # Its newest model took every day's amounts for orders of one size: its dispersion.
    models = list(map(Model.from_json, stored["models"]))
    return State(
        as_of=date.fromisoformat(stored["as_of"]),
        settled_before=settled_before,
        checkpoints=(Checkpoint(settled_before, settled_before),),
        models=tuple(replace(model, dispersion=models[-1].dispersion) for model in models),
        totals=totals,
        occurrences={
            day: {n: found[n] for n in found if n in counts} for day, found in totals.items()
        },
        rows=by_day(stored["rows"]),
        definitions=c.definitions(config),
        meaning=meaning,
    )


def migrate(stored: dict[str, Any], run: str, config: Config, storage: FileStorage) -> State:
    """The total less the open days becomes the base. The update then makes tiles of those days."""
    state = without_tables(stored, config)
    refuse_changed_meaning(state.meaning, config)
    tables = {
        name: _read(storage, f"{run}/{name}", schema)
        for name, schema in stored["schemas"].items()
        if name != "audit"
    }
    open_days = [
        carried_forward(_read(storage, folder, schema), config, state.day - as_of)
        for as_of, _, schema, folder in stored["open_days"].values()
    ]

    def settled_sums(key: str) -> DataFrame:
        total = tables[stored["sums"][key]]
        names = [name for name in names_of(config) if name in total.columns]
        grain = c.keys(config.grain(key))
        negated = [*grain, *(f"-{name} as {name}" for name in names)]
        parts = [rows_of_key(total, config, key, names)]
        parts += [rows_of_key(day, config, key, names).selectExpr(*negated) for day in open_days]
        rows = union_by_keys([("the stored sums", part) for part in parts], config)
        left = (
            f"if(abs(sum({n})) > {_ROUNDING} * sum(abs({n})), sum({n}), 0e0) as {n}" for n in names
        )
        # The format does not say when a key was last shown, so none expires too soon.
        last_shown = f"{state.settled_before - 1} as {c.LAST_SHOWN}"
        settled = aggregate(rows, grain, left).where(f"{c.SHOWN} > 0")
        return settled.selectExpr("*", last_shown, *_as_orders(names, state.models[-1], config))

    sums = {key: settled_sums(key) for key in config.keys if key in stored["sums"]}
    base = save(sums, Span(0, state.settled_before, state.day), storage, "migrated")
    users = storage.save("migrated-users", tables["users"]) if "users" in tables else None
    return replace(state, checkpoints=(base,), users=users)


def _as_orders(sums: list[str], model: Model, config: Config) -> Iterator[str]:
    """The format counts no orders, so they are all of the model's one size."""
    for action, half_life in product(config.order_amounts, config.half_lives):
        if config.learns_priors and (amount := decayed(c.actual(action), half_life)) in sums:
            yield f"{amount} as {decayed(c.bounded(action), half_life)}"
            size = sql.real(model.occurrence(action))
            yield f"{amount} / {size} as {decayed(c.orders(action), half_life)}"


def _read(storage: FileStorage, folder: str, schema: str) -> DataFrame:
    """The format lists no files. But Hadoop leaves a `.crc` beside each, and a footer ends each."""
    store, folder = storage.store, f"{FOLDER}/{folder}"
    names = store.names(folder)

    def refuse(name: str, what: str) -> StateError:
        return StateError(f"{store.location}/{folder}/{name} is {what}. {RESTORE_OR_REBUILD}")

    if not names and not store.files.exists(store.path(folder)):
        raise refuse("", "missing")
    for name in names:
        if name.endswith(".parquet.crc") and name[1:-4] not in names:
            raise refuse(name[1:-4], "missing")
        if name.endswith(".parquet"):
            try:
                pq.read_metadata(store.path(folder, name), filesystem=store.files)
            except (OSError, pa.ArrowInvalid):
                raise refuse(name, "damaged") from None
    return storage.spark.read.schema(schema).parquet(escape_glob(store.uri(folder)))
