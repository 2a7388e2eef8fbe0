import contextlib
import json
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

WORKERS = 4


def manage(*arguments):
    subprocess.run([sys.executable, "manage.py", *arguments], check=True)


@contextlib.contextmanager
def gunicorn(log):
    """Yields the shop's URL. The log gets the pid of the worker that served each request."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/orders"
        command = [sys.executable, "-m", "gunicorn", "--preload", "-w", str(WORKERS), "shop.wsgi"]
        command += ["--bind", f"fd://{listener.fileno()}", "--no-control-socket"]
        command += ["--access-logfile", log, "--access-logformat", "%(p)s"]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
    try:
        yield url
    finally:
        server.terminate()
        server.wait()


def place(url, items):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, urlencode({"item": items}, doseq=True).encode(), timeout=60) as answer:
        orders = zip(json.load(answer)["orders"], items, strict=True)
        return [(int(order["id"]), order["receipt"], item) for order, item in orders]


def test_forked_workers_store_distinct_ids(cluster, database, tmp_path):
    manage("migrate")
    log, placed = tmp_path / "workers", []
    log.touch()
    deadline = time.monotonic() + 120
    with gunicorn(log) as url, ThreadPoolExecutor(2 * WORKERS) as customers:
        while len(set(log.read_text().split())) < WORKERS:
            assert time.monotonic() < deadline, "not every worker has served a request"
            baskets = [["tea"], ["tea", "cake"] * 50] * 20
            for orders in customers.map(place, [url] * len(baskets), baskets):
                placed += orders

    stored = database.execute("SELECT id, receipt, item FROM shop_order ORDER BY id").fetchall()
    assert stored == sorted(placed)
    assert all(receipt.startswith("R-") for _, receipt, _ in stored)
    # The master took ID 1, and holds a range of 1,000 more, which no worker has used.
    assert stored[0][0] > 1000


def test_checks_and_migrations_need_no_cluster(database, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("IDRAFT_URLS", f"http://127.0.0.1:{unused.getsockname()[1]}")
        manage("check", "--fail-level", "WARNING")
        manage("makemigrations", "--check")
        manage("migrate")
