"""Silent nodes and slow ones, in virtual time."""

import math

import pytest

from idraft._detector import Detector
from idraft._errors import SilentNodeError


@pytest.fixture
def orders(cluster):
    """A handle whose client has had a reply."""
    sequence = cluster.sequence(runway=0)
    sequence.next()
    cluster.attempts.clear()
    return sequence


def path(cluster):
    return "".join(node for node, _ in cluster.attempts)


def resume_at(cluster, *times):
    for node, time in zip(cluster.nodes, times, strict=True):
        node.resumes = time


def test_a_silent_leader_is_left_once_another_serves_and_the_key_is_kept(cluster, orders):
    resume_at(cluster, math.inf, 0.22, 0.22)
    orders.next()
    assert (path(cluster), cluster.clock.time) == ("ab", pytest.approx(0.23))
    assert cluster.requests[-1]["key"] == cluster.requests[-2]["key"]


def test_the_client_gets_past_two_silent_nodes(cluster, orders):
    resume_at(cluster, math.inf, math.inf, 0)
    orders.next()
    assert (path(cluster), cluster.clock.time) == ("ac", pytest.approx(0.31))


def test_a_followers_reply_does_not_wait_for_the_ping_of_a_silent_leader(cluster, orders):
    resume_at(cluster, 0.22, math.inf, 0.22)
    orders.next()
    assert path(cluster) == "a"
    assert cluster.clock.time < 0.23


def test_a_reply_does_not_wait_for_the_ping_of_its_own_node(cluster, orders):
    cluster.nodes[0].delay, cluster.nodes[0].ping_delay = 0.06, math.inf
    assert orders.next() == 2
    assert cluster.clock.time < 0.07


def test_overloaded_nodes_get_one_round_of_pings(cluster, orders):
    resume_at(cluster, 0.9, 0, 0)
    cluster.nodes[1].ping_status = cluster.nodes[2].ping_status = 429
    assert (orders.next(), path(cluster)) == (2, "a")
    assert [node.pings for node in cluster.nodes] == [1, 2, 2]


def test_nodes_that_refuse_the_token_do_not_serve(cluster, orders):
    resume_at(cluster, 0.22, 0, 0)
    cluster.nodes[1].ping_status, cluster.nodes[2].ping_status = 401, 403
    assert (orders.next(), path(cluster)) == (2, "a")


def test_a_slow_call_costs_no_second_attempt_and_bothers_no_other_node(cluster, orders):
    cluster.nodes[0].delay = 0.8
    assert orders.next() == 2
    assert (path(cluster), cluster.clock.time) == ("a", pytest.approx(0.8))
    assert cluster.nodes[1].pings == 0


def test_the_client_stays_with_a_node_that_answers_just_last_after_a_stall(cluster, orders):
    cluster.nodes[0].delay = 0.9
    resume_at(cluster, 0.805, 0.8, 0.8)
    assert (orders.next(), path(cluster)) == (2, "a")


def test_the_pause_between_pings_doubles(cluster, orders):
    cluster.nodes[0].delay = 0.7
    orders.next()
    assert cluster.nodes[0].pings == 4  # after 50, 100, 200 and 400 ms


def test_pings_stop_once_a_slow_cluster_is_usual(cluster, orders):
    cluster.nodes[0].delay = 0.3
    for _ in range(5):
        orders.next()
    pings = cluster.nodes[0].pings
    orders.next()
    assert cluster.nodes[0].pings == pings > 0


def test_an_attempt_heeds_only_a_verdict_that_came_after_it_began(cluster):
    detector, node = Detector(cluster.nodes, cluster.clock), cluster.nodes[0]
    detector.observe(0)
    node.resumes = math.inf
    for wait in [detector.watch(0, "orders", 5), detector.watch(0, "orders", 5)]:
        with pytest.raises(SilentNodeError):
            node.post("?count=1", 5, wait)
    assert node.pings == 1

    node.resumes, node.delay = 0, 0.5
    assert node.post("?count=1", 5, detector.watch(0, "orders", 5))[0] == 200
