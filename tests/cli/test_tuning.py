import pytest

from coec_spark.cli.tuning import SMALL_BYTES, is_small
from tests.helpers import config


@pytest.mark.parametrize(
    ("large", "small"),
    [
        ("elsewhere/a.csv", True),
        ("out/features/a.parquet", True),
        ("log [1]/date=2026-03-01/a.csv", False),
        ("orders-2.csv", False),
        ("rows.csv", False),
        ("out/_state/run-1/sums/item/a.parquet", False),
    ],
)
def test_everything_that_a_command_reads_decides_whether_it_is_small(tmp_path, large, small):
    (file := tmp_path / large).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(bytes(SMALL_BYTES + 1))
    chosen = config(
        impressions={"path": [str(tmp_path / "log [1]"), str(tmp_path / "orders-*.csv")]},
        output={"path": str(tmp_path / "out")},
    )
    assert is_small(chosen, str(tmp_path / "rows.csv")) == small


@pytest.mark.parametrize("source", [{"table": "logs.shown"}, {"path": "s3a://bucket/logs"}])
def test_a_source_of_unknown_size_is_not_small(source):
    assert not is_small(config(impressions=source))
