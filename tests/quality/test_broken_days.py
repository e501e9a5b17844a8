"""A broken day stops an update, and a job on the whole log leaves it out."""

import shutil

import pandas as pd
import pytest

import coec_spark as coec
from benchmarks.days import FAULTS, job_in, on, ordinary_day, write
from benchmarks.workloads import SAME_WORK
from coec_spark.simulate.shop import Shop, World
from tests.helpers import assert_same, by_key, files

pytestmark = pytest.mark.slow
SHOP = Shop(World(pages=1200, queries=40, items=100), seed=3)
DAYS = [SHOP.log(number).to_pandas() for number in range(9)]
SETTINGS = SAME_WORK | {
    "actions": {name: SAME_WORK["actions"][name] for name in ("click", "revenue")},
    "keys": {"item": {"columns": ["item_id"]}},
}
FOUND = {
    "14% of its rows are bad": r"bad rows in impressions: from 0.0% to 1[34]\.",
    "all of its rows are bad": "12,000 x position is negative",
    "item_id is renamed": "null item_id: from 0.0% to 100.0%",
    "device is renamed": "null device: from 0.0% to 100.0%",
    "click is renamed in one file": "null click: from 0.0% to 25.0%",
    "no clicks on mobile": "click for device = 'mobile': 0, where",
    "mobile clicks doubled": "click for device = 'mobile': ",
    "three quarters of clicks lost": "min_actual_over_expected",
    "every row clicked": "click: 12,000, where",
    "mobile's top four fire by themselves": "click for device = 'mobile' at position",
    "mobile positions start from 0": "'mobile' at position 0: from 0.0% to 10.0%",
    "revenue in cents": "the typical revenue",
}
NO_MOBILE = FAULTS["no clicks on mobile"]


@pytest.fixture(scope="module")
def six_days(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for number in range(6):
        write(folder / "log", number, DAYS[number])
    job_in(folder, spark, SETTINGS).update(on(6))
    return folder


@pytest.fixture
def shop(six_days, spark, tmp_path):
    """A shop that has been updated for six days, and has since moved to another folder."""
    shutil.copytree(six_days, tmp_path, dirs_exist_ok=True)
    return lambda **quality: job_in(tmp_path, spark, SETTINGS, **quality)


def impressions(job):
    return job.features("item").toPandas()["impressions_30d"].sum()


def counted(days, as_of):
    return pytest.approx(sum(12_000 * 0.5 ** ((as_of - 1 - day) / 30) for day in days))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.on_sail
def test_each_fault_stops_the_update_and_is_left_out_of_the_whole_log(shop, tmp_path, fault):
    write(tmp_path / "log", 6, FAULTS[fault](DAYS[6]))
    before = files(tmp_path / "out")
    with pytest.raises(coec.DataError, match=f"(?s){on(6)} looks broken.*{FOUND[fault]}"):
        shop().update(on(7))
    assert files(tmp_path / "out") == before
    write(tmp_path / "log", 7, DAYS[7])
    assert list(shop().check()["broken_days"]) == [str(on(6))]


@pytest.mark.end_to_end
@pytest.mark.parametrize("fault", ["no clicks on mobile", "14% of its rows are bad"])
@pytest.mark.on_sail
def test_after_an_accepted_change_the_days_like_it_pass(shop, tmp_path, fault):
    for number in (6, 7, 8):
        write(tmp_path / "log", number, FAULTS[fault](DAYS[number]))
    with pytest.raises(coec.DataError, match=rf'(?s)accept_days = \["{on(6)}"\].*Also unlike'):
        shop().update(on(8))
    assert not shop(accept_days=[on(6)]).update(on(8))["warnings"]
    assert shop().update(on(9))["counted_days"] == [str(on(8))]


@pytest.mark.parametrize("command", ["run", "update"])
@pytest.mark.compiled
@pytest.mark.on_sail
def test_a_day_that_is_left_out_stays_out_until_it_is_redone(spark, tmp_path, command):
    for number, day in enumerate(DAYS):
        write(tmp_path / "log", number, NO_MOBILE(day) if number == 4 else day)
    job = job_in(tmp_path, spark, SETTINGS)
    (warning,) = getattr(job, command)(on(7))["warnings"]
    assert warning.startswith(f"{on(4)} looks broken, and was left out: click for device")
    logs = spark.read.parquet(str(tmp_path / "log"))
    skipping = coec.run(logs, job_in(tmp_path, spark, SETTINGS, skip_days=[on(4)]).config, on(7))
    assert_same(*(by_key(t, "item_id") for t in (job.features("item"), skipping.features["item"])))
    later = job.update(on(8))
    assert (later["warnings"], list(later["broken_days"])) == ([], [str(on(4))])
    assert impressions(job) == counted({*range(8)} - {4}, 8)
    write(tmp_path / "log", 4, DAYS[4])
    assert not job.update(on(9), redo=on(4))["broken_days"]
    assert impressions(job) == counted(range(9), 9)


@pytest.mark.on_sail
def test_a_function_with_no_summary_logs_the_day_that_it_left_out(shop, spark, tmp_path, caplog):
    write(tmp_path / "log", 3, NO_MOBILE(DAYS[3]))
    model = coec.fit(spark.read.parquet(str(tmp_path / "log")), shop().config)
    assert model.cells.query("action == 'click'")["impressions"].sum() == 5 * 12_000
    assert f"{on(3)} looks broken, and was left out" in caplog.text


@pytest.mark.on_sail
def test_a_sale_and_a_day_still_landing_pass_without_a_warning(shop, tmp_path):
    write(tmp_path / "log", 6, DAYS[6].head(300))
    assert not shop().update(on(7))["warnings"]
    write(tmp_path / "log", 6, DAYS[6])
    write(tmp_path / "log", 7, ordinary_day(SHOP, 60, 2000).assign(ts=DAYS[7]["ts"][0]))
    write(tmp_path / "log", 8, DAYS[8])
    assert not shop().update(on(9))["warnings"]


@pytest.mark.on_sail
def test_an_open_day_that_is_rewritten_is_judged_again(shop, tmp_path):
    for number in (4, 5):
        write(tmp_path / "log", number, FAULTS["device is renamed"](DAYS[number]))
    with pytest.raises(coec.DataError, match=f"{on(4)} looks broken"):
        shop().update(on(6))


@pytest.mark.on_sail
def test_the_rest_of_a_landing_day_is_judged_even_if_all_of_it_is_bad(shop, tmp_path):
    write(tmp_path / "log", 5, [DAYS[5], FAULTS["all of its rows are bad"](DAYS[5])])
    with pytest.raises(coec.DataError, match=f"(?s){on(5)} looks broken.*bad rows"):
        shop().update(on(6))


def test_rows_with_no_time_are_not_diluted_by_the_old_days(spark, tmp_path):
    def write_flat(number, rows):
        rows.to_parquet(tmp_path / f"log/{number}.parquet")

    (tmp_path / "log").mkdir()
    old = [DAYS[0].head(100).assign(ts=DAYS[0]["ts"] + pd.Timedelta(days=n)) for n in range(121)]
    write_flat(0, pd.concat(old[:120]))
    job_in(tmp_path, spark, SETTINGS).run()
    write_flat(1, old[120].rename(columns={"ts": "time"}))
    with pytest.raises(coec.DataError, match=f"(?s){on(120)} looks broken.*100 x unreadable time"):
        job_in(tmp_path, spark, SETTINGS).update(on(121))
    job_in(tmp_path, spark, SETTINGS, skip_days=[on(120)]).update(on(121))
    write_flat(2, old[120].assign(ts=old[120]["ts"] + pd.Timedelta(days=1)))
    assert job_in(tmp_path, spark, SETTINGS).update(on(122))["counted_days"] == [str(on(121))]


@pytest.mark.on_sail
@pytest.mark.end_to_end
def test_events_that_find_no_impression_stop_it_unless_those_are_still_landing(spark, tmp_path):
    events = {
        "path": str(tmp_path / "clicks"),
        "timestamp": "ts",
        "match": ["request_id", "item_id"],
    }
    streams = {"events": {"clicks": events}, "actions": {"click": {"source": "clicks"}}}
    for number, day in enumerate(DAYS[:7]):
        write(tmp_path / "log", number, day)
        write(tmp_path / "clicks", number, day[day["click"] > 0])
    job = job_in(tmp_path, spark, SETTINGS | streams)
    job.run(on(6))
    write(tmp_path / "log", 6, DAYS[6].assign(request_id=DAYS[6]["request_id"] + ["", "x"] * 6000))
    with pytest.raises(
        coec.DataError, match=r"click events that find no impression: from 0\.0% to"
    ):
        job.update(on(7))
    write(tmp_path / "log", 6, DAYS[6].head(3000))
    assert job.update(on(7))["sources"]["events.clicks"]["unmatched"] > 400


@pytest.mark.on_sail
def test_a_mended_order_is_no_loss_of_rows(shop, tmp_path):
    revenue = DAYS[6]["revenue"]
    write(tmp_path / "log", 6, DAYS[6].assign(revenue=revenue.mask(revenue.index == 0, 1e6)))
    assert shop().update(on(7))["days"][str(on(6))]["revenue"]["actual"] > 1e6
    write(tmp_path / "log", 6, DAYS[6])
    found = shop().update(on(7))["days"][str(on(6))]["revenue"]["actual"]
    assert found == pytest.approx(revenue.sum())
