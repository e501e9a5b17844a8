"""The report's charts, drawn to SVG so that the page needs no script and no network."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import vl_convert

BLUE, GREY, ORANGE = "#2563eb", "#94a3b8", "#ea580c"
_PANELS = 12


def svg(chart: Any) -> str:
    styled = chart.configure_view(stroke=None).configure_axis(gridColor="#eef2f6", labelLimit=260)
    return vl_convert.vegalite_to_svg(styled.configure_legend(orient="top", title=None).to_dict())


def curves(cells: pd.DataFrame, context: list[str], action: str, fitted: str) -> list[Any]:
    """A chart for each of the commonest values of two contexts.

    `cells` is the curve table, with the `margin` of each rate's logarithm.
    """
    panel = cells[context[:2]].astype(object).fillna("(none)").astype(str).apply(" · ".join, axis=1)
    mass = cells["rate"] * cells["impressions"]
    rows = cells.assign(
        panel=panel if context else "all pages",
        mass=mass,
        low=mass * np.exp(-cells["margin"]),
        high=mass * np.exp(cells["margin"]),
    )
    commonest = rows.groupby("panel")["impressions"].sum().nlargest(_PANELS).index
    sums = rows.groupby(["panel", "position"])[
        ["actual", "mass", "low", "high", "impressions"]
    ].sum()
    rates = sums.div(sums["impressions"], axis=0).loc[sorted(commonest)]
    rates = rates.rename(columns={"actual": "plain rate", "mass": fitted})
    x = alt.X("position:Q", scale=alt.Scale(zero=False, nice=False), axis=alt.Axis(tickMinStep=1))
    scale = alt.Scale(domain=[0, float(rates[["plain rate", "high"]].to_numpy().max()) or 1])
    colour = alt.Color(
        "variable:N", scale=alt.Scale(domain=["plain rate", fitted], range=[GREY, BLUE])
    )

    def chart(name: str, of_panel: pd.DataFrame) -> Any:
        y = alt.Y("low:Q", scale=scale, title=f"{action} per impression")
        band = alt.Chart(of_panel).mark_area(color=BLUE, opacity=0.2).encode(x, y, alt.Y2("high"))
        lines = alt.Chart(of_panel.melt("position", ["plain rate", fitted])).mark_line(point=True)
        both = band + lines.encode(x, alt.Y("value:Q"), colour)
        return both.properties(width=240, height=130, title=name)

    by_panel = rates.reset_index().groupby("panel")
    return [chart(str(name), of_panel.drop(columns="panel")) for name, of_panel in by_panel]


def by_day(days: pd.DataFrame, action: str) -> Any:
    return (
        alt.Chart(days.melt("day"), width=400, height=180)
        .mark_line(point=True)
        .encode(
            alt.X("day:T", title=None, scale=alt.Scale(type="utc")),
            alt.Y("value:Q", title=action),
            alt.Color(
                "variable:N", scale=alt.Scale(domain=["expected", "actual"], range=[GREY, BLUE])
            ),
        )
    )


def calibration(groups: pd.DataFrame) -> Any:
    """`groups` holds predicted and actual rates."""
    top = float(groups.max(axis=None)) * 1.05  # type: ignore[arg-type]
    x, y = alt.X("predicted:Q", title="predicted rate"), alt.Y("actual:Q", title="actual rate")
    ideal = pd.DataFrame({"predicted": [0, top], "actual": [0, top]})
    line = alt.Chart(ideal).mark_line(color=GREY, strokeDash=[4, 4]).encode(x, y)
    dots = alt.Chart(groups).mark_circle(color=BLUE, size=70, opacity=1).encode(x, y)
    return (line + dots).properties(width=340, height=205)


def spread(bins: pd.DataFrame, key: str, stat: str) -> Any:
    return (
        alt.Chart(bins, width=250, height=130, title=key)
        .mark_rect(color=BLUE)
        .encode(
            alt.X("start:Q", scale=alt.Scale(type="log", base=2), title=stat),
            alt.X2("end"),
            alt.Y("keys:Q", title="rows"),
            alt.Y2(datum=0),
        )
    )


def intervals(rows: pd.DataFrame, stat: str) -> Any:
    """`rows` holds label, value, low and high, in the order to draw."""
    base = alt.Chart(rows, width=560).encode(
        alt.Y("label:N", sort=None, title=None),
        color=alt.condition("datum.value >= 1", alt.value(BLUE), alt.value(ORANGE)),
    )
    bars = base.mark_rule(size=2).encode(
        alt.X("low:Q", title=f"{stat}; 1 is average"), alt.X2("high")
    )
    average = alt.Chart(pd.DataFrame({"x": [1]})).mark_rule(color=GREY).encode(x="x:Q")
    return average + bars + base.mark_circle(size=70, opacity=1).encode(x="value:Q")
