import math
import random

import pytest

from coec_spark import columns as c
from coec_spark.features.sums import Sum
from coec_spark.features.timeline import sums_by_date

pytestmark = pytest.mark.end_to_end
FIRST, DECAY = 20_000, math.log(2) / 20


@pytest.mark.parametrize("ripe", [[], [0.25, 0.5]])
def test_sums_on_scattered_dates_match_a_plain_loop(spark, ripe):
    """The dates cross blocks of the masks, skip whole ones, and run on past the last fact."""
    rng = random.Random(0)
    days = [(key, FIRST + rng.randrange(-5, 200)) for key in (*range(6), None) for _ in range(150)]
    facts = [(key, day, day + rng.choice([0, 0, 3]), 1.0) for key, day in days]
    asked = {0: range(130), 1: [0], 2: [61, 62, 123, 124], 3: [190], 4: [5, 400], 9: [70]}
    asked[None] = [20, 21, 100]
    wanted = [(key, FIRST + day) for key, own in asked.items() for day in own]
    found = sums_by_date(
        spark.createDataFrame(facts, f"key int, {c.DAY} int, {c.KNOWN} int, {c.SHOWN} double"),
        spark.createDataFrame(wanted, f"key int, {c.AS_OF} int"),
        ["key"],
        [Sum("total", c.SHOWN, DECAY, ripens_with="buy")],
        {FIRST: {"buy": ripe}},
        FIRST,
        last_known=max(known for _, _, known, _ in facts),
    )

    def total(key, as_of):
        ages = [as_of - 1 - day for own, day, known, _ in facts if own == key and known < as_of]
        return sum(0.5 ** (age / 20) * (ripe[age] if age < len(ripe) else 1) for age in ages)

    rows = found.collect()
    assert len(rows) == len(wanted)
    expected = {each: total(*each) for each in wanted}
    assert {(key, as_of): value for key, as_of, value in rows} == pytest.approx(expected, rel=1e-9)
