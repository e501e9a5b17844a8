import pytest

import coec_spark as coec
from tests import oracle
from tests.helpers import (
    ACTIONS,
    ALL_STATS,
    KEYS,
    assert_same_snapshots,
    files,
    frame,
    on,
    orders_of,
    random_log,
    read,
    snapshots,
    write_config,
    write_days,
)

pytestmark = pytest.mark.end_to_end
ROWS = random_log(0, days=9, pages=12)


@pytest.mark.slow
def test_it_matches_the_oracle_and_leaves_the_state_alone(cli, tmp_path):
    write_days(tmp_path / "log", ROWS)
    settings = {"curve": {"refit": "never"}, "features": {"half_lives": ["2d"]}}
    shop, out = write_config(tmp_path, **settings, output={"keep": "1d"}), tmp_path / "out"
    assert cli("update", shop, "--as-of", on(8)).status == 0
    state = {name: content for name, content in files(out / "_state").items() if "run-" in name}
    summary = cli("backfill", shop, "--from", on(3), "--until", on(5), "--json").json
    assert summary["published"] == [str(on(day)) for day in (3, 4, 5)]
    assert f"deletes the snapshots before {on(4)}" in summary["warnings"][0]
    assert {n: c for n, c in files(out / "_state").items() if "run-" in n} == state

    def wanted(day, fitted):
        rates = oracle.empirical_curve(ROWS[: fitted * 48], ["click"], [])
        return oracle.features(
            ROWS, ["item"], ["click"], ["2d"], 1, on(day), lambda r, a, _: rates[a, r["position"]]
        )

    backfilled = {on(day): wanted(day, 3) for day in (3, 4, 5)}
    assert_same_snapshots(snapshots(out, "item", "item"), backfilled | {on(8): wanted(8, 8)})
    assert cli("update", shop, "--as-of", on(9), "--json").json["counted_days"] == [str(on(8))]


@pytest.mark.on_sail
def test_it_publishes_what_daily_updates_would_have(spark, tmp_path):
    logs = coec.Logs(frame(spark, ROWS), {"orders": frame(spark, orders_of(ROWS))})
    settings = {
        "curve": {"method": "debiased", "refit": "2d", "window": "4d", "user": "user"},
        "features": {"smoothing": "auto", "stats": ALL_STATS, "half_lives": ["3d"]},
        "events": {"orders": {"timestamp": "ts", "match": ["request", "item"]}},
        "actions": ACTIONS | {"revenue": ACTIONS["revenue"] | {"source": "orders", "window": "2d"}},
        "keys": KEYS,
    }
    daily, at_once = (
        coec.Job(write_config(tmp_path, **settings, output={"path": name}), spark)
        for name in ("daily", "at once")
    )
    for day in range(5, 9):
        daily.update(on(day), logs)
    at_once.backfill(on(5), on(8), logs)
    found, wanted = (snapshots(tmp_path / n, "pair", "query", "item") for n in ("at once", "daily"))
    assert_same_snapshots(found, wanted)
    for table, column in (("defaults", "value"), ("curve", "rate")):
        found, wanted = (
            [row[column] for p in sorted(tmp_path.glob(f"{name}/{table}/*")) for row in read(p)]
            for name in ("at once", "daily")
        )
        assert found == pytest.approx(wanted, rel=1e-9)


@pytest.mark.jvm
def test_the_log_is_read_once(spark, tmp_path):
    rows_read = spark.sparkContext.accumulator(0)
    log = frame(spark, ROWS)
    counting = log.rdd.map(lambda row: rows_read.add(1) or row)
    job = coec.Job(write_config(tmp_path, curve={"refit": "1d"}), spark)
    job.backfill(on(4), on(6), spark.createDataFrame(counting, log.schema))
    assert rows_read.value == len(ROWS)


@pytest.mark.parametrize(
    ("first", "last", "status", "message"),
    [
        (on(5), on(4), 2, "is after --until"),
        (on(5), "2250-01-01", 2, "is in the future"),
        (on(0), on(4), 3, f"the log is empty before {on(0)}"),
    ],
)
def test_a_range_that_cannot_be_published_is_refused(cli, tmp_path, first, last, status, message):
    write_days(tmp_path / "log", ROWS)
    refused = cli("backfill", write_config(tmp_path), "--from", first, "--until", last)
    assert (refused.status, message in refused.err) == (status, True)
    assert not (tmp_path / "out/features").exists()
