"""Every kind of sequence, on a real cluster."""

import datetime
import json
import urllib.request
import uuid

import pytest

import idraft


def rising(values):
    return values == sorted(set(values))


def test_a_counter(client):
    stepped = client.sequence("stepped")
    numbers = [stepped.next() for _ in range(3000)] + stepped.next_n(100_000)
    assert numbers == list(range(2, 2 + 3 * 103_000, 3))
    assert stepped.issue() == ([309_002], ["309002"], None)


def test_the_last_ids_are_all_issued(client):
    small = client.sequence("small")
    assert small.next_n(8) == list(range(1, 9))
    with pytest.raises(idraft.ExhaustedError):
        small.next_n(3)
    assert [small.next(), small.next()] == [9, 10]
    with pytest.raises(idraft.ExhaustedError):
        small.next()
    assert client.sequence("highest").next_n(8)[-1] == 2**63 - 1


def test_a_prefix_and_width(client, endpoints):
    tickets = client.sequence("tickets")
    assert [tickets.next_text(), tickets.next()] == ["T-000001", 2]
    with idraft.Client(endpoints, runway=0) as direct:
        [number], [text], _ = direct.sequence("tickets").issue()
    assert text == f"T-{number:06}"


def test_an_ordered_sequence_rises_across_clients(client, endpoints):
    with idraft.Client(endpoints[::-1]) as other:
        assert rising([each.sequence("queue").next() for each in [client, other] * 10])


def test_scrambled_ids(client):
    receipts = client.sequence("receipts")
    numbers = [receipts.next() for _ in range(3000)] + receipts.next_n(3000)
    assert len(set(numbers)) == 6000
    assert not rising(numbers)
    assert {len(str(number)) for number in numbers} == {12}


def test_snowflake_ids(client):
    events = client.sequence("events")
    numbers = [events.next() for _ in range(5000)] + events.next_n(5000)
    assert rising(numbers)
    assert numbers[0] > 2**50


@pytest.mark.parametrize(("name", "version"), [("random", 4), ("sessions", 7)])
def test_uuids(client, name, version):
    sequence = client.sequence(name)
    with pytest.raises(idraft.InvalidError):
        sequence.next()
    texts = [sequence.next_text() for _ in range(100)] + sequence.issue(100).texts
    assert len(set(texts)) == 200
    assert {uuid.UUID(text).version for text in texts} == {version}


def test_a_format_of_text_refuses_numbers_at_no_cost(client):
    coupons = client.sequence("coupons")
    for expected in "C-0001", "C-0002":
        with pytest.raises(idraft.InvalidError):
            coupons.next()
        assert coupons.issue() == ([], [expected], None)


def test_periods(client):
    [number], [text], period = client.sequence("parcels").issue()
    assert (str(number), text) == (f"{period.year}000001",) * 2

    last_year = client.sequence("parcels", date=datetime.date(period.year - 1, 7, 4))
    assert last_year.issue().period == datetime.date(period.year - 1, 1, 1)
    assert last_year.next_text() == f"{period.year - 1}000002"
    with pytest.raises(idraft.ConflictError):
        client.sequence("parcels", date=datetime.date(period.year - 9, 1, 1)).next()


def test_scopes(client):
    scopes = ["acme", "a&b=c d+é", "acme", "a&b=c d+é"]
    assert [client.sequence("tenants", scope=scope).next() for scope in scopes] == [1, 1, 2, 2]
    with pytest.raises(idraft.InvalidError, match="scope"):
        client.sequence("tenants").next()


@pytest.mark.parametrize(("name", "shards"), [("payments", 16), ("sharded-events", 4)])
def test_shard_keys(client, name, shards):
    sequence, numbers = client.sequence(name), []
    for key in [*range(40), 2**63 - 1]:
        keyed = [sequence.next(shard_key=key), *sequence.next_n(2, shard_key=key)]
        keyed.append(int(sequence.next_text(shard_key=key)))
        assert {number % shards for number in keyed} == {key % shards}
        numbers += [*keyed, sequence.next(), sequence.next()]
    assert len(set(numbers)) == len(numbers)


def test_ids_without_a_shard_key_go_round_the_shards(client):
    payments = client.sequence("payments")
    assert sorted(payments.next() % 16 for _ in range(16)) == list(range(16))


@pytest.mark.parametrize("option", [{"shard_key": 0}, {"key": "k"}, {"note": "n"}])
def test_an_option_that_the_sequence_lacks_is_refused(client, option):
    with pytest.raises(idraft.InvalidError):
        client.sequence("orders").next(**option)


def test_gapless_keys(client):
    bills = client.sequence("bills")
    keys = ["k", " k ", "k+", "k%2B", "a&count=2", "订单"]
    assert [bills.next(key=key) for key in keys * 2] == [1, 2, 3, 4, 5, 6] * 2
    assert [bills.next(), *bills.next_n(2)] == [7, 8, 9]
    with pytest.raises(idraft.KeyReusedError):
        bills.next_n(2, key="k")


def test_a_note_reaches_the_ledger(client, endpoints):
    note = "order #1 & 50% off + café"
    _, [text], period = client.sequence("invoices", scope="acme").issue(key="k1", note=note)
    assert text == f"INV-acme-{period.year}-000001"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{endpoints[0]}/v1/ledgers/invoices?key=k1&scope=acme") as answer:
        assert [row["note"] for row in json.load(answer)["rows"]] == [note]


@pytest.mark.parametrize("name", [".", "..", "shop/../orders/", "a?b#c%2F&d=+", "订单"])
def test_odd_names(client, name):
    assert client.sequence(name).next() == 1


def test_a_missing_sequence(client):
    with pytest.raises(idraft.NotFoundError, match="missing"):
        client.sequence("missing").next()


def test_the_cluster_and_the_runway_refuse_numbers_of_text_alike(client):
    random = client.sequence("random")
    with pytest.raises(idraft.InvalidError, match="next_text") as by_cluster:
        random.next()
    random.next_text()
    with pytest.raises(idraft.InvalidError) as by_runway:
        random.next()
    assert str(by_runway.value) == str(by_cluster.value)
