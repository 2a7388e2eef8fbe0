"""A cluster and a database for the tests of the Python examples."""

import json
import os
import shutil
import subprocess
import uuid

import psycopg
import pytest


def unavailable(message):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)


@pytest.fixture
def example(request, monkeypatch):
    """Runs the test in its example's folder."""
    monkeypatch.chdir(request.path.parent)


@pytest.fixture
def cluster(example, monkeypatch):
    """A new cluster with the example's sequences, whose addresses are in IDRAFT_URLS."""
    program = os.environ.get("IDRAFT_BIN") or shutil.which("idraft")
    if not program:
        unavailable("this test needs idraft: put it on the PATH, or name it in IDRAFT_BIN")
    command = [program, "dev", "--ephemeral", "--port", "0", "--apply", "idraft.yaml", "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dev:
        try:
            monkeypatch.setenv("IDRAFT_URLS", ",".join(json.loads(dev.stdout.readline())["http"]))
            yield
        finally:
            dev.terminate()


@pytest.fixture
def database(example, monkeypatch):
    """A connection to a new database, whose name is in PGDATABASE."""
    if "PGHOST" not in os.environ:
        unavailable("this test needs PostgreSQL: set PGHOST, or run it under pg_virtualenv")
    name = f"example_{uuid.uuid4().hex}"
    with psycopg.connect(autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("PGDATABASE", name)
        with psycopg.connect(autocommit=True) as connection:
            yield connection
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")
