"""Signal handlers, at each point of a call where the interpreter can run one."""

import contextlib
import itertools
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import fake
import pytest

import idraft

PACKAGE = str(Path(idraft.__file__).parent)


def interrupt():
    raise KeyboardInterrupt


def interrupted(point, work, handler=interrupt):
    """Interrupts work as a function begins or a call of C returns. False if it ended first."""
    points = itertools.count()

    def profile(frame, event, argument):
        ours = frame.f_code.co_filename.startswith(PACKAGE)
        if ours and event in ("call", "c_return") and next(points) == point:
            handler()

    try:
        sys.setprofile(profile)
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(points) > point


def finish(work, *arguments):
    """Runs work on a thread of its own, so that a deadlock fails the test, not hangs it."""
    future = Future()

    def run():
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(30)


# An interrupt is ignored if it strikes while a generator is being finalized.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_repeats_no_id_and_leaves_no_lock_held():
    for point in itertools.count():
        cluster = fake.Cluster()
        orders, numbers = cluster.sequence(), []

        def work(orders=orders, numbers=numbers):
            for _ in range(5):
                numbers.append(orders.next())
            numbers.extend(orders.next_n(50))
            numbers.extend(orders.next_n(200))

        if not interrupted(point, work):
            break
        before = len(numbers)
        finish(cluster.clock.run_tasks)
        finish(work)
        assert len(numbers) == before + 255
        assert numbers == sorted(set(numbers)), point
    assert point > 100


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_leaves_no_reply_for_a_later_call(client):
    queue = client.sequence("queue")
    queue.next()
    for point in itertools.count():
        if not interrupted(point, lambda: queue.next_n(2)):
            break
        assert len(queue.next_n(3)) == 3  # the interrupted call's reply would be malformed here
    assert point > 20


def take_some(client):
    orders = client.sequence("orders")
    return [orders.next() for _ in range(5)] + orders.next_n(200)


def closes_at(point, client):
    orders = client.sequence("orders")

    def work():
        with contextlib.suppress(RuntimeError):
            take_some(client)

    if not interrupted(point, work, client.close):
        return False
    with pytest.raises(RuntimeError, match="closed"):
        orders.next()
    return True


def test_a_handler_may_close_the_client():
    point = 0
    while finish(closes_at, point, fake.Cluster().client()):
        point += 1
    assert point > 100


def test_a_handler_that_closes_the_client_leaves_no_connection(endpoints):
    for point in itertools.count():
        client = idraft.Client(endpoints, timeout=60, runway=0)
        queue, nodes = client.sequence("queue"), client._local.get().failover._nodes

        def work(queue=queue):
            with contextlib.suppress(RuntimeError):
                queue.next()

        if not finish(interrupted, point, work, client.close):
            break
        assert not any(node._idle for node in nodes), point
    client.close()
    assert point > 20


def test_a_handlers_call_gets_its_own_ids_or_a_clear_error():
    refusals = set()
    for point in itertools.count():
        client, numbers = fake.Cluster().client(), []

        def work(client=client, numbers=numbers):
            numbers.extend(take_some(client))

        def handler(work=work):
            try:
                work()
            except RuntimeError as error:
                refusals.add(str(error))

        if not finish(interrupted, point, work, handler):
            break
        finish(work)
        assert len(set(numbers)) == len(numbers), point
    [refusal] = refusals
    assert "signal handler" in refusal
