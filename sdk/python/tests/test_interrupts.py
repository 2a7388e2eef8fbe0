"""KeyboardInterrupt, at each point of a call where the interpreter can deliver a signal."""

import itertools
import sys
import threading
from pathlib import Path

import fake
import pytest

import idraft

PACKAGE = str(Path(idraft.__file__).parent)


def interrupted(point, work):
    """Interrupts work as a function begins or a call of C returns. False if it ended first."""
    points = itertools.count()

    def profile(frame, event, argument):
        ours = frame.f_code.co_filename.startswith(PACKAGE)
        if ours and event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(points) > point


def finishes(work):
    """Runs work on a thread of its own, so that a lock left held fails the test, not hangs it."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(60)
    return not thread.is_alive()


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
        assert finishes(cluster.clock.run_tasks), point
        assert finishes(work), point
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
