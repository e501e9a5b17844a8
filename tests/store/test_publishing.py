import shutil

import pyarrow.parquet as pq
import pytest

import coec_spark as coec
from coec_spark.errors import ConflictError
from coec_spark.store.publisher import Publisher
from tests.helpers import (
    assert_same,
    by_key,
    debris,
    files,
    frame,
    on,
    random_log,
    read,
    slow,
    write_config,
    write_days,
)

pytestmark = pytest.mark.end_to_end
ROWS = random_log(0, days=12, pages=10)
DAILY = {
    "update": {"late": "2d"},
    "curve": {"refit": "2d", "window": "3d"},
    "output": {"keep": "1d"},
}


def shown(folder, day):
    return sum(
        row["impressions_all"] for row in read(folder / f"out/features/item/as_of={on(day)}")
    )


@pytest.fixture
def shop(tmp_path):
    write_days(tmp_path / "log", ROWS)
    return write_config(tmp_path, **DAILY)


@pytest.mark.on_sail
def test_curve_then_features_is_run(cli, shop):
    out = shop.parent / "out"
    assert "run `coec curve` first" in cli("features", shop).err
    assert cli("check", shop, "--json").json["rows"]["used"] == len(ROWS)
    assert not out.exists()
    assert cli("curve", shop).status == cli("features", shop).status == 0
    apart = by_key(out / f"features/item/as_of={on(12)}", "item")
    assert (
        f"{len(ROWS)} rows read = {len(ROWS)} used + 0 filtered + 0 rejected"
        in cli("run", shop).out
    )
    assert_same(by_key(out / f"features/item/as_of={on(12)}", "item"), apart)
    assert read(out / f"rejected/as_of={on(12)}") == []
    assert {"key": "item", "feature": "click_coec_all", "value": 1} in read(
        out / f"defaults/as_of={on(12)}"
    )
    assert list(read(out / f"curve/as_of={on(12)}")[0]) == [
        "position",
        "action",
        "impressions",
        "actual",
        "rate",
    ]


@pytest.mark.on_sail
def test_updates_keep_what_retention_deletes_and_leave_no_debris(cli, shop):
    folder, out = shop.parent, shop.parent / "out"
    assert cli("update", shop, "--as-of", on(6)).status == 0
    for day in range(3):
        shutil.rmtree(folder / f"log/date={on(day)}")
    summary = cli("update", shop, "--as-of", on(11), "--json").json
    assert shown(folder, 11) == 11 * 40
    assert 0 < summary["curve_drift"]["click"] < 1
    assert [p.name for p in (out / "features/item").iterdir()] == [f"as_of={on(11)}"]
    assert not debris(out)

    before = files(out)
    assert cli("update", shop, "--as-of", on(11), "--json").json["unchanged"]
    refused = cli("update", shop, "--as-of", on(11), "--rebuild")
    assert (refused.status, f"{on(0)} to {on(2)}" in refused.err) == (3, True)
    assert files(out) == before
    assert "was kept" in cli("run", shop, "--as-of", on(11)).out
    assert cli("update", shop, "--as-of", on(12)).status == 0
    assert shown(folder, 12) == 12 * 40
    assert "dropped" in cli("update", shop, "--as-of", on(12), "--rebuild", "--forget").out
    assert shown(folder, 12) == 9 * 40


@pytest.mark.on_sail
def test_a_rebuild_under_a_new_filter_is_no_loss_and_a_repeat_restores_a_snapshot(cli, shop):
    assert cli("update", shop, "--as-of", on(8)).status == 0
    narrower = write_config(shop.parent, **DAILY, impressions={"where": "position < 3"})
    assert cli("update", narrower, "--as-of", on(8), "--rebuild").status == 0
    shutil.rmtree(shop.parent / "out/features")
    assert cli("update", narrower, "--as-of", on(8)).status == 0
    assert shown(shop.parent, 8) == 8 * 20


@pytest.mark.on_sail
@pytest.mark.parametrize("where", [None, "position < 3"])
@pytest.mark.parametrize("source", ["log", "orders"])
def test_a_rebuild_names_a_day_that_is_partly_gone(cli, tmp_path, source, where):
    settings = DAILY | {
        "events": {"orders": {"path": "orders", "timestamp": "ts", "match": ["request", "item"]}},
        "actions": {"buy": {"source": "orders"}},
    }
    for half in (ROWS[::2], ROWS[1::2]):
        write_days(tmp_path / "log", half)
        write_days(tmp_path / "orders", half)
    assert cli("update", write_config(tmp_path, **settings), "--as-of", on(8)).status == 0
    (tmp_path / source / f"date={on(1)}/part-0.parquet").unlink()
    shop = write_config(tmp_path, **settings, impressions={"where": where})
    refused = cli("update", shop, "--as-of", on(8), "--rebuild")
    assert (refused.status, f"hold {on(1)}, which" in refused.err) == (3, True)


@pytest.mark.parametrize("other", ["brand", slow("user")])
def test_a_run_stores_each_keys_own_sums_for_the_next_update(cli, shop, other):
    keys = {"item": {"columns": ["item"]}, other: {"columns": [other]}}
    config, out = write_config(shop.parent, update={"late": "2d"}, keys=keys), shop.parent / "out"
    assert cli("run", config, "--as-of", on(8)).status == 0
    assert len(list(out.glob("_state/*/checkpoint-*/*"))) == 2
    assert cli("update", config, "--as-of", on(9)).status == 0
    for key in keys:
        rows = read(out / f"features/{key}/as_of={on(9)}")
        assert sum(row["impressions_all"] for row in rows) == 9 * 40


@pytest.mark.on_sail
def test_an_update_does_not_open_old_days(cli, tmp_path):
    write_days(tmp_path / "log", random_log(0, days=14, pages=5))
    shop = write_config(tmp_path, update={"late": "1d"})
    assert cli("update", shop, "--as-of", on(13)).status == 0
    (tmp_path / f"log/date={on(1)}/part-0.parquet").write_text("not Parquet")
    assert cli("update", shop, "--as-of", on(14)).status == 0
    assert shown(tmp_path, 14) == 14 * 20


@pytest.mark.slow
def test_of_two_updates_at_once_one_fails_cleanly(spark, shop):
    config = coec.Config.load(shop)
    result = coec.run(frame(spark, ROWS), config, on(5))
    for rounds in (1, 2):  # after two, the number that the loser wants has been cleaned up
        slow = Publisher(spark, config)
        for _ in range(rounds):
            coec.Job(config, spark).run(on(6))
        before = files(shop.parent / "out")
        with pytest.raises(ConflictError), slow.working():
            slow.stage_snapshot(result)
            slow.commit(None, None)
        assert files(shop.parent / "out") == before


@pytest.mark.on_sail
def test_an_empty_commit_left_by_a_kill_counts_for_nothing(cli, shop):
    cli("update", shop, "--as-of", on(6))
    (shop.parent / "out/_state/commit-2.json").touch()
    assert cli("update", shop, "--as-of", on(7)).status == 0
    assert shown(shop.parent, 7) == 7 * 40


def test_a_failed_run_leaves_the_last_output_whole(cli, shop):
    cli("run", shop)
    before = files(shop.parent / "out")
    write_days(shop.parent / "log", [row | {"click": 5} for row in ROWS])
    assert cli("run", shop).status == 3
    assert files(shop.parent / "out") == before


def test_a_training_set_is_written_once(cli, shop):
    (rows := shop.parent / "rows.csv").write_text(f"when;item\n{on(3)};001\n{on(3)};1\n")
    command = (
        "training-set",
        shop,
        "--rows",
        rows,
        "--timestamp",
        "when",
        "--to",
        shop.parent / "set",
    )
    assert cli(*command, "--json").json["match_rate"] == {"item": 0.5}
    assert len(read(shop.parent / "set")) == 2
    assert cli(*command).status == 2


def test_a_table_with_no_rows_is_published_with_its_columns(cli, tmp_path):
    write_days(tmp_path / "log", random_log(0, days=2))
    shop = write_config(
        tmp_path,
        keys={"item": {"columns": ["item"], "min_impressions": 1000}},
        events={"seen": {"path": "log", "timestamp": "ts", "match": ["request", "item"]}},
        actions={"click": {"source": "seen", "column": "click"}},
    )
    assert cli("run", shop, "--json").json["keys"]["item"]["rows"] == 0
    for table, first in (
        ("features/item", "item"),
        ("unmatched", "source"),
        ("rejected", "source"),
    ):
        stored = pq.read_table(tmp_path / f"out/{table}/as_of={on(2)}")
        assert (stored.num_rows, stored.column_names[0]) == (0, first)
    assert cli("rank", shop, "--key", "item").status == 0


def test_published_parquet_has_statistics(cli, shop):
    assert cli("run", shop).status == 0
    file = next(shop.parent.glob("out/features/item/*/*.parquet"))
    statistics = pq.read_metadata(file).row_group(0).column(0).statistics
    assert statistics.min <= statistics.max <= "008"
