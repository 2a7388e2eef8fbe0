"""The runway, in virtual time."""

import datetime
import gc
import threading

import pytest
from fake import answer, dead, grant, on_another_thread, refuse

import idraft
from idraft import _process


def use(cluster, sequence, rate, seconds):
    """Takes IDs at a steady rate, while background refills run."""
    numbers = []
    for _ in range(int(rate * seconds)):
        cluster.clock.time += 1 / rate
        numbers.append(sequence.next())
        cluster.clock.run_tasks()
    return numbers


def foreground_refills(cluster):
    return [query for query in cluster.requests if "count" in query]


def test_the_first_call_makes_one_refill_and_starts_no_other(cluster):
    assert cluster.sequence().next_n(5000) == list(range(1, 5001))
    assert cluster.requests == [{"count": "5000", "refill": "true", "numeric": "true"}]
    assert not cluster.clock.tasks


def test_ids_rise_without_gaps_however_they_are_taken(cluster):
    orders, numbers = cluster.sequence(), []
    for i in range(300):
        numbers += [orders.next() for _ in range(i % 40)]
        numbers += [int(orders.next_text()), *orders.next_n(i + 1), *orders.issue(2).numbers]
        if i % 50 == 0:
            cluster.clock.run_tasks()
    assert numbers == list(range(1, len(numbers) + 1))


def test_the_runway_follows_demand_and_outlasts_an_outage(cluster):
    orders = cluster.sequence()
    use(cluster, orders, rate=200, seconds=30)
    assert len(foreground_refills(cluster)) == 1
    assert len(cluster.requests) < 50

    cluster.fail(dead)
    held = 0
    with pytest.raises(idraft.UnavailableError):  # noqa: PT012
        while orders.next():
            held += 1
    assert 200 * 50 <= held <= 200 * 76


def test_a_burst_is_not_taken_for_a_steady_rate(cluster):
    orders = cluster.sequence()
    for _ in range(1000):
        orders.next()
        cluster.clock.run_tasks()
    assert cluster.issued <= 1000 + 16 * 1250


def test_the_runway_shrinks_when_demand_ends(cluster):
    orders = cluster.sequence()
    use(cluster, orders, rate=100, seconds=10)
    refills = len(cluster.requests)
    last = use(cluster, orders, rate=0.1, seconds=40_000)[-1]
    assert len(cluster.requests) <= refills + 1
    assert cluster.issued - last < 4000


def test_the_runway_keeps_to_the_clusters_limit(cluster):
    cluster.runway["most"] = 400
    last = use(cluster, cluster.sequence(), rate=1000, seconds=5)[-1]
    assert 0 < cluster.issued - last <= 500


def test_shortened_refills_go_on_up_to_a_bound(cluster):
    orders = cluster.sequence()
    orders.next_n(10_000)
    cluster.longest_ahead = 3
    orders.next_text()
    cluster.clock.run_tasks()
    assert len(cluster.requests) == 256
    assert orders.next_n(800) == list(range(10_002, 10_802))


def test_background_refills_pause_after_a_refusal(cluster):
    orders = cluster.sequence()
    orders.next()
    cluster.fail(refuse("limit"))
    for _ in range(50):
        orders.next_text()
        cluster.clock.run_tasks()
    assert len(cluster.requests) == 2

    cluster.clock.time += 1
    orders.next_text()
    cluster.clock.run_tasks()
    assert len(cluster.requests) == 3


def test_a_refused_call_leaves_the_held_ids_for_others(cluster):
    orders = cluster.sequence()
    orders.next()
    cluster.fail(refuse("exhausted"))
    with pytest.raises(idraft.ExhaustedError):
        orders.next_n(101)
    assert cluster.requests[-1]["count"] == "1"
    assert orders.next_n(100) == list(range(2, 102))


def test_a_large_call_is_served_although_others_keep_taking(cluster):
    orders = cluster.sequence()
    orders.next()
    cluster.longest_ahead = 0

    def grant_while_another_takes(*request):
        on_another_thread(orders.next)
        return grant(*request)

    cluster.fail(grant_while_another_takes)
    assert len(orders.next_n(500)) == 500
    assert [query["count"] for query in cluster.requests[1:]] == ["400", "1", "500"]


def test_a_caller_waits_for_the_refill_under_way_only_until_its_deadline(cluster):
    orders = cluster.sequence(timeout=5)
    sent, finish = threading.Event(), threading.Event()

    def hang(*request):
        sent.set()
        finish.wait()
        return grant(*request)

    cluster.script = [hang]
    first = threading.Thread(target=orders.next, daemon=True)
    first.start()
    sent.wait()
    cluster.clock.now = iter(range(1000)).__next__
    with pytest.raises(idraft.UnavailableError):
        orders.next()
    finish.set()
    first.join()
    assert orders.next() == 2
    assert len(cluster.requests) == 1


def test_expired_ids_are_dropped(cluster):
    cluster.runway["max_age_ms"] = 1000
    events = cluster.sequence()
    assert [events.next() for _ in range(4)] == [1, 2, 3, 4]
    cluster.clock.time = 1
    assert events.next() == 5
    cluster.clock.time = 1.001
    assert events.next() == 102


def test_ids_that_expire_on_arrival_still_serve_their_caller(cluster):
    cluster.runway = {"least": 0, "most": 0, "max_age_ms": 0}

    def slow(*request):
        cluster.clock.time += 0.1
        return grant(*request)

    cluster.fail(slow)
    assert use(cluster, cluster.sequence(), rate=1, seconds=3) == [1, 2, 3]
    assert len(cluster.requests) == 3


def test_ids_that_carry_the_time_are_used_before_they_expire(cluster):
    cluster.runway = {"least": 0, "most": 100_000, "max_age_ms": 1000}
    numbers = use(cluster, cluster.sequence(), rate=1000, seconds=10)
    assert numbers == list(range(1, 10_001))
    assert len(foreground_refills(cluster)) <= 2


def test_a_call_gets_ids_of_one_period(cluster):
    cluster.extra = {"period": "2027-03-01"}
    parcels = cluster.sequence()
    parcels.next()
    cluster.extra, cluster.issued, cluster.longest_ahead = {"period": "2027-03-02"}, 0, 0
    issued = parcels.issue(150)
    assert issued.numbers == list(range(1, 151))
    assert issued.period == datetime.date(2027, 3, 2)


def test_asking_for_the_number_of_a_text_takes_nothing(cluster):
    cluster.script = [answer(200, {"mode": "unique", "texts": ["A", "B"]})]
    codes = cluster.sequence()
    assert codes.next_text() == "A"
    with pytest.raises(idraft.InvalidError, match="next_text"):
        codes.next()
    assert codes.next_text() == "B"


def test_an_ordered_sequence_is_never_buffered(cluster):
    cluster.mode = "ordered"
    queue = cluster.sequence()
    assert [queue.next(), queue.next(), *queue.next_n(2)] == [1, 2, 3, 4]
    assert ["refill" in query for query in cluster.requests] == [True, False, False, False]


def test_a_client_without_a_runway_takes_only_what_it_needs(cluster):
    orders = cluster.sequence(runway=0)
    assert [orders.next(), *orders.next_n(2)] == [1, 2, 3]
    assert cluster.issued == 3


def test_only_the_runways_used_lately_outlive_their_handles(cluster, monkeypatch):
    monkeypatch.setattr(_process, "_MAX_RETAINED_RUNWAYS", 2)
    client = cluster.client()
    kept = client.sequence("orders", scope="kept")
    assert kept.next() == 1
    firsts = {scope: client.sequence("orders", scope=scope).next() for scope in "abc"}
    cluster.script = [refuse("not_found")]
    with pytest.raises(idraft.NotFoundError):
        client.sequence("missing").next()
    gc.collect()

    assert client.sequence("orders", scope="b").next() == firsts["b"] + 1
    assert client.sequence("orders", scope="kept").next() == 2
    assert client.sequence("orders", scope="a").next() > firsts["c"]


def test_a_closed_client_hands_out_nothing(cluster):
    with cluster.client() as client:
        orders = client.sequence("orders")
        for _ in range(4):
            orders.next()
    with pytest.raises(RuntimeError, match="closed"):
        orders.next()
