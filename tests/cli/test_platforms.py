"""Arguments as platforms pass them, and a Java that cannot work."""

import pytest

from coec_spark.cli.platforms import own_arguments
from coec_spark.engine.java import refuse_unsupported
from coec_spark.errors import CoecError
from tests.helpers import on, random_log, write_config, write_days

GLUE = ["true", "--JOB_NAME", "x", "--enable-metrics", "--job-bookmark-option", "off"]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("run --config a.toml --json", "run a.toml --json"),
        ("run --json a.toml --as-of D", "run --json a.toml --as-of=D"),
        ("run --config=a.toml --json=true --forget false", "run a.toml --json"),
        ("run a.toml --TempDir s3://x", "run a.toml --TempDir=s3://x"),
        ("run --JOB_RUN_ID j --TempDir s3://x --asof D --jsno", "run --asof=D --jsno"),
        ("run -- --a.toml", "run -- --a.toml"),
    ],
)
def test_own_arguments(given, wanted):
    assert own_arguments(given.split(), ["--as-of"], ["--json", "--forget"])[0] == wanted.split()


@pytest.mark.on_sail
def test_glues_arguments_do_no_harm_and_a_typo_is_an_error(cli, tmp_path):
    write_days(tmp_path / "log", random_log(0, days=2, pages=3))
    command = ("update", *GLUE, "--config", write_config(tmp_path), "--json", "true")
    outcome = cli(*command, "--as-of", on(1))
    assert (outcome.json["as_of"], "--enable-metrics" in outcome.err) == (str(on(1)), True)
    assert cli(*command, "--as_of", on(1)).status == 2


@pytest.mark.parametrize(
    ("spark_release", "works", "fails"),
    [("3.5.7", "1.8.0_412", "21.0.3"), ("4.0.1", "21", "11.0.2"), ("4.1.0.dev1", "17.0.15", "25")],
)
def test_a_java_that_cannot_work_is_refused_in_a_line(spark_release, works, fails):
    refuse_unsupported(works, spark_release)
    with pytest.raises(CoecError, match=rf"^Spark .* needs Java .*, not {fails[:2]}: [^\n]*$"):
        refuse_unsupported(fails, spark_release)
