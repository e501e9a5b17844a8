"""`coec report`: one offline page that a product manager can read."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment

from coec_spark.curve.interval import Z
from coec_spark.errors import ConfigError
from coec_spark.evaluation.answer import described, of_case
from coec_spark.evaluation.lift import MOST_SHOWN, TOP
from coec_spark.report import charts
from coec_spark.report.published import FeatureTable, Published, quoted, records, run_sql, text
from coec_spark.report.ranking import in_cautious_order

_LISTED = 10
_NEEDED = {"actual", "expected"}


def render(
    published: Published,
    key: str | None,
    query: str | None,
    action: str | None,
    half_life: str | None,
) -> str:
    config, model, summary = published.config, published.model, published.summary()
    tables = [published.table(each, action, half_life) for each in config.keys]
    # A query and an item make more rows than a query and a category do.
    usual = max(tables, key=lambda table: (len(table.columns) == 2, table.rows.shape[0]))
    chosen = published.table(key, action, half_life) if key else usual
    if not tables[0].stats.keys() >= _NEEDED:
        raise ConfigError("features.stats: the report needs actual and expected")
    action = action or next(iter(config.actions))
    stat = "score" if "score" in tables[0].stats else "coec"
    cells = model.curve_table().to_pandas()
    cells = cells[(cells["action"] == action) & (cells["impressions"] > 0)]
    error, prominence = model.error(action), cells["position"].map(model.prominence).fillna(0)
    cells = cells.assign(margin=Z * np.hypot(error.slope * prominence, error.at(cells["position"])))
    days = pd.DataFrame(
        [
            {"day": pd.Timestamp(day, tz="UTC"), **actions[action]}
            for day, actions in summary["days"].items()
        ]
    )
    nonempty = [table for table in tables if table.rows.shape[0]]
    extreme = [table for table in nonempty if key in (None, table.key)][:1]
    drawn = {
        "curves": charts.curves(cells, list(model.context), action, f"{model.method} curve"),
        "days": [charts.by_day(days.tail(365), action)] if len(days) > 1 else [],
        "calibration": [charts.calibration(_calibration(table)) for table in nonempty[-1:]],
        "spread": [charts.spread(_spread(table), table.key, stat) for table in nonempty],
        "extremes": [charts.intervals(_extremes(table), stat) for table in extreme],
    }
    template = files("coec_spark.report").joinpath("page.html").read_text(encoding="utf-8")
    return (
        Environment(autoescape=True)
        .from_string(template)
        .render(
            charts={name: list(map(charts.svg, each)) for name, each in drawn.items()},
            summary=summary,
            sources={"impressions": summary["rows"], **summary["sources"]},
            action=action,
            stat=stat,
            keys=[table.key for table in nonempty],
            extreme=[table.key for table in extreme],
            verdict=model.verdict,
            evaluation=_evaluation(published, chosen.key, action, half_life),
            query=_before_and_after(chosen, query) if len(chosen.columns) == 2 else None,
        )
    )


def _evaluation(
    published: Published, key: str, action: str, half_life: str | None
) -> dict[str, Any] | None:
    if not (found := published.evaluation()):
        return None
    case = {"key": key, "action": action, "half_life": half_life or found["best"]["half_life"]}
    lifts = {method: described(lift) for method, lift in of_case(found["lift"], case).items()}
    return {**found, "case": case, "lifts": lifts, "top": TOP, "most_shown": MOST_SHOWN}


def _with_short_names(table: FeatureTable) -> Any:
    """The stats under their short names; without an interval, it has no width."""
    stats = table.select_stats(low=table.by, high=table.by, value=table.by)
    keys = [f"cast({quoted(name)} as varchar) as key{n}" for n, name in enumerate(table.columns)]
    return table.rows.project(", ".join([*keys, stats]))


def _calibration(table: FeatureTable) -> pd.DataFrame:
    """Ten groups of keys, from the lowest predicted rate to the highest."""
    query = """
        select sum(predicted) / sum(impressions) predicted, sum(actual) / sum(impressions) actual
        from (select *, expected * coalesce(value, 1) predicted,
                     ntile(10) over (order by expected * value / impressions) tenth
              from rows where impressions > 0)
        group by tenth"""
    return pd.DataFrame(records(run_sql(_with_short_names(table), query)))


def _spread(table: FeatureTable) -> Any:
    bins = table.rows.project(f"floor(8 * log2(least(greatest({table.by}, 1 / 16), 16))) as bin")
    return bins.aggregate(
        "2 ** (bin / 8) as start, 2 ** ((bin + 1) / 8) as end, count(*) as keys", "bin"
    ).df()


def _extremes(table: FeatureTable) -> pd.DataFrame:
    """Those surest to beat their placement, and those surest to miss it."""
    label = " || ' · ' || ".join(f"key{n}" for n in range(len(table.columns)))
    rows = (
        _with_short_names(table)
        .filter("value is not null")
        .project(f"{label} as label, value, low, high")
    )
    ends = [rows.order(order).limit(_LISTED).df() for order in ("low desc, label", "high, label")]
    listed: pd.DataFrame = pd.concat(ends).drop_duplicates("label")
    printable = listed["label"].str.replace(r"[\x00-\x1f]", " ", regex=True)
    return listed.assign(label=printable).sort_values("value", ascending=False)


def _before_and_after(table: FeatureTable, query: str | None) -> dict[str, Any] | None:
    rows = _with_short_names(table).filter("impressions > 0")
    if query is None:
        busiest = rows.aggregate("key0, sum(impressions) as shown", "key0").order(
            "shown desc, key0"
        )
        if not (first := busiest.limit(1).fetchall()):
            return None
        query = first[0][0]
    chosen = rows.filter(f"key0 = {text(query)}")
    if not (before := records(chosen.order("expected desc, key1").limit(1000))):
        raise ConfigError(f"--query: {table.key} has no {table.columns[0]} {query!r}")
    for place, row in enumerate(before, 1):
        row["was"] = place
    after = sorted(before, key=lambda row: -(row["value"] or 0))
    return {
        "column": table.columns[0],
        "text": query,
        "before": before[:_LISTED],
        "after": after[:_LISTED],
        "cautious": in_cautious_order(before)[:_LISTED] if "score" in table.stats else [],
    }
