"""Takes IDs as uWSGI loads it, and again in each worker, which then writes a report."""

import asyncio
import json
import os
import threading
from pathlib import Path

import uwsgi

import idraft

started = []
start = threading.Thread.start


def recording_start(thread):
    started.append([uwsgi.worker_id(), thread.name])
    start(thread)


threading.Thread.start = recording_start
endpoints = os.environ["ENDPOINTS"].split()


def new_handles():
    kinds = idraft.Client, idraft.AsyncClient
    return [kind(endpoints, timeout=60).sequence("orders") for kind in kinds]


def take(orders, async_orders):
    return [orders.next() for _ in range(3000)] + [asyncio.run(async_orders.next())]


def report():
    # With no master, worker 1 keeps the runways that it loaded with, and may need no refill.
    working = take(*handles) + take(*new_handles())
    path = Path(str(uwsgi.worker_id()))
    path.write_text(json.dumps({"loading": loading, "working": working, "threads": started}))
    path.rename(path.with_suffix(".json"))


def application(environ, start_response):
    raise NotImplementedError("uWSGI needs an application, but the test sends no request")


handles = new_handles()
loading = take(*handles)
if uwsgi.worker_id():
    report()
else:
    uwsgi.post_fork_hook = report
