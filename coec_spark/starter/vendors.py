"""GA4, UBI and Metarank: the tested config of each, fitted to what a log holds."""

import re
from dataclasses import dataclass
from importlib.resources import files

from coec_spark import sql
from coec_spark.starter.draft import toml
from coec_spark.starter.sample import Sample

_ORDINAL = "event_attributes.position.ordinal"


@dataclass(frozen=True)
class Vendor:
    name: str
    title: str
    event: str  # the field that holds an action's name
    others: tuple[str, ...]  # further fields that tell the format


_VENDORS = (
    Vendor("ga4", "a GA4 export", "event_name", ("event_timestamp", "items")),
    Vendor("ubi", "OpenSearch UBI", "action_name", ("event_attributes.object.object_id",)),
    Vendor("metarank", "Metarank's events", "type", ("event", "ranking", "items")),
)


def vendor_of(log: Sample) -> Vendor | None:
    return next((v for v in _VENDORS if all(map(log.find, (v.event, *v.others)))), None)


def vendor_config(vendor: Vendor, log: Sample, relative_to: str) -> str:
    draft, text = (
        log.draft,
        files(__package__).joinpath(f"templates/{vendor.name}.toml").read_text(),
    )
    fields = ", ".join((vendor.event, *vendor.others))
    draft.explain("format", vendor.title, f"it has the fields {fields}")
    log.finish(relative_to)
    opening = "\n".join(draft.sections.pop(log.section))
    text = re.sub(r'(?m)^path = "\.\./data/.*', lambda _: opening, text)
    text = re.sub(r'(?m)^path = "\.\./out/.*', 'path = "out"', text)
    if vendor.name == "ubi":
        text = _with_first_position(text, log)
    seen = log.commonest(f"lower(trim({vendor.event}))", 1000)
    sections = []
    for section in text.split("\n\n"):
        action = re.match(r'(?s)\[(actions\.\w+)\].*\nevent = "(\w+)"', section)
        if not action or action[2] in seen:
            sections.append(section)
        else:
            draft.explain(action[1], None, f"the log has no {action[2]} event")
    return "\n\n".join(sections)


def _with_first_position(text: str, log: Sample) -> str:
    """UBI lets each application count from 0 or from 1."""
    if not log.find(_ORDINAL):
        return text
    application = "application" if log.find("application") else "cast(null as string)"
    is_zero = f"action_name = 'impression' and {_ORDINAL} = 0"
    from_zero = sorted(log.commonest(f"coalesce({application}, '')", 100, is_zero))
    position = _ORDINAL
    if from_zero:
        listed = ", ".join(map(sql.text, from_zero))
        position += f" + if(coalesce(application, '') in ({listed}), 1, 0)"
    why = f"applications that count from 0: {len(from_zero)}"
    log.draft.explain("impressions.columns.position", position, why)
    return re.sub(r"(?m)^position = .*", lambda _: f"position = {toml(position)}", text)
