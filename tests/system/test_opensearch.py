"""The exports, sent to a real OpenSearch. That of conda-forge lacks the relevance plugin."""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import coec_spark as coec
from tests.helpers import at, frame, learning
from tests.system.conftest import finished, free_port

pytestmark = [pytest.mark.system, pytest.mark.platform]
QUERIES = ["3.5 mm", "3%2E5 mm", " ", 'a "b"\n', *(f"query {n}" for n in range(96))]
ROWS = [
    {"ts": at(), "query": query, "item": f"i{item}", "position": 1, "click": int(item == best)}
    for best, query in enumerate(QUERIES)
    for item in [*range(120), best, best]
]
# As in the plugin's own index of judgments.
NESTED = {"judgmentRatings": {"type": "nested", "properties": {"ratings": {"type": "nested"}}}}


@pytest.fixture(scope="module")
def installed():
    with TemporaryDirectory() as folder:  # pytest's own is closed to other users
        channel = ("--override-channels", "-c", "conda-forge")
        create = ("create", "-y", "-q", "--always-copy", "-p", f"{folder}/env", *channel)
        finished("micromamba", *create, "opensearch=3.5.0", cwd=folder)
        finished("chmod", "-R", "a+rwX", folder, cwd=folder)
        yield Path(folder, "env")


@pytest.fixture
def send(installed, serve):
    port = free_port()
    settings = [f"http.port={port}", f"transport.port={free_port()}", "network.host=127.0.0.1"]
    settings += [
        "discovery.type=single-node",
        "cluster.routing.allocation.disk.threshold_enabled=false",
    ]
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] * (os.geteuid() == 0)
    java = ("env", "-C", installed, f"OPENSEARCH_JAVA_HOME={installed}/lib/jvm")
    program = installed / "libexec/opensearch/bin/opensearch"
    serve(port, *user, *java, program, *(f"-E{setting}" for setting in settings))

    def send(method, path, body=None):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = Request(f"http://127.0.0.1:{port}/{path}", data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)

    send("GET", "_cluster/health?wait_for_status=yellow")
    return send


@pytest.mark.skipif(sys.platform != "linux", reason="conda-forge's build")
def test_the_server_takes_the_exports_and_ranks_by_them(spark, send, tmp_path):
    job = coec.Job(learning(output={"path": tmp_path / "out"}), spark)
    job.run(logs=frame(spark, ROWS))
    fields = {f"click_{stat}_3d": {"type": "rank_feature"} for stat in ("score", "coec")}
    fields["pair_click_score_3d"] = {"type": "rank_features"}
    send("PUT", "shop", {"mappings": {"properties": fields}})
    for item in range(120):
        send("PUT", f"shop/_doc/i{item}", {"title": "kept"})

    def load(**options):
        for path in job.export("opensearch-bulk", tmp_path / "bulk", index="shop", **options):
            assert not send("POST", "_bulk?refresh=true", path.read_bytes())["errors"]

    def best(field):
        query = {"query": {"rank_feature": {"field": field}}, "size": 1}
        return [hit["_id"] for hit in send("POST", "shop/_search", query)["hits"]["hits"]]

    load(key="item", by=["score", "coec"])
    load(key="pair")
    assert best("click_coec_3d")[0] in {f"i{n}" for n in range(100)}
    for name, item in {"3%2E5 mm": "i0", "3%252E5 mm": "i1", "query 7": "i11"}.items():
        assert best(f"pair_click_score_3d.{name}") == [item]
    load(key="pair", where="query != 'query 7'")
    assert best("pair_click_score_3d.query 7") == []
    assert send("GET", "shop/_doc/i0")["_source"].keys() == {"title", *fields}

    send("PUT", "judgments", {"mappings": {"properties": NESTED}})
    written = job.export("opensearch-judgments", tmp_path / "judgments.json")
    lists = [json.loads(path.read_text()) for path in written]
    assert [send("POST", "judgments/_doc", each)["result"] for each in lists] == ["created"] * 2
    with pytest.raises(HTTPError, match="400"):
        whole = [query for each in lists for query in each["judgmentRatings"]]
        send("POST", "judgments/_doc", {"judgmentRatings": whole})
