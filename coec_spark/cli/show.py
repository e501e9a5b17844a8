"""Results for a terminal. Text from a log is never taken for markup or for control codes."""

from collections.abc import Callable, Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def plain(value: object) -> str:
    """Control characters are shown as escapes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))


def line(text: str, style: str = "", error: bool = False) -> None:
    safe = "\n".join(map(plain, text.split("\n")))
    Console(stderr=error).print(Text(safe, style), soft_wrap=True)


def table(rows: Iterable[dict[str, Any]], title: str = "") -> None:
    listed = list(rows)
    grid = Table(
        box=box.SIMPLE_HEAD,
        title=Text(plain(title), "bold") if title else None,
        title_justify="left",
    )
    columns = {name: [row[name] for row in listed] for name in (listed[0] if listed else {})}
    for name, values in columns.items():
        is_number = isinstance(values[0], int | float)
        grid.add_column(
            Text(plain(name)), justify="right" if is_number else "left", overflow="fold"
        )
    for cells in zip(*map(_cells, columns.values()), strict=True):
        grid.add_row(*map(Text, cells))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(grid)


def summary(found: dict[str, Any]) -> None:
    if "scores" in found:
        _evaluation(found)
    elif "guesses" in found:
        _proposal(found)
    elif erased := found.get("erased"):
        line(f"Erased {erased['values']:,} of {erased['column']}", "bold")
        for name, count in erased["rows"].items():
            line(f"{name}: {count:,} rows removed")
    else:
        _counts(found)
    for note in found.get("notes", []):
        line(f"note: {note}", "dim")
    for warning in found.get("warnings", []):
        line(f"warning: {warning}", "yellow")
    if "output" in found:
        line(f"Output: {found['output']}", "green")


def _proposal(found: dict[str, Any]) -> None:
    for guess in found["guesses"]:
        value = "" if guess["value"] is None else f" = {guess['value']}"
        line(f"{guess['setting']}{value}: {guess['why']}", "" if value else "dim")
    for what in found["to_fill_in"]:
        line(f"Fill in {what}", "yellow")
    line(f"Wrote {found['config']}. Check it, then: coec run {found['config']}", "green")


def _counts(found: dict[str, Any]) -> None:
    line(f"As of {found['as_of']}" + ": nothing has changed" * ("unchanged" in found), "bold")
    for source, rows in {"impressions": found["rows"], **found["sources"]}.items():
        line(
            f"{source}: {rows['read']:,} rows read = {rows['used']:,} used + "
            f"{rows['filtered']:,} filtered + {rows['rejected']:,} rejected"
        )
        for fate in ("filtered", "rejected", "unmatched"):
            for reason, count in rows.get(f"{fate}_by", {}).items():
                line(f"  {count:,} {fate}: {reason}", "dim")
    if model := found.get("model"):
        converged = all(fit["converged"] for fit in model["fit"].values())
        fit = "converged" if converged else "not converged"
        line(f"curve: {model['method']}, fitted as of {model['as_of']}, {fit}")
        line(
            f"  {model['verdict']}: {model['reason']}", "yellow" * (model["verdict"] == "doubtful")
        )
        if model["remedy"]:
            line(f"  To improve it, {model['remedy']}")
    if any((discounted := found.get("discounted", {})).values()):
        parts = (f"{count:,.0f} {name}" for name, count in discounted.items())
        line(f"discounted by quality.max_per_user: {', '.join(parts)}")
    for action, sums in found.get("actions", {}).items():
        actual, expected = _cells([sums["actual"], sums["expected"]])
        line(f"{action}: {actual} actual, {expected} expected")
    for key, counts in found.get("keys", {}).items():
        nulls = counts["null_key_impressions"]
        if "rows" in counts:
            line(
                f"{key}: {counts['rows']:,} rows"
                + f"; {nulls:,} impressions have a null key" * bool(nulls)
            )
    for key, rate in found.get("match_rate", {}).items():
        line(f"{key}: known for {rate:.1%} of {found['training_rows']:,} rows")
    if repair := found.get("repair"):
        days, models, snapshots = (len(repair[part]) for part in ("days", "models", "snapshots"))
        line(f"repaired: days {days}, models {models}, earlier snapshots {snapshots}")
    if dates := found.get("published"):
        line(f"snapshots: {dates[0]} to {dates[-1]}")


def _evaluation(found: dict[str, Any]) -> None:
    from coec_spark.evaluation.answer import described

    def loss(score: dict[str, Any]) -> str:
        if score["method"] == "position" or not (base := score["loss"] - score["difference"]):
            return f"{score['loss']:.5g}"
        margin = score["high"] - score["difference"]
        return f"{score['difference'] / base:+.2%} ± {margin / base:.2%}"

    title = "Held-out loss of position alone, and each method's difference: lower is better"
    table(_by_method(found["scores"], loss), title)
    if found["lift"]:
        table(_by_method(found["lift"], described), "Lift over the logged order (90% interval)")
    if found["diversity"]:
        table(map(_diversity, found["diversity"]), f"Diversity, by {found['best']['key']}")
    line("curve: {verdict}: {reason}".format(**found["model"]))
    for sentence in found["answer"]:
        line(sentence, "bold")


def _by_method(
    records: list[dict[str, Any]], cell: Callable[[dict[str, Any]], str]
) -> Iterable[dict[str, Any]]:
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for record in records:
        case = {name: record[name] for name in ("key", "action", "half_life")}
        rows.setdefault(tuple(case.values()), case)[record["method"]] = cell(record)
    return rows.values()


def _diversity(record: dict[str, Any]) -> dict[str, Any]:
    distinct = {f"values of {record['column']} at the top": record["distinct"]}
    exposure = {"exposure of the most shown items": f"{record['most_shown']:.1%}"}
    return {"order": record["method"]} | (distinct if record["column"] else {}) | exposure


def _cells(values: list[Any]) -> list[str]:
    """Numbers get two decimals, unless all of them are whole."""
    numbers = {value: f"{value:,.2f}" for value in values if isinstance(value, float)}
    suffix = ".00" * all(text.endswith(".00") for text in numbers.values())
    return [
        numbers[v].removesuffix(suffix) if isinstance(v, float) else plain("-" if v is None else v)
        for v in values
    ]
