"""The alarm for a cluster that has gone backwards."""

import pytest
from fake import dead, grant, on_another_thread, refuse

import idraft


def test_a_lower_range_is_refused_and_drops_the_runway(cluster):
    orders = cluster.sequence()
    orders.next()
    cluster.issued = 100
    with pytest.raises(idraft.BackwardsError, match="has seen 101"):
        orders.next_n(500)
    cluster.issued = 50
    with pytest.raises(idraft.BackwardsError):
        orders.next()
    assert [query.get("seen") for query in cluster.requests] == [None, "101", "101"]

    cluster.issued = 101
    assert orders.next() == 102


def test_the_next_caller_learns_what_a_background_refill_found(cluster):
    orders = cluster.sequence()
    while not cluster.clock.tasks:
        orders.next()
    cluster.script = [refuse("backwards")]
    cluster.clock.run_tasks()
    with pytest.raises(idraft.BackwardsError):
        orders.next()
    assert orders.next() == 102


@pytest.mark.parametrize("mode", ["ordered", "gapless"])
def test_only_a_gapless_reply_may_be_lower(cluster, mode):
    cluster.mode = mode
    bills = cluster.sequence()
    bills.next_n(5)
    cluster.issued = 0
    if mode == "gapless":
        assert bills.next(key="old") == 1
    else:
        with pytest.raises(idraft.BackwardsError):
            bills.next()
    cluster.issued = 5
    bills.next()
    assert cluster.requests[-1]["seen"] == "5"


def test_a_reply_that_was_overtaken_raises_no_alarm(cluster):
    cluster.mode = "ordered"
    queue = cluster.sequence(runway=0)

    def overtaken(*request):
        reply = grant(*request)
        assert on_another_thread(queue.next) == 2
        return reply

    cluster.script = [overtaken]
    assert queue.next() == 1
    queue.next()
    assert cluster.requests[-1]["seen"] == "2"


def test_each_attempt_sends_what_has_been_seen_by_then(cluster):
    queue = cluster.sequence(runway=0)
    cluster.script = [lambda *request: (on_another_thread(queue.next), dead(*request))]
    assert queue.next() == 2
    assert [query.get("seen") for query in cluster.requests] == [None, None, "1"]


def test_an_old_key_does_not_displace_the_current_period(cluster):
    cluster.mode = "gapless"
    bills = cluster.sequence(runway=0)
    for period, issued in ("2027-01-01", 6), ("2026-01-01", 90), ("2025-01-01", 80):
        cluster.extra, cluster.issued = {"period": period}, issued
        bills.next(key=period)
    bills.next()
    assert cluster.requests[-1].items() >= {"seen": "7", "seen_period": "2027-01-01"}.items()


def test_the_previous_period_is_still_watched(cluster):
    parcels = cluster.sequence(runway=0)
    for period in "2027-03-01", "2027-03-02":
        cluster.extra, cluster.issued = {"period": period}, 0
        assert parcels.next() == 1
    cluster.extra, cluster.issued = {"period": "2027-03-01"}, 0
    with pytest.raises(idraft.BackwardsError):
        parcels.next()
