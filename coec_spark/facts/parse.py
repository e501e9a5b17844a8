"""The columns that are parsed from impressions and from events, and what makes a row bad."""

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import Action
from coec_spark.facts import reasons, times
from coec_spark.facts.attribution import TYPE, is_event
from coec_spark.facts.erased import Erased
from coec_spark.facts.rows import Rows


def take_impressions(rows: Rows, config: Config) -> None:
    source = config.impressions
    rows.take_where()
    rows.take_time()
    rows.take_arrival()
    rows.take_partition()
    rows.take_id()
    rows.take_number("position", source.position, c.POSITION)
    rows.reject(f"{c.POSITION} is null", f"no {source.position}")
    is_fraction = rows.is_fraction(source.position, c.POSITION)
    rows.reject(is_fraction, f"{source.position} is not a whole number")
    _take_count(rows, source.count)
    rows.take_text("curve.context", config.curve.context, c.contexts(config))
    rows.take_text("curve.user", filter(None, [config.curve.user]), [c.USER])
    if config.caps_users:
        rows.take_text("user", filter(None, [source.user]), [c.CAPPED_USER])
        rows.outputs.setdefault(c.CAPPED_USER, rows.outputs.get(c.USER, "null"))
    if source.ranker_score:
        rows.take_any_number("ranker_score", source.ranker_score, c.RANKER_SCORE)
    rows.outputs[c.RANDOMIZED] = rows.condition(
        "curve.randomized", config.curve.randomized, "false"
    )
    take_keys(rows, config)
    for name in config.events:
        labels = config.events[name].match
        rows.take_text(f"events.{name}.match", labels, c.match_columns(name, config))
    for name, action in config.actions.items():
        rows.outputs[c.actual(name)] = "0e0"
        if not action.source:
            _take_action(rows, name, action, has_count=bool(source.count))
        if action.expected:
            rows.take_number(f"actions.{name}.expected", action.expected, c.predicted(name))


def take_keys(rows: Rows, config: Config) -> None:
    for name, key in config.keys.items():
        for label in config.grain(name):
            own = label in key.columns
            setting = f"keys.{name}.{'columns' if own else 'parent'}"
            if (own or rows.find(label)) and (field := rows.field(setting, label, lists=own)):
                rows.outputs[c.key(label)] = field.sql


def take_events(rows: Rows, name: str, config: Config) -> None:
    source = config.events[name]
    actions = {label: action for label, action in config.actions.items() if action.source == name}
    rows.take_where()
    rows.take_text("type", filter(None, [source.type]), [TYPE])
    rows.outputs[TYPE] = f"coalesce(lower(trim({rows.outputs.get(TYPE, repr(''))})), '')"
    wanted = " or ".join(is_event(action.event) for action in actions.values()) or "false"
    rows.reject(f"not ({wanted})", reasons.OTHER_EVENT)
    rows.take_time()
    rows.take_arrival()
    rows.take_id()
    rows.take_text("match", source.match, c.match_columns(name, config))
    _take_count(rows, source.count)
    for label, action in actions.items():
        rows.outputs[c.actual(label)] = rows.outputs.get(c.SHOWN, "1e0")
        _take_action(rows, label, action, has_count=bool(source.count))


def finish_impressions(rows: Rows, config: Config, erased: Erased) -> DataFrame:
    """With their days, null actions as 0, and positions capped at `max_position`."""
    frame = rows.finish(erased)
    columns = _days_and_actions(frame, rows, config, untimed_day=c.DAY)
    columns[c.POSITION] = f"cast(least({c.POSITION}, {config.curve.max_position}) as int)"
    if config.impressions.ranker_score:  # NaN and infinities are ways of logging no score
        columns[c.RANKER_SCORE] = f"if(abs({c.RANKER_SCORE}) < 1e308, {c.RANKER_SCORE}, null)"
    for name, action in config.actions.items():
        exposed = c.SHOWN
        if action.source:
            exposed = f"if({sql.all_present(_needed_to_earn(name, config))}, {c.SHOWN}, 0e0)"
            columns[c.exposed(name, config)] = exposed
        else:
            columns[c.blank(name)] = f"if({c.actual(name)} is null, 1, 0)"
        if action.expected:
            columns[c.predicted(name)] = f"coalesce({c.predicted(name)}, 0e0) * {exposed}"
            columns[c.unpredicted(name)] = f"if({c.predicted(name)} is null, {exposed}, 0e0)"
    return _with_columns(frame, columns)


def finish_events(rows: Rows, config: Config, erased: Erased) -> DataFrame:
    """With their days, and null actions as 0."""
    frame = rows.finish(erased)
    return _with_columns(frame, _days_and_actions(frame, rows, config, "cast(null as int)"))


def _days_and_actions(
    frame: DataFrame, rows: Rows, config: Config, untimed_day: str
) -> dict[str, str]:
    day = times.day(c.TIME, config.clock) if rows.source.timestamp else untimed_day
    columns = dict.fromkeys(c.days(config), day)
    if c.ARRIVAL in frame.columns:
        columns[c.KNOWN] = sql.greatest([day, times.day(c.ARRIVAL, config.clock)])
    actions = (name for name in frame.columns if name.startswith(c.actual("")))
    return columns | {name: f"coalesce({name}, 0e0)" for name in actions}


def _with_columns(frame: DataFrame, columns: dict[str, str]) -> DataFrame:
    kept = {name: name for name in frame.columns if name != c.ARRIVAL}
    return frame.selectExpr(*(f"{value} as {name}" for name, value in (kept | columns).items()))


def _needed_to_earn(name: str, config: Config) -> list[str]:
    """Those that an impression needs to earn an action, and the actions that it comes after."""
    action = config.actions[name]
    own = c.match_columns(action.source, config) if action.source else []
    return own + (_needed_to_earn(action.after, config) if action.after else [])


def _take_count(rows: Rows, label: str | None) -> None:
    rows.outputs[c.SHOWN] = "1e0"
    if label:
        rows.take_number("count", label, c.SHOWN)
        rows.reject(f"{c.SHOWN} is null", f"no {label}")


def _take_action(rows: Rows, name: str, action: Action, has_count: bool) -> None:
    if not action.column:
        return
    value, when = c.actual(name), is_event(action.event)
    rows.take_number(f"actions.{name}.column", action.column, value, when)
    if action.kind == "binary":
        allowed = "a whole number from 0 to the row's count" if has_count else "0 or 1"
        wrong = f"{value} > {c.SHOWN} or {rows.is_fraction(action.column, value)}"
        rows.reject(f"{when} and ({wrong})", f"{action.column} is not {allowed}")
    elif has_count:
        rows.reject(f"{c.SHOWN} = 0 and {value} > 0", f"{action.column} with a count of 0")
