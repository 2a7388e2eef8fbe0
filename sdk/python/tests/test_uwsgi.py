"""uWSGI forks without Python's hooks, and a worker can hang if the master had a second thread."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from servers import PROGRAMS, missing, wait_until

import idraft


@pytest.mark.parametrize("options", [["--master"], ["--master", "--lazy-apps"], []], ids=str)
def test_only_workers_start_threads(endpoints, tmp_path, options):
    uwsgi = shutil.which("uwsgi_python3") or missing("Debian's uwsgi-plugin-python3")
    # uWSGI has its own Python, which the other installed packages may not suit.
    (tmp_path / "idraft").symlink_to(Path(idraft.__file__).parent)
    command = [uwsgi, "--socket", "127.0.0.1:0", "--wsgi-file", PROGRAMS / "uwsgi_app.py"]
    command += ["--processes", "2", "--enable-threads", "--need-app", *options]
    environment = {**os.environ, "ENDPOINTS": " ".join(endpoints)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as server:
        try:
            wait_until(lambda: len(list(tmp_path.glob("*.json"))) == 2)
        finally:
            os.killpg(server.pid, signal.SIGKILL)

    reports = {int(path.stem): json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    for worker, report in reports.items():
        threads = {tuple(thread) for thread in report["threads"]}
        assert threads == {(worker, "idraft-refill"), (worker, "idraft-call")}
    numbers = [*{*reports[1]["loading"], *reports[2]["loading"]}]
    numbers += reports[1]["working"] + reports[2]["working"]
    assert len(set(numbers)) == len(numbers)
