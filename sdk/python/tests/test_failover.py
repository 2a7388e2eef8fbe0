"""Failover and the checks of a reply, in virtual time."""

import pickle

import pytest
from fake import answer, dead, paused, refuse

import idraft

TOO_OLD = refuse("invalid", status=405)


@pytest.mark.parametrize(
    "fault",
    [
        dead,
        paused,
        TOO_OLD,
        refuse("unavailable", status=503),
        answer(502, b"<html>Bad Gateway</html>"),
        answer(307, b""),
        answer(200, b'{"mode":"unique","ids":["1'),
        answer(200, {"status": "ok"}),
        answer(200, b"[" * 100_000),
    ],
)
def test_the_client_moves_on_and_stays_there(cluster, fault):
    cluster.nodes[0].fault = fault
    orders = cluster.sequence(runway=0)
    assert [orders.next(), orders.next()] == [1, 2]
    assert [node for node, _ in cluster.attempts] == ["a", "b", "b"]


def test_attempts_get_longer_until_the_deadline(cluster):
    cluster.fail(paused)
    with pytest.raises(idraft.UnavailableError):
        cluster.sequence(timeout=60).next()
    timeouts = [timeout for _, timeout in cluster.attempts]
    assert timeouts == [1, 1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 8, 8, 7]
    assert cluster.clock.time == 60


def test_quick_failures_pause_after_each_round_and_are_all_reported(cluster):
    cluster.fail(dead)
    cluster.nodes[1].fault = refuse("unavailable", status=503)
    with pytest.raises(idraft.UnavailableError, match="a: connection refused; b: it is unavail"):
        cluster.sequence(timeout=1).next()
    assert cluster.clock.sleeps[:6] == [0.005, 0.01, 0.02, 0.04, 0.05, 0.05]
    assert len(cluster.attempts) == 3 * len(cluster.clock.sleeps)
    assert cluster.clock.time == pytest.approx(1)


def test_a_cluster_of_the_first_release_is_told_to_upgrade(cluster):
    cluster.fail(TOO_OLD)
    with pytest.raises(idraft.ConflictError, match="upgrade"):
        cluster.sequence().next()
    assert len(cluster.attempts) == 3


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("exhausted", idraft.ExhaustedError),
        ("backwards", idraft.BackwardsError),
        ("unauthenticated", idraft.UnauthenticatedError),
        ("denied", idraft.DeniedError),
        ("not_found", idraft.NotFoundError),
        ("invalid", idraft.InvalidError),
        ("conflict", idraft.ConflictError),
        ("key_reused", idraft.KeyReusedError),
        ("limit", idraft.LimitError),
        ("clock", idraft.ClockError),
        ("of_a_later_release", idraft.IdraftError),
    ],
)
def test_a_refusal_is_final_and_typed(cluster, reason, kind):
    cluster.fail(refuse(reason))
    with pytest.raises(kind) as caught:
        cluster.sequence(runway=0).next()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.reason, str(error)) == (kind, reason, f"it is {reason}")
    assert len(cluster.attempts) == 1


def test_the_attempts_of_a_call_share_its_key(cluster):
    cluster.script = [paused, dead]
    bills = cluster.sequence(runway=0)
    bills.next()
    bills.next()
    *attempts, second = (query["key"] for query in cluster.requests)
    assert attempts == [attempts[0]] * 3
    assert second != attempts[0]


def test_a_limit_after_an_unknown_outcome_is_retried_only_with_a_made_up_key(cluster):
    bills = cluster.sequence(runway=0)
    cluster.script = [paused, refuse("limit")]
    assert bills.next() == 1
    cluster.script = [paused, refuse("limit")]
    with pytest.raises(idraft.LimitError):
        bills.next(key="mine")


def a_range(first, last, count, increment=1):
    return {"first": str(first), "last": str(last), "count": count, "increment": increment}


@pytest.mark.parametrize(
    "reply",
    [
        {},
        {"ids": ["1"]},
        {"ids": "12"},
        {"ids": ["1", "x"]},
        {"ids": ["1", 2.0]},
        {"ids": ["1", "-2"]},
        {"ids": ["1", str(2**63)]},
        {"ids": ["1", "2"], "texts": ["A"]},
        {"ids": ["1", "2"], "period": "March"},
        {"ids": ["1", "2"], "runway": None},
        {"ids": ["1", "2"], "mode": "ordered"},
        {"texts": ["A", "B"]},
        {"range": a_range(1, 10, 11)},
        {"range": a_range(1, 10, 5, increment=2)},
        {"range": a_range(1, 1, 2, increment=0)},
        {"range": a_range(10, 1, 0)},
        {"range": a_range(2**63 - 1, 2**63, 2)},
        {"range": a_range(0, 2**63 - 1, 2**63 - 1)},
        {"range": a_range(1, 10, 10), "shards": 4},
        {"range": a_range(2**63 - 6, 2**63 - 2, 2, increment=4), "shards": 4},
    ],
)
def test_a_malformed_reply_is_never_handed_out(cluster, reply):
    cluster.script = [answer(200, {"mode": "unique", **reply})]
    orders = cluster.sequence()
    with pytest.raises(idraft.UnavailableError, match="malformed"):
        orders.next_n(2)
    cluster.issued = 500
    assert orders.next() == 501
