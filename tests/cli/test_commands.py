import re

import pytest

from coec_spark.cli import show
from tests.helpers import random_log, write_config, write_days


@pytest.mark.end_to_end
@pytest.mark.slow
@pytest.mark.compiled
def test_the_demos_black_jeans_rise(cli, tmp_path):
    before, after = cli("demo", tmp_path).out.split("After:")
    assert before.index("blue loose") < before.index("black slim")
    assert after.index("black") < after.index("blue")
    ranked = cli(
        "rank",
        tmp_path / "coec.toml",
        "--key",
        "query_item",
        "--where",
        "query = 'men jeans'",
        "--by",
        "coec",
        "--json",
    )
    assert ranked.json[0]["item_id"] == "black slim jeans"
    logged = [*(f"blue {cut} jeans" for cut in ("straight", "slim", "loose")), "black slim jeans"]
    where = ("--key", "query_item", "--where", "query = 'men jeans'", "--cautious", "--json")
    cautious = cli("rank", tmp_path / "coec.toml", *where, "--candidates", ",".join(logged)).json
    assert cautious[0]["item_id"] == "black slim jeans"


def test_the_demo_overwrites_nothing(cli, tmp_path):
    (tmp_path / "logs").mkdir()
    assert "would overwrite" in cli("demo", tmp_path).err


@pytest.mark.slow
def test_init_writes_a_config_that_runs_and_moves_with_its_log(cli, tmp_path):
    write_days(tmp_path / 'a "log"', random_log(0, days=2))
    command = ("init", tmp_path / 'a "log"', "--to", tmp_path / "coec.toml")
    assert cli(*command, "--json").json["to_fill_in"] == []
    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name}-moved"))
    summary = cli("run", moved / "coec.toml", "--json").json
    moved.rename(tmp_path)
    assert (list(summary["actions"]), list(summary["keys"])) == (
        ["click", "revenue"],
        ["item", "query_item"],
    )
    assert cli(*command).status == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--as-of", "31/01/2026"], "is not a date"),
        (["run", "--conf", "x"], "KEY=VALUE"),
        (["run", "--master", "local", "--engine", "sail"], "choose one"),
        (["run"], "nothing is at"),
        (["rank", "--key", "item"], "run `coec run` first"),
    ],
)
def test_bad_arguments_exit_with_2(cli, tmp_path, arguments, message):
    outcome = cli(*arguments, write_config(tmp_path))
    assert (outcome.status, outcome.out, message in outcome.err) == (2, "", True)


@pytest.mark.slow
def test_evaluate_prints_a_column_for_each_method(cli, tmp_path):
    write_days(tmp_path / "log", random_log(0, days=3))
    shown = cli("evaluate", write_config(tmp_path, impressions={"timestamp": None})).out
    assert "key action half_life position ctr coec score" in " ".join(shown.split())


def test_version(cli):
    assert re.fullmatch(r"coec-spark \d+\.\d+\.\d+\n", cli("--version").out)


def test_a_column_has_decimals_in_every_row_or_in_none(capsys):
    show.table([{"id": 1234, "n": 3131.0, "x": 1.0}, {"id": None, "n": 11.0, "x": 0.456}])
    assert capsys.readouterr().out.split()[-6:] == ["1234", "3,131", "1.00", "-", "11", "0.46"]
