"""Starts real idraft processes."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

SEQUENCES = Path(__file__).with_name("idraft.yaml")
PROGRAMS = Path(__file__).with_name("programs")


def missing(what):
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    stop(f"this test needs {what}")


def program():
    path = os.environ.get("IDRAFT_BIN") or shutil.which("idraft")
    return path or missing("idraft: put it on the PATH, or name it in IDRAFT_BIN")


@contextlib.contextmanager
def running(*arguments):
    with subprocess.Popen([program(), *arguments], stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def dev_cluster(sequences):
    with running("dev", "--ephemeral", "--port", "0", "--apply", sequences, "-o", "json") as dev:
        yield json.loads(dev.stdout.readline())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
