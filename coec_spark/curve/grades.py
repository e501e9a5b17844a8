"""The grades of evidence about the curve: which rows are taken to be equally appealing."""

from enum import StrEnum


class Grade(StrEnum):
    UNIT = "units across days"
    UNIT_SCORE = "units at one ranker score"
    UNIT_DAY = "units within days"
    UNIT_DAY_SCORE = "units at one ranker score within days"
    RANDOMIZED = "randomized rows"


# From the most plentiful to the cleanest, each with those that mislead in fewer cases. A ranker
# that learns from clicks needs the day held constant, and a personalised one its score.
CLEANER = {
    Grade.UNIT: [Grade.UNIT_SCORE, Grade.UNIT_DAY, Grade.UNIT_DAY_SCORE, Grade.RANDOMIZED],
    Grade.UNIT_SCORE: [Grade.UNIT_DAY_SCORE, Grade.RANDOMIZED],
    Grade.UNIT_DAY: [Grade.UNIT_DAY_SCORE, Grade.RANDOMIZED],
    Grade.UNIT_DAY_SCORE: [Grade.RANDOMIZED],
    Grade.RANDOMIZED: [],
}
WITHIN_DAY = {Grade.UNIT_DAY, Grade.UNIT_DAY_SCORE}
WITHIN_SCORE = {Grade.UNIT_SCORE, Grade.UNIT_DAY_SCORE}
FREE_OF_TASTE = {*WITHIN_SCORE, Grade.RANDOMIZED}
