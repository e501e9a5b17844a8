"""Old hourly tiles are merged into one table for each date. Each hour can still be repaired.

A repaired hour gets a table of its own, and its rows in the merged one are no longer read.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.days import to_date
from coec_spark.frames import parallel_map, union
from coec_spark.pipeline.state import Tile
from coec_spark.pipeline.storage import Storage, read_all


def days_by_table(tiles: Mapping[int, Tile]) -> list[list[int]]:
    """The days whose tiles share a table, for each table."""
    merged = _by_date(day for day, tile in tiles.items() if tile.is_merged)
    return merged + [[day] for day, tile in tiles.items() if not tile.is_merged]


def read_tiles(tiles: Mapping[int, Tile]) -> list[DataFrame]:
    """Their FACTS, in one frame or more for each distinct set of columns."""
    merged = [day for day, tile in tiles.items() if tile.is_merged]
    shared = read_all(tiles[hours[0]].table for hours in _by_date(merged))
    own = read_all(tile.table for tile in tiles.values() if not tile.is_merged)
    return [*(rows.where(sql.is_in(c.DAY, merged)) for rows in shared), *own]


def merge_old_hours(
    tiles: dict[int, Tile], as_of: int, config: Config, storage: Storage
) -> dict[int, Tile]:
    """Those of the dates before `output.keep_hourly`, unless a date's columns differ by hour."""
    if not config.clock.is_hourly:
        return tiles
    first_kept = (as_of - config.clock.whole(config.output.keep_hourly)) // 24 * 24

    def merge(hours: list[int]) -> dict[int, Tile]:
        own, types = {hour: tiles[hour] for hour in hours}, tiles[hours[0]].table.types
        if len(days_by_table(own)) == 1 or any(tile.table.types != types for tile in own.values()):
            return own
        table = storage.save(f"merged/{to_date(hours[0])}", union(read_tiles(own)), compact=True)
        return {hour: replace(tile, table=table, is_merged=True) for hour, tile in own.items()}

    dates = parallel_map(merge, _by_date(hour for hour in tiles if hour < first_kept))
    return tiles | {hour: tile for date in dates for hour, tile in date.items()}


def _by_date(hours: Iterable[int]) -> list[list[int]]:
    return [list(same) for _, same in groupby(sorted(hours), lambda hour: hour // 24)]
