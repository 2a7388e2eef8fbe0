import copy
import datetime
import pickle
import ssl
import subprocess
import sys

import pytest

import idraft

URLS = ["http://127.0.0.1:1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"endpoints": []}, "empty"),
        ({"endpoints": URLS[0]}, "a list"),
        ({"endpoints": None}, "a list"),
        ({"endpoints": [7402]}, "must be a URL"),
        ({"endpoints": ["127.0.0.1:7402"]}, "HTTP address"),
        ({"endpoints": ["grpc://127.0.0.1:7400"]}, "HTTP address"),
        ({"endpoints": ["http://"]}, "HTTP address"),
        ({"endpoints": ["http://a b"]}, "HTTP address"),
        ({"endpoints": ["http://127.0.0.1:port"]}, "no URL"),
        ({"endpoints": ["http://a..b"]}, "no URL"),
        ({"endpoints": ["http://127.0.0.1/v1"]}, "after the port"),
        ({"endpoints": ["http://me:s3cret@127.0.0.1"]}, "as the token"),
        ({"ssl_context": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}, "https"),
        ({"ssl_context": "ca.pem"}, "SSLContext"),
        ({"token": "\n"}, "empty"),
        ({"token": b"s3cret"}, "must be a str"),
        ({"token": "s3cret\r\nX-Other: 1"}, "line break"),
        ({"token": "s3cret".encode("utf-16").decode("latin-1")}, "ASCII"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": None}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"runway": -1}, "runway"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(idraft.InvalidError, match=message) as caught:
        idraft.Client(**{"endpoints": URLS, **arguments})
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.sequence(""), "name"),
        (lambda client: client.sequence("\udc80"), "Unicode"),
        (lambda client: client.sequence("a", scope=""), "scope"),
        (lambda client: client.sequence("a", scope=7), "scope"),
        (lambda client: client.sequence("a", date="2027-03-01"), "date"),
        (lambda client: client.sequence("a", date=datetime.datetime(2027, 3, 1)), "date"),
        (lambda client: client.sequence("a").next_n(0), "count"),
        (lambda client: client.sequence("a").next_n(100_001), "count"),
        (lambda client: client.sequence("a").issue(True), "count"),
        (lambda client: client.sequence("a").next(key=""), "key"),
        (lambda client: client.sequence("a").next(note="x" * 10**6), "note is too long"),
        (lambda client: client.sequence("a").next(shard_key=-1), "shard_key"),
        (lambda client: client.sequence("a").next_text(shard_key=2**63), "shard_key"),
    ],
)
def test_a_bad_call_is_named_and_sends_nothing(cluster, call, message):
    with pytest.raises(idraft.InvalidError, match=message):
        call(cluster.client())
    assert not cluster.requests


@pytest.mark.parametrize("kind", [idraft.Client, idraft.AsyncClient])
def test_a_client_or_handle_cannot_be_duplicated(kind):
    client = kind(URLS, token="s3cret")
    for holder in client, client.sequence("orders"):
        assert copy.copy(holder) is holder
        assert copy.deepcopy({"field": holder})["field"] is holder
        assert "s3cret" not in repr(holder)
        with pytest.raises(TypeError, match="cannot pickle"):
            pickle.dumps(holder)


def test_the_package_imports_no_framework_and_hides_no_generated_stubs(tmp_path):
    (tmp_path / "idraft/v1").mkdir(parents=True)
    (tmp_path / "idraft/v1/id_pb2.py").touch()
    code = (
        "import sys, idraft.v1.id_pb2; from idraft import Client;"
        "assert not {'django', 'sqlalchemy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
