"""A number that is watched from day to day, and how far it may move."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import pandas as pd

Daily: TypeAlias = "pd.Series[float]"  # by day
SHARES = "from {before:.1%} to {share:.1%}"


@dataclass(frozen=True, kw_only=True)
class Measure:
    """`part` over `whole`. It is not measured on a day whose `whole` is 0 or missing."""

    name: str
    part: Daily
    whole: Daily
    is_share: bool = False  # `part` is some of `whole`, and the factors apply to its odds
    max_rise: float  # a factor
    max_fall: float = math.inf
    cluster: float = 1  # so many of `part` are as noisy as one independent count
    # A share must move by so much. A slice must gain or lose this share of the action's total.
    min_change: float = 0
    min_count: float = 0  # by which `part` must differ from what was expected
    floor: float = 0  # a share up to this always passes
    total: "Measure | None" = None  # for a slice, which must also move against the rest of it
    settings: tuple[str, str] = ("", "")  # of `quality`, that limit a rise and a fall
    wording: str  # for a message, with `part` and `expected` or `share` and `before`

    def describe(self, day: int, before: float) -> str:
        """`before` is the ratio on the days that it is compared with."""
        part, whole = self.part.get(day, 0), self.whole[day]
        numbers = {"part": part, "expected": whole * before, "share": part / whole}
        setting = self.settings[int(part < whole * before)]
        limit = f" (see quality.{setting})" if setting else ""
        return f"{self.name}: {self.wording.format(**numbers, before=before)}{limit}"
