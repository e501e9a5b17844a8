"""The config as it is being guessed, with the reason for each guess."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

FILL_IN = "FILL_IN"
_ORDER = ("impressions", "events", "lookups", "curve", "actions", "keys", "output")


@dataclass
class Draft:
    sections: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    guesses: list[dict[str, Any]] = field(default_factory=list)
    to_fill_in: list[str] = field(default_factory=list)

    def set(self, section: str, setting: str, value: object, why: str = "") -> None:
        """With a reason, it is a guess."""
        name = setting if setting.isascii() and setting.isidentifier() else toml(setting)
        self.sections[section].append(f"{name} = {toml(value)}" + _comment(why))
        if why:
            self.explain(f"{section}.{setting}", value, why)

    def offer(self, section: str, setting: str, example: object, why: str) -> None:
        """A setting that is left for the user to turn on."""
        self.sections[section].append(f"# {setting} = {toml(example)}{_comment(why)}")

    def leave_open(self, section: str, setting: str, what: str, as_list: bool = False) -> None:
        self.set(section, setting, [FILL_IN] if as_list else FILL_IN)
        self.to_fill_in.append(what)

    def explain(self, setting: str, value: object, why: str) -> None:
        """A value of None is a guess that was passed over."""
        self.guesses.append({"setting": setting, "value": value, "why": why})

    def text(self) -> str:
        names = sorted(self.sections, key=self._place)
        return "\n".join("\n".join([f"[{name}]", *self.sections[name], ""]) for name in names)

    def _place(self, section: str) -> tuple[int, int, str]:
        """A source's derived columns follow it; otherwise the order is that of the guesses."""
        owner = section.removesuffix(".columns")
        return _ORDER.index(section.partition(".")[0]), list(self.sections).index(owner), section


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {toml(each)}" for name, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _comment(why: str) -> str:
    """A log's text must not start a line of its own."""
    return "  # " + "".join(char if char.isprintable() else " " for char in why) if why else ""
