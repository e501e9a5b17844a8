"""A missing or damaged part of the state is an error that names it and a way out that works."""

import re
import shutil

import pytest

import coec_spark as coec
from tests.helpers import (
    assert_same,
    at,
    files,
    on,
    on_sail,
    random_log,
    snapshots,
    write_config,
    write_days,
)

pytestmark = pytest.mark.end_to_end
ROWS = random_log(0, days=12, pages=5)
SETTINGS = {"update": {"late": "1d", "history": "6d"}, "curve": {"refit": "never", "user": "user"}}
PARTS = {
    "commit": "commit-*.json",
    "description": "*/state.json",
    "base": f"*/checkpoint-{on(4)}/item/*.parquet",
    "checkpoint": f"*/checkpoint-{on(9)}/item/*.parquet",
    "tile": f"*/tiles/date={on(6)}/*.parquet",
    "users": "*/users/*.parquet",
}


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)


HARMS = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "flipped": flip_a_bit,
}


@pytest.fixture(scope="module")
def sound(spark, tmp_path_factory):
    write_days((folder := tmp_path_factory.mktemp("sound")) / "log", ROWS)
    coec.Job(write_config(folder, **SETTINGS), spark).update(on(10))
    return folder


@pytest.fixture
def shop(sound, tmp_path):
    shutil.copytree(sound, tmp_path, dirs_exist_ok=True)
    return tmp_path / "coec.toml"


def harmed(shop, part, harm):
    file = max(shop.parent.glob(f"out/_state/{PARTS[part]}"), key=lambda file: file.stat().st_size)
    HARMS[harm](file)
    return file


def items(folder):
    return snapshots(folder / "out", "item", "item")[on(10)]


@pytest.mark.on_sail
@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("part", PARTS)
def test_it_is_named_and_nothing_changes(cli, shop, part, harm):
    file = harmed(shop, part, harm)
    before = files(shop.parent / "out")
    refused = cli("update", shop, "--as-of", on(11))
    assert refused.status == 3
    assert str(file.parent / "commit-" if part == "commit" else file) in refused.err
    assert files(shop.parent / "out") == before


@pytest.mark.slow
@pytest.mark.parametrize("part", ["tile", *map(on_sail, ["commit", "base", "checkpoint"])])
def test_the_way_out_works(cli, sound, shop, part):
    harmed(shop, part, "flipped")
    advice = re.search(r"`coec update (.*?)`", cli("update", shop, "--as-of", on(10)).err)[1]
    assert advice.startswith("--redo" if part in ("checkpoint", "tile") else "--rebuild")
    assert cli("update", shop, "--as-of", on(10), *advice.split()).status == 0
    assert_same(items(shop.parent), items(sound))


@pytest.mark.on_sail
def test_a_tile_that_the_log_has_lost_too_can_be_skipped(cli, shop):
    harmed(shop, "tile", "deleted")
    shutil.rmtree(shop.parent / f"log/date={on(6)}")
    assert "quality.skip_days" in cli("update", shop, "--as-of", on(10), "--redo", on(6)).err
    write_config(shop.parent, **SETTINGS, quality={"skip_days": [on(6)]})
    assert cli("update", shop, "--as-of", on(10)).status == 0
    assert sum(row["impressions_all"] for row in items(shop.parent).values()) == 9 * 20


@pytest.mark.on_sail
def test_an_update_does_not_start_over_in_silence(cli, shop):
    shutil.rmtree(shop.parent / "out/_state")
    assert "--rebuild" in cli("update", shop, "--as-of", on(11)).err
    assert cli("run", shop).status == 0


@pytest.mark.on_sail
def test_a_stray_copy_of_a_part_is_not_counted(cli, shop):
    for file in list(shop.parent.glob("out/_state/**/*.parquet")):
        shutil.copy(file, file.with_name("copy.parquet"))
    assert cli("update", shop, "--as-of", on(11)).status == 0
    table = snapshots(shop.parent / "out", "item", "item")[on(11)]
    assert sum(r["impressions_all"] for r in table.values()) == sum(r["ts"] < at(11) for r in ROWS)
