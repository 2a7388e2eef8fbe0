"""Threads and asyncio."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fake import grant, paused
from servers import wait_until

import idraft


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_switches")
@pytest.mark.parametrize(("name", "rounds"), [("orders", 200), ("events", 50), ("queue", 1)])
def test_threads_get_distinct_rising_ids(client, name, rounds):
    def work(_):
        sequence, numbers = client.sequence(name), []
        for _ in range(rounds):
            numbers += [sequence.next() for _ in range(40)]
            numbers += [*sequence.next_n(7), int(sequence.next_text())]
        assert numbers == sorted(numbers)
        return numbers

    with ThreadPoolExecutor(8) as pool:
        numbers = [number for each in pool.map(work, range(8)) for number in each]
    assert len(set(numbers)) == 8 * rounds * 48


def test_no_thread_outlives_its_refill(client):
    before = set(threading.enumerate())
    orders = client.sequence("orders")
    for _ in range(20_000):
        orders.next()
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_tasks_get_distinct_ids(endpoints):
    async def work(client):
        orders = client.sequence("orders")
        numbers = [await orders.next() for _ in range(50)] + await orders.next_n(30)
        numbers += [int(await orders.next_text()), *(await orders.issue(2)).numbers]
        return numbers, await client.sequence("queue").next()

    async def main():
        async with idraft.AsyncClient(endpoints, timeout=60) as client:
            with pytest.raises(idraft.NotFoundError):
                await client.sequence("missing").next()
            return await asyncio.gather(*(work(client) for _ in range(100)))

    results = asyncio.run(main())
    assert len({number for numbers, _ in results for number in numbers}) == 100 * 83
    assert len({ordered for _, ordered in results}) == 100


def test_the_loop_runs_and_takes_held_ids_while_a_call_waits(cluster):
    sent, finish = threading.Event(), threading.Event()

    def hang(*request):
        sent.set()
        assert finish.wait(60)
        return grant(*request)

    async def main():
        orders = cluster.sequence(kind=idraft.AsyncClient)
        await orders.next()
        cluster.script = [hang]
        waiting = asyncio.create_task(orders.next_n(1000))
        await asyncio.to_thread(sent.wait, 60)
        assert [await orders.next(), await orders.next_text()] == [2, "3"]
        waiting.cancel()
        finish.set()
        assert 3 < await orders.next() <= cluster.issued

    asyncio.run(main())


def test_the_deadline_of_a_queued_call_runs_from_the_call(cluster, monkeypatch):
    monkeypatch.setattr(idraft._threads, "_MAX_THREADS", 1)
    queued = threading.Event()
    cluster.fail(lambda *request: queued.wait(60) and paused(*request))

    async def main():
        orders = cluster.sequence(kind=idraft.AsyncClient, timeout=5, runway=0)
        calls = asyncio.gather(*(orders.next() for _ in range(3)), return_exceptions=True)
        await asyncio.sleep(0)
        queued.set()
        return await calls

    assert [type(error) for error in asyncio.run(main())] == [idraft.UnavailableError] * 3
    assert cluster.clock.time == 5
