"""Bounds one user's pull on an item: in a day, only `quality.max_per_user` impressions count.

Beyond that, all of the user's impressions of the item count for a share, and so do their actions.
The share is the column COUNTED. Rows that arrive on a later day are capped apart, so that what
has been published never depends on them.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.engine.materialize import materialize
from coec_spark.frames import broadcast_if_small, total

_GROUP = "_user_item_day"
# What logs write for a visitor whom they do not know.
_NOBODY = ("", "null", "none", "n/a", "anonymous", "guest", "unknown", "(not set)")


def cap_impressions(impressions: DataFrame, config: Config) -> DataFrame:
    """Adds COUNTED, which events inherit from their impressions."""
    return _capped(impressions, {c.COUNTED: c.SHOWN}, config) if config.caps_users else impressions


def cap_counts(facts: DataFrame, config: Config) -> DataFrame:
    """One impression may earn any count, so each count has the same cap on top."""
    sizes = {c.counted(name): f"{c.actual(name)} * {c.COUNTED}" for name in config.capped_counts}
    return _capped(facts, sizes, config) if sizes else facts


def share_counted(action: str, config: Config) -> str:
    """SQL for the share that counts of a row's action."""
    return f"({c.COUNTED} * {c.counted(action)})" if action in config.capped_counts else c.COUNTED


def discounted(facts: DataFrame, config: Config) -> DataFrame:
    """With every measure at the share that counts."""
    if not config.caps_users:
        return facts
    shares = dict.fromkeys([*c.measures(config), *c.quality_sums(config)], c.COUNTED)
    for name in config.capped_counts:
        shares[c.actual(name)] = shares[c.occurrences(name, config)] = share_counted(name, config)
    return facts.selectExpr(
        *(
            f"{name} * {shares[name]} as {name}" if name in shares else name
            for name in facts.columns
        )
    )


def _capped(rows: DataFrame, sizes: dict[str, str], config: Config) -> DataFrame:
    """Adds a share for each size. Only hashes are shuffled, and only the few above are joined."""
    item, cap = c.key(config.item), sql.real(config.quality.max_per_user)
    group = f"xxhash64({c.CAPPED_USER}, cast({item} as string), {c.DAY}, {c.KNOWN})"
    is_somebody = f"lower(trim({c.CAPPED_USER})) not in ({', '.join(map(sql.text, _NOBODY))})"
    has_size = " or ".join(f"{size} > 0" for size in sizes.values())
    sized = rows.where(
        f"{c.REASON} is null and ({has_size}) and {item} is not null and {is_somebody}"
    ).selectExpr(f"{group} as {_GROUP}", *(f"{size} as {name}" for name, size in sizes.items()))
    # The groups hardly repeat, so summing before the shuffle would only cost.
    totals = total(sized.repartition(_GROUP), [_GROUP], sizes)
    above = materialize(totals.where(f"{sql.greatest(list(sizes))} > {cap}"))
    if not (count := above.count()):
        return rows.selectExpr("*", *(f"1e0 as {name}" for name in sizes))
    joined = rows.join(broadcast_if_small(above, count), F.expr(f"{group} = {_GROUP}"), "left")
    shares = (f"if({name} > {cap}, {cap} / {name}, 1e0) as {name}" for name in sizes)
    return joined.selectExpr(*rows.columns, *shares)
