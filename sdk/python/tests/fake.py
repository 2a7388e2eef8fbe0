"""A cluster and a clock in memory, behind the real client."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import idraft
from idraft._errors import AttemptError
from idraft._process import ProcessLocal, Settings


class Clock:
    """Virtual time. Background tasks run only when the test says so."""

    def __init__(self):
        self.time = 0.0
        self.sleeps = []
        self.tasks = []

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.time += seconds

    def spawn(self, task):
        self.tasks.append(task)
        return True

    def run_tasks(self):
        while self.tasks:
            self.tasks.pop(0)()


class Node:
    def __init__(self, cluster, url):
        self.cluster = cluster
        self.url = url
        self.fault = None
        # It answers nothing before this time, and then takes `delay` over a draw.
        self.resumes = 0
        self.delay = 0
        self.ping_delay = 0
        self.ping_status = 404
        self.pings = 0

    def get(self, target, deadline, wait):
        self.pings += 1
        answered = max(self.resumes, self.cluster.clock.time + self.ping_delay)
        self._answer_at(answered, deadline, wait)
        return self.ping_status, b"{}"

    def post(self, target, deadline, wait):
        cluster = self.cluster
        query = dict(parse_qsl(urlsplit(target).query))
        cluster.requests.append(query)
        cluster.attempts.append((self.url, round(deadline - cluster.clock.time, 3)))
        answer = cluster.script.pop(0) if cluster.script else self.fault or grant
        status, body = answer(cluster, query, deadline)
        self._answer_at(max(self.resumes, cluster.clock.time + self.delay), deadline, wait)
        return status, body if isinstance(body, bytes) else json.dumps(body).encode()

    def _answer_at(self, time, deadline, wait):
        clock = self.cluster.clock

        def ready(seconds):
            if clock.time >= deadline:
                raise AttemptError("no reply in time")
            clock.time = max(clock.time, min(time, clock.time + seconds, deadline))
            return clock.time >= time

        if clock.time < time:
            wait(ready)

    def close(self):
        pass


class Cluster:
    """One counter. A request gets the next answer of `script`, or else its node's `fault`."""

    def __init__(self):
        self.clock = Clock()
        self.nodes = [Node(self, url) for url in "abc"]
        self.requests = []
        self.attempts = []
        self.script = []
        self.mode = "unique"
        self.issued = 0
        self.runway = {"least": 100, "most": 10**9}
        self.longest_ahead = 10**9
        self.extra = {}

    def client(self, kind=idraft.Client, timeout=10, runway=60):
        client = kind.__new__(kind)
        settings = Settings(lambda guard: self.nodes, lambda: self.clock, timeout, runway)
        client._local = ProcessLocal(settings)
        return client

    def sequence(self, **settings):
        return self.client(**settings).sequence("orders")

    def fail(self, fault):
        for node in self.nodes:
            node.fault = fault


def grant(cluster, query, deadline):
    count, reply = int(query.get("count", 0)), {"mode": cluster.mode}
    if "refill" in query:
        if cluster.mode != "unique":
            return 200, reply
        count += min(int(query.get("ahead", cluster.runway["least"])), cluster.longest_ahead)
    first, last = cluster.issued + 1, cluster.issued + count
    cluster.issued = last
    if "refill" in query:
        reply["range"] = {"first": str(first), "last": str(last), "count": count, "increment": 1}
        reply["runway"] = cluster.runway
    else:
        reply["ids"] = [str(number) for number in range(first, last + 1)]
    return 200, {**reply, "seen": str(last), **cluster.extra}


def dead(cluster, query, deadline):
    raise AttemptError("connection refused")


def paused(cluster, query, deadline):
    cluster.clock.time = deadline
    raise AttemptError("no reply in time")


def answer(status, body):
    return lambda *_: (status, body)


def refuse(reason, status=409):
    return answer(status, {"reason": reason, "error": f"it is {reason}"})


def on_another_thread(call):
    with ThreadPoolExecutor() as pool:
        return pool.submit(call).result()
