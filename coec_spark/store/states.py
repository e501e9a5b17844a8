"""A state as JSON. It names its tables, which may lie in the folders of earlier runs."""

from typing import Any

import pandas as pd

from coec_spark.curve.model import Model
from coec_spark.days import parse_date
from coec_spark.facts.ledger import ByDay
from coec_spark.pipeline.state import CachedLedger, Checkpoint, State, Tile
from coec_spark.store.tables import FileStorage, table_to_json


def to_json(state: State) -> dict[str, Any]:
    cached = state.cached_ledger
    return {
        "as_of": str(state.as_of),
        "settled_before": state.settled_before,
        "checkpoints": [
            vars(each) | {"sums": {key: table_to_json(table) for key, table in each.sums.items()}}
            for each in state.checkpoints
        ],
        "tiles": {
            day: vars(tile) | {"table": table_to_json(tile.table)}
            for day, tile in state.tiles.items()
        },
        "users": state.users and table_to_json(state.users),
        "models": [model.to_json() for model in state.models],
        "totals": state.totals,
        "occurrences": state.occurrences,
        "rows": state.rows,
        "undated": state.undated,
        "broken": state.broken,
        "warnings": state.warnings,
        "location_hashes": state.location_hashes,
        "skipped": sorted(state.skipped),
        "definitions": state.definitions,
        "meaning": state.meaning,
        "cached_ledger": cached
        and {"stamps": cached.stamps, "entries": cached.entries.to_dict("list")},
    }


def from_json(stored: dict[str, Any], storage: FileStorage) -> State:
    table, cached = storage.table_from_json, stored["cached_ledger"]
    return State(
        as_of=parse_date(stored["as_of"]),
        settled_before=stored["settled_before"],
        checkpoints=tuple(
            Checkpoint(
                each["before"], each["as_of"], {k: table(t) for k, t in each["sums"].items()}
            )
            for each in stored["checkpoints"]
        ),
        tiles={
            int(day): Tile(**tile | {"table": table(tile["table"])})
            for day, tile in stored["tiles"].items()
        },
        users=table(stored["users"]) if stored["users"] else None,
        models=tuple(map(Model.from_json, stored["models"])),
        totals=by_day(stored["totals"]),
        occurrences=by_day(stored["occurrences"]),
        rows=by_day(stored["rows"]),
        undated={source: (bad, checked) for source, (bad, checked) in stored["undated"].items()},
        broken={int(day): found for day, found in stored["broken"].items()},
        warnings=tuple(stored["warnings"]),
        location_hashes=tuple(stored["location_hashes"]),
        skipped=frozenset(stored["skipped"]),
        definitions=stored["definitions"],
        meaning=stored["meaning"],
        cached_ledger=cached and CachedLedger(cached["stamps"], pd.DataFrame(cached["entries"])),
    )


def by_day(stored: dict[str, dict[str, float]]) -> ByDay:
    return {int(day): counts for day, counts in stored.items()}


def folders(state: State) -> list[str]:
    return [table_to_json(table)["folder"] for table in state.tables]
