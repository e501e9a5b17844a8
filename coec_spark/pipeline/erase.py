"""Takes erased values out of a state. Their rows go on counting for their other keys."""

from collections import defaultdict
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.days import to_date
from coec_spark.facts.erased import Erased
from coec_spark.facts.field import Field
from coec_spark.facts.ledger import Ledger, as_usable, with_quality_sums
from coec_spark.features.activity import IS_ANONYMOUS, anonymous
from coec_spark.frames import parallel_map, union
from coec_spark.pipeline.meaning import refuse_changed_meaning, without_removed_settings
from coec_spark.pipeline.merged_tiles import read_tiles
from coec_spark.pipeline.state import Checkpoint, State, Tile
from coec_spark.pipeline.storage import Storage, read_all


def erase_from_state(state: State, config: Config, erased: Erased, storage: Storage) -> State:
    """Every table is written anew, as its files may hold columns that the config has dropped."""
    refuse_changed_meaning(state.meaning, config)
    state = state.restricted_to(config)

    def checkpoint(old: Checkpoint) -> Checkpoint:
        def sums(key: str) -> DataFrame:
            rows = erased.removed_from_facts(old.sums[key].read(), config)
            return rows.where(sql.all_present(c.keys(config.keys[key].columns)))

        folder = f"checkpoint-{to_date(old.before)}"
        tables = parallel_map(lambda key: storage.save(f"{folder}/{key}", sums(key)), old.sums)
        return replace(old, sums=dict(zip(old.sums, tables, strict=True)))

    users = None
    if state.users:
        history = erased.removed_from_facts(state.users.read(), config)
        users = storage.save("users", history.where(f"{c.USER} is not null"))
    return replace(
        state,
        checkpoints=tuple(map(checkpoint, state.checkpoints)),
        tiles=_tiles(state, config, erased, storage),
        users=users,
        meaning=without_removed_settings(state.meaning, config),
        cached_ledger=None,
    )


def _tiles(state: State, config: Config, erased: Erased, storage: Storage) -> dict[int, Tile]:
    alike, tiles = defaultdict(list), dict[int, Tile]()
    for day, tile in state.tiles.items():
        alike[frozenset(tile.table.types.items()), tile.fingerprint is None].append(day)
    for (_, is_outdated), days in alike.items():
        rows = union(read_tiles({day: state.tiles[day] for day in days}))
        if state.users and erased.holds(user := str(config.curve.user)):
            is_erased = erased.is_in(Field(user, c.USER, "string"))
            rows = anonymous(rows, is_erased, state.users.read(), config)
        tables = storage.save_tiles(erased.removed_from_facts(rows, config), days)
        found = (
            {} if is_outdated else _fingerprints(union(read_all(tables.values())), state, config)
        )
        tiles |= {day: Tile(tables[day], found.get(day)) for day in days}
    return tiles


def _fingerprints(facts: DataFrame, state: State, config: Config) -> dict[int, int]:
    """Those that the next update will find in the log, where an erased user is null."""
    if config.curve.user:
        facts = facts.withColumn(c.USER, F.expr(f"if({IS_ANONYMOUS}, null, {c.USER})"))
    return Ledger.of(with_quality_sums(as_usable(facts), config), config, 0).fingerprints(state.day)
