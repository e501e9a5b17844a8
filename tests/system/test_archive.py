"""The class archive, on a real JVM."""

import subprocess
import sys

import pytest

from tests.system.conftest import ENV

pytestmark = pytest.mark.system
PROGRAM = """
import sys
from coec_spark.cli.progress import progress
from coec_spark.cli.session import session
conf = dict(setting.split("=", 1) for setting in sys.argv[1:])
with progress(False), session(None, None, False, conf, None, recurring=True) as spark:
    count = spark.range(3).count()
print(count)
"""


def test_the_second_command_saves_an_archive_and_the_third_starts_from_it(spark, tmp_path):
    if spark._jvm.System.getProperty("java.specification.version") != "17":
        pytest.skip("only Java 17 gets an archive")
    cache, loaded = tmp_path / "my cache/coec-spark", tmp_path / "loaded.txt"

    def start(*conf, **env):
        env = ENV | {"XDG_CACHE_HOME": str(cache.parent), **env}
        command = [sys.executable, "-c", PROGRAM, *conf]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        assert done.stdout == "3\n"
        return list(cache.iterdir())

    def starts_from_an_archive():
        start(f"spark.driver.extraJavaOptions=-Xlog:class+load:file={loaded}")
        return "org.apache.spark.SparkContext source: shared objects file" in loaded.read_text()

    assert start() == []
    assert start(SPARK_CONF_DIR=str(tmp_path)) == []  # which the JVM cannot archive
    (archive,) = start()
    assert starts_from_an_archive()
    content = archive.read_bytes()
    archive.unlink()  # the last JVM may still have it mapped
    archive.write_bytes(content[: len(content) // 2])
    assert not starts_from_an_archive()
    assert not archive.exists()
    assert len(start()) == 1
    assert starts_from_an_archive()
