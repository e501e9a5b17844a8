"""Arguments as job platforms pass them: only `--name value`, and on Glue with its own added."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches

_GLUE = re.compile(r"--JOB_(NAME|ID|RUN_ID)(=.*)?")
_CONFIG = "--config"


def own_arguments(
    given: Sequence[str], options: Collection[str], flags: Collection[str]
) -> tuple[list[str], list[str]]:
    """The arguments in their usual form, and the names of those left to the platform.

    `options` take a value, and `flags` do not. Glue publishes no whole list of what it adds, so
    there a name is taken for a typo only if it resembles one of these.
    """
    on_glue, names = any(map(_GLUE.fullmatch, given)), [_CONFIG, *options, *flags]
    spellings = [name.lstrip("-") for name in names]
    own, ignored = list[str](), list[str]()
    for name, value in _pairs(given, flags):
        if name in flags and value in (None, "", "true", "false"):
            own += [name] * (value != "false")
        elif name == _CONFIG and value:
            own.append(value)
        elif not name.startswith("--"):
            own += [name] * (not on_glue or name != "true")  # of a flag that Glue has consumed
        elif on_glue and not get_close_matches(name.lstrip("-").lower(), spellings, cutoff=0.75):
            ignored.append(name)
        else:
            own.append(name if value is None else f"{name}={value}")
    return own, ignored


def _pairs(given: Sequence[str], flags: Collection[str]) -> Iterator[tuple[str, str | None]]:
    """Each option with its value, if it has one; and each other argument alone."""
    rest = list(given)
    while rest:
        name = rest.pop(0)
        if name == "--":
            yield from ((argument, None) for argument in (name, *rest))
            return
        if not name.startswith("--"):
            yield name, None
        elif "=" in name:
            yield name.partition("=")[::2]
        elif name in flags:
            has_value = bool(rest) and rest[0].lower() in ("", "true", "false")
            yield name, rest.pop(0).lower() if has_value else None
        else:
            yield name, rest.pop(0) if rest and not rest[0].startswith("--") else None
