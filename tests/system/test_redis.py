"""The export and the example reader, against a real Redis server."""

import subprocess

import pytest
import redis

import coec_spark as coec
from examples.redis_reader import cautious_order, fetch
from tests.helpers import at, frame, learning, on, random_log
from tests.system.conftest import free_port

pytestmark = pytest.mark.system
# Joined by any separator, some of these pairs would be one; and one would be a command.
AWKWARD = {"000": "b:c", "001": "c", "002": "\r\nFLUSHALL\r\n", "003": "", "004": "1:é"}
QUERIES = {"shoes": "a", "hats": "a:b"}
ROWS = [
    row | {"item": AWKWARD.get(row["item"], row["item"]), "query": QUERIES.get(row["query"])}
    for row in random_log(0, days=4)
]
KEYS = {
    "brand": {"columns": ["brand"]},
    "item": {"columns": ["item"], "parent": "brand"},
    "pair": {"columns": ["query", "item"], "parent": "item"},
}
ASKED = [
    {"ts": at(4), "request": f"{query}/{item}", "query": query, "item": item, "brand": brand}
    for query in ("a", "a:b", "unseen", None)
    for item, brand in [
        *zip(AWKWARD.values(), ["b0", "b1", "b2"] * 2, strict=False),
        ("new", "b1"),
        ("newer", "b9"),
    ]
]


def test_the_reader_agrees_with_lookup_and_training_and_sees_one_snapshot(spark, serve, tmp_path):
    port = free_port()
    serve(port, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    client, log = redis.Redis("127.0.0.1", port), frame(spark, ROWS)
    job = coec.Job(learning(keys=KEYS, output={"path": tmp_path / "out"}), spark)

    def exported(**options):
        job.export("redis", tmp_path / "commands", **options)
        return (tmp_path / "commands").read_bytes()

    def loads(commands):
        command = ["redis-cli", "-h", "127.0.0.1", "-p", str(port), "--pipe"]
        return subprocess.run(command, input=commands, capture_output=True).returncode == 0

    job.update(on(4), log)
    assert loads(first := exported())
    served, old = fetch(client, ASKED), set(client.keys()) - {b"coec:current"}
    asked = frame(spark, ASKED)
    for table in (job.lookup(asked), coec.training_set(log, job.config, asked)):
        by_request = {row.request: row.asDict() for row in table.drop("ts").collect()}
        for row, found in zip(ASKED, served, strict=True):
            wanted = {n: v for n, v in by_request[row["request"]].items() if n.endswith("_3d")}
            assert found == pytest.approx(wanted, rel=1e-9)
    items = [row["item"] for row in ASKED[4::-1]]
    ranked = job.rank("pair", where="query = 'a'", candidates=items, cautious=True)
    order = cautious_order(served[4::-1], "pair_click_{}_3d")
    assert [items[index] for index in order] == [row["item"] for row in ranked]

    second = exported(where="item != 'c'")
    assert not loads(second[second.index(b"*3\r\n$6\r\nEXPIRE") :])  # its first rows are lost
    assert loads(first)
    assert (fetch(client, ASKED), {client.ttl(name) for name in old}) == (served, {-1})
    assert loads(second)
    assert fetch(client, ASKED)[1]["item_impressions_3d"] == 0 < served[1]["item_impressions_3d"]
    expiring = {name for name in client.scan_iter() if 0 < client.ttl(name) <= 600}
    assert expiring == old
