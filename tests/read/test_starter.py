"""What `coec init` proposes for a log's times."""

import pytest

import coec_spark as coec


@pytest.mark.parametrize(
    ("times", "timestamp", "arrival"),
    [
        ("received_at,shown_at", "shown_at", "received_at"),
        ("ingest_time,date", "date", "ingest_time"),
        ("collector_tstamp,derived_tstamp", "derived_tstamp", "collector_tstamp"),
        ("loaded_at", "loaded_at", None),
        ("brand", None, None),
    ],
)
def test_times_and_limits(spark, save, tmp_path, times, timestamp, arrival):
    save({"log.csv": f"query,item,position,revenue,{times}\n"})
    coec.Job.init(tmp_path / "log.csv", path := tmp_path / "coec.toml", spark)
    proposed = coec.Config.load(path)
    assert (proposed.impressions.timestamp, proposed.impressions.arrival) == (timestamp, arrival)
    assert (proposed.keys["item"].expire, proposed.output.keep) == (None, None)
    text = path.read_text()
    assert "_file" not in text
    path.write_text(text.replace("# expire", "expire").replace("# keep", "keep"))
    limited = coec.Config.load(path)
    limits = [*(key.expire for key in limited.keys.values()), limited.output.keep]
    assert limits == (["180d", "180d", "30d"] if timestamp else [None] * 3)


def test_the_rankers_score_and_the_user(spark, save, tmp_path):
    save({"log.csv": "item,position,click,review_score,Model Score,visitor_id\n"})
    coec.Job.init(tmp_path / "log.csv", path := tmp_path / "coec.toml", spark)
    proposed = coec.Config.load(path).impressions
    assert (proposed.ranker_score, proposed.user) == ("Model Score", "visitor_id")
