"""The connections to a node, against servers that misbehave."""

import contextlib
import itertools
import json
import queue
import socketserver
import threading
import time

import pytest

import idraft


def response(body, status="200 OK", headers=""):
    return f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n{headers}\r\n{body}".encode()


def reply(number, headers=""):
    return response(json.dumps({"mode": "unique", "ids": [str(number)]}), headers=headers)


def read_request(peer):
    """Returns False if the client has closed the connection."""
    return any(line == b"\r\n" for line in peer.rfile)


def counting_from(first):
    def serve(peer):
        for number in itertools.count(first):
            if not read_request(peer):
                return
            peer.wfile.write(reply(number))

    return serve


def sending(data):
    return lambda peer: read_request(peer) and peer.wfile.write(data)


@pytest.fixture(autouse=True)
def no_pings(monkeypatch):
    """On a busy machine, a ping would take the connection that is meant for a draw."""
    monkeypatch.setattr(idraft._timeouts, "MIN_PATIENCE", 600)


@pytest.fixture
def node():
    """Starts a server that gives each of its connections to the next function."""
    with contextlib.ExitStack() as stack:

        def start(*connections):
            waiting = list(connections)

            class Handler(socketserver.StreamRequestHandler):
                def handle(self):
                    with contextlib.suppress(ConnectionError):
                        waiting.pop(0)(self)

            server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_address[1]}"

        yield start


@contextlib.contextmanager
def unbuffered(*endpoints):
    with idraft.Client(endpoints, runway=0, timeout=60) as client:
        yield client.sequence("orders")


def test_calls_share_a_connection_and_ignore_proxy_settings(node, monkeypatch):
    monkeypatch.setenv("http_proxy", node(counting_from(100)))
    with unbuffered(node(counting_from(1))) as orders:
        assert [orders.next() for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("farewell", [b"", reply(77)])
def test_a_connection_closed_while_idle_costs_no_failover(node, farewell):
    steps = queue.Queue()
    idle = threading.Event()

    def close_when_idle(peer):
        sending(reply(1))(peer)
        idle.wait()
        peer.wfile.write(farewell)
        peer.server.shutdown_request(peer.request)
        steps.put("closed")

    with unbuffered(node(close_when_idle, counting_from(2)), node(counting_from(100))) as orders:
        assert orders.next() == 1
        idle.set()
        steps.get(timeout=60)
        assert orders.next() == 2


def test_a_connection_closed_as_the_request_arrives_costs_no_failover(node):
    def close_at_second_request(peer):
        sending(reply(1))(peer)
        read_request(peer)

    first = node(close_at_second_request, counting_from(2))
    with unbuffered(first, node(counting_from(100))) as orders:
        assert [orders.next(), orders.next()] == [1, 2]


def test_a_reply_may_end_its_connection(node):
    last = sending(reply(1, headers="Connection: close\r\n"))
    with unbuffered(node(last, counting_from(2))) as orders:
        assert [orders.next(), orders.next()] == [1, 2]


@pytest.mark.parametrize("data", [b"", reply(1)[:-3], b"-ERR unknown command\r\n"])
def test_a_broken_answer_sends_the_call_to_the_next_node(node, data):
    with unbuffered(node(sending(data)), node(counting_from(100))) as orders:
        assert orders.next() == 100


def test_a_redirect_is_not_followed(node):
    redirect = response("", "307 Temporary Redirect", f"Location: {node(counting_from(1))}\r\n")
    with unbuffered(node(sending(redirect)), node(counting_from(100))) as orders:
        assert orders.next() == 100


def test_a_reply_that_trickles_is_abandoned_with_its_connection(node):
    def trickle(peer):
        sending(b"HTTP/1.1 200 OK\r\nX-Padding: ")(peer)
        while True:
            peer.wfile.write(b"x")
            time.sleep(0.05)

    with unbuffered(node(trickle, counting_from(100))) as orders:
        assert orders.next() == 100


def test_a_node_that_goes_silent_is_left_without_a_timeout(node, monkeypatch):
    def silent(peer):
        peer.rfile.read()

    def one_reply(peer):
        sending(reply(1))(peer)
        silent(peer)

    monkeypatch.setattr(idraft._timeouts, "FIRST_ATTEMPT_TIMEOUT", 600)
    monkeypatch.setattr(idraft._timeouts, "MIN_PATIENCE", 0.05)
    # A busy machine causes more pings, so each node takes many connections.
    serving = [sending(reply(100, headers="Connection: close\r\n"))] * 100
    with unbuffered(node(one_reply, *[silent] * 100), node(*serving)) as orders:
        assert [orders.next(), orders.next()] == [1, 100]
