"""Forks while greenlets are within calls, which then go on in both processes.

The program plays the node itself. The child runs first, while the parent is blocked, so the child
would get any reply that it tried to read.
"""

# ruff: noqa: E402
from gevent import monkey

monkey.patch_all()

import gc
import json
import os
import socket
import sys
import traceback

import gevent

import idraft

idraft._timeouts.FIRST_ATTEMPT_TIMEOUT = 600
listener = socket.create_server(("127.0.0.1", 0))


def new_sequence(scheme="http", runway=60):
    url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
    return idraft.Client([url], timeout=600, runway=runway).sequence("orders")


def next_request():
    peer, _ = listener.accept()
    assert peer.recv(65536)
    return peer


def reply(peer, numbers, mode="unique", least=0):
    message = {"mode": mode, "ids": list(numbers), "runway": {"least": least, "most": least}}
    body = json.dumps(message)
    peer.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())


def start(call):
    def outcome():
        try:
            return call()
        except idraft.UnavailableError as error:
            return str(error)

    return gevent.spawn(outcome)


def until(condition):
    while not condition():
        gevent.sleep(0.001)


def fork(peer, child):
    """Runs child in a new process, which must leave its copy of the connection open and unused."""
    [inherited] = [
        each.fileno()
        for each in gc.get_objects()
        if isinstance(each, socket.socket)
        and each.fileno() >= 0
        and each.getsockname() == peer.getpeername()
    ]
    inode = os.fstat(inherited).st_ino
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            with gevent.Timeout(30):
                child()
            gc.collect()
            gevent.sleep(0.01)  # gevent puts off closing until its loop runs
            assert os.fstat(inherited).st_ino == inode
            os.write(writer, b"ok")
        except BaseException:
            traceback.print_exc()
            os.write(writer, b"no")
        finally:
            os._exit(0)
    assert os.read(reader, 2) == b"ok", "the child failed"
    assert not monkey.get_original("select", "select")([peer], [], [], 0)[0], "the child wrote"


def failing(*calls):
    def child():
        for call in calls:
            assert "forked" in str(call.get()), call.get()

    return child


def a_refill_and_a_caller_that_waits_for_it():
    orders = new_sequence()
    calls = [start(orders.next), start(orders.next)]
    peer = next_request()
    reply(peer, [1, 2])
    fork(peer, failing(*calls))
    assert [call.get() for call in calls] == [1, 2]


def a_gapless_call():
    call = start(new_sequence(runway=0).next)
    peer = next_request()
    reply(peer, [1], mode="gapless")
    fork(peer, failing(call))
    assert call.get() == 1
    assert peer.recv(1) == b"", "the parent kept a connection that was in use at the fork"


def with_low_runway():
    orders = new_sequence()
    call = start(orders.next)
    peer = next_request()
    reply(peer, range(1, 6), least=100)
    assert call.get() == 1
    return orders, peer


def a_background_refill():
    orders, peer = with_low_runway()
    assert orders.next() == 2
    assert peer.recv(65536)
    reply(peer, range(6, 206), least=100)
    fork(peer, lambda: until(lambda: not orders._runway._turn.locked()))
    assert orders.next_n(20) == list(range(3, 23))


def a_caller_that_is_starting_a_refill():
    orders, peer = with_low_runway()
    call = start(orders.next)
    # This runs as soon as the caller, with its ID in hand, waits for the thread to start.
    gevent.spawn(fork, peer, failing(call)).get()
    assert call.get() == 2


def a_tls_handshake():
    call = start(new_sequence("https").next)
    peer = next_request()
    peer.sendall(b"this is no TLS")
    fork(peer, failing(call))
    next_request()  # the parent has read the answer, and tries again


with gevent.Timeout(60):
    globals()[sys.argv[1]]()
