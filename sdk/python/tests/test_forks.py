"""A child never uses what its parent holds."""

import asyncio
import contextlib
import ctypes
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import PROGRAMS, wait_until

import idraft
from idraft import _fork

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning"),
]


def fork_without_hooks():
    """Forks as uWSGI does. No other thread may be waiting for the GIL then."""
    wait_until(lambda: not any(each.name.startswith("idraft") for each in threading.enumerate()))
    return ctypes.PyDLL(None).fork()


@pytest.fixture(params=["os.fork", "libc"])
def fork(request):
    return os.fork if request.param == "os.fork" else fork_without_hooks


def in_child(fork, work):
    """Returns what work returns in a child process."""
    reader, writer = os.pipe()
    pid = fork()
    if pid == 0:
        try:
            signal.alarm(60)
            with open(writer, "wb") as pipe:
                pickle.dump(work(), pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result = pipe.read()
    os.waitpid(pid, 0)
    assert result, "the child failed or hung"
    return pickle.loads(result)


def with_open_block(sequence):
    for _ in range(4):
        sequence.next()
    assert sequence._runway._block.numbers
    return sequence


def connections(client):
    nodes = client._local.get().failover._nodes
    return [connection.sock for node in nodes for connection in node._idle]


@pytest.mark.parametrize(
    "take",
    [
        lambda sequence: [sequence.next()],
        lambda sequence: sequence.next_n(3),
        lambda sequence: [int(sequence.next_text())],
        lambda sequence: sequence.issue().numbers,
        lambda sequence: [sequence.next(shard_key=1)],
    ],
)
def test_children_and_grandchildren_get_their_own_ids(client, fork, take):
    payments = with_open_block(client.sequence("payments"))

    def child():
        return in_child(fork, lambda: take(payments)) + take(payments) + take(payments)

    def parent_of_two():
        return take(payments) + in_child(fork, lambda: take(payments)) + take(payments)

    numbers = in_child(fork, child) + in_child(fork, parent_of_two) + take(payments)
    assert len(set(numbers)) == len(numbers)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux wipes a page on fork")
def test_a_child_with_its_parents_pid_is_noticed(endpoints, fork, monkeypatch):
    monkeypatch.setattr(_fork, "getpid", lambda: 1)
    with idraft.Client(endpoints) as client:
        orders = with_open_block(client.sequence("orders"))
        assert in_child(fork, orders.next) != orders.next()


def test_the_pid_suffices_if_the_kernel_wipes_no_page(endpoints, fork, monkeypatch):
    monkeypatch.setattr(_fork, "_MADV_WIPEONFORK", -1)
    with idraft.Client(endpoints) as client:
        orders = with_open_block(client.sequence("orders"))
        assert in_child(fork, orders.next) != orders.next()


def test_a_child_neither_uses_nor_closes_its_parents_connection(client, fork):
    queue = client.sequence("queue")
    queue.next()
    [inherited] = connections(client)

    def child():
        queue.next()
        ports = [sock.getsockname() for sock in connections(client)]
        client.close()
        gc.collect()
        return len(ports) == 1 and inherited.getsockname() not in ports

    assert in_child(fork, child)
    queue.next()
    assert connections(client) == [inherited]


def test_a_child_needs_none_of_its_parents_locks(client, fork):
    orders = with_open_block(client.sequence("orders"))
    process, runway = orders._bind()
    owners = [process, process.scheduler.spawn.__self__, runway, runway.series]
    with contextlib.ExitStack() as held:
        for owner in owners:
            held.enter_context(owner._lock)
        assert len(in_child(fork, lambda: [orders.next() for _ in range(3000)])) == 3000


def test_threads_that_notice_the_fork_together_share_one_runway(client, fork):
    orders = with_open_block(client.sequence("orders"))
    start = threading.Barrier(8)

    def child():
        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(8) as pool:
            return sorted(pool.map(lambda _: (start.wait(), orders.next())[1], range(8)))

    numbers = in_child(fork, child)
    assert numbers == list(range(numbers[0], numbers[0] + 8))
    assert orders.next() < numbers[0]


def test_a_child_makes_up_other_keys_and_keeps_what_was_seen(cluster, fork):
    bills = cluster.sequence(runway=0)
    bills.next_n(7)

    def request():
        bills.next()
        return cluster.requests[-1]

    childs = in_child(fork, request)
    assert childs["seen"] == "7"
    assert childs["key"] != request()["key"]


def test_an_async_client_works_in_a_child(endpoints):
    async def take(orders):
        return [await orders.next() for _ in range(4)]

    client = idraft.AsyncClient(endpoints)
    orders = client.sequence("orders")
    numbers = asyncio.run(take(orders))
    numbers += in_child(os.fork, lambda: asyncio.run(take(orders)))
    numbers += asyncio.run(take(orders))
    asyncio.run(client.close())
    assert len(set(numbers)) == 12


def run(program, *arguments):
    subprocess.run([sys.executable, PROGRAMS / program, *arguments], check=True, timeout=120)


def test_a_child_exits_after_its_parent_used_an_async_client(endpoints):
    run("exit_after_fork.py", *endpoints)


@pytest.mark.parametrize(
    "survivor",
    [
        "a_refill_and_a_caller_that_waits_for_it",
        "a_gapless_call",
        "a_background_refill",
        "a_caller_that_is_starting_a_refill",
        "a_tls_handshake",
    ],
)
def test_a_greenlet_that_survives_a_fork_leaves_everything_to_the_parent(survivor):
    run("gevent_fork.py", survivor)
