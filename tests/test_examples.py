import re
import shlex
from pathlib import Path

import pytest

from examples.ranker import compare
from tests.helpers import frame, random_log, write_config, write_days

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.slow
@pytest.mark.compiled
def test_our_features_make_the_best_ranker(spark):
    quality = compare(spark, queries=500)
    assert quality["coec-spark"] > quality["CTR"] > quality["no click features"]


@pytest.mark.end_to_end
@pytest.mark.slow
def test_the_python_page_runs(spark, tmp_path, monkeypatch):
    write_days(tmp_path / "log", random_log(0, days=2))
    monkeypatch.chdir(write_config(tmp_path).parent)
    log = frame(spark, random_log(0)).withColumnRenamed("item", "item_id")
    names = {"spark": spark, "impressions": log, "labelled": log.where("position = 1")}
    pages = (DOCS / "python.md").read_text() + (DOCS.parent / "README.md").read_text()
    for code in re.findall(r"```python\n(.*?)```", pages, re.DOTALL):
        exec(code, names)
    assert names["summary"]["keys"]["item"]["rows"] == 9
    assert "item_click_score_7d" in names["rows"].columns
    assert names["result"].features["item"].count() == 9


@pytest.mark.end_to_end
@pytest.mark.slow
@pytest.mark.compiled
def test_the_tutorial_says_what_the_commands_print(cli, public_logs, tmp_path, monkeypatch):
    page = (DOCS / "tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("clara_pages.jsonl.gz").symlink_to(public_logs / "clara_pages.jsonl.gz")
    Path("coec.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    steps = re.findall(r"^\$ coec (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)
    assert len(steps) == 5
    for command, printed in steps:
        outcome = cli(*shlex.split(command))
        assert outcome.status == 0, outcome.err
        assert all(line in outcome.out for line in printed.splitlines()), outcome.out
    assert 'id="lift"' in Path("report.html").read_text()
