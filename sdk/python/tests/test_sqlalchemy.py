"""The column defaults, on SQLite. examples/sqlalchemy runs them on PostgreSQL."""

import asyncio

import pytest
from fake import refuse
from sqlalchemy import BigInteger, Column, MetaData, String, Table, create_engine, insert, select
from sqlalchemy.exc import StatementError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedAsDataclass, Session, mapped_column

import idraft
import idraft.sqlalchemy
from idraft.sqlalchemy import next_id, next_text

ROWS = [{"item": item} for item in "abc"]


def model_on(sequence):
    class Base(DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id = mapped_column(BigInteger, primary_key=True, default=next_id(sequence))
        code = mapped_column(String, default=next_text(sequence))
        item = mapped_column(String)

    return Order


@pytest.fixture
def order(cluster):
    return model_on(cluster.sequence(runway=0))


@pytest.fixture
def session(order):
    engine = create_engine("sqlite://")
    order.metadata.create_all(engine)
    with Session(engine) as session:
        yield session
    engine.dispose()


@pytest.mark.parametrize(
    ("store", "calls"),
    [
        (lambda session, order: session.add_all(order(**row) for row in ROWS), 2),
        (lambda session, order: session.execute(insert(order), ROWS), 2),
        (lambda session, order: session.execute(insert(order).returning(order.id), ROWS), 2),
        (lambda session, order: session.connection().execute(order.__table__.insert(), ROWS), 2),
        (lambda session, order: session.execute(insert(order).values(ROWS)), 6),
    ],
)
def test_every_way_to_insert_takes_exactly_the_ids_that_it_needs(
    cluster, session, order, store, calls
):
    store(session, order)
    stored = session.scalars(select(order)).all()
    assert sorted([row.id for row in stored] + [int(row.code) for row in stored]) == [*range(1, 7)]
    assert (cluster.issued, len(cluster.requests)) == (6, calls)


def test_a_given_value_is_kept(cluster, session, order):
    session.add_all([order(code="x"), order(id=99, code="y"), order(code="z")])
    assert dict(session.execute(select(order.code, order.id)).all()) == {"x": 1, "y": 99, "z": 2}
    assert cluster.issued == 2


def test_more_rows_than_one_call_can_serve(cluster, session, order, monkeypatch):
    monkeypatch.setattr(idraft.sqlalchemy, "MAX_COUNT", 2)
    session.execute(insert(order), [{"code": code} for code in "abcde"])
    assert [query["count"] for query in cluster.requests] == ["2", "2", "1"]


def test_a_refusal_fails_the_statement(cluster, session, order):
    cluster.fail(refuse("exhausted"))
    with pytest.raises(StatementError) as caught:
        session.execute(insert(order), ROWS)
    assert isinstance(caught.value.orig, idraft.ExhaustedError)


@pytest.mark.parametrize(
    "form",
    [
        lambda copy, order: copy,
        lambda copy, order: copy.returning(order),
        lambda copy, order: select(order).from_statement(copy.returning(order)),
        lambda copy, order: select(copy.returning(order.id).cte()),
    ],
)
def test_an_insert_from_a_select_is_refused(cluster, session, order, form):
    copy = insert(order).from_select(["item"], select(order.item))
    with pytest.raises(StatementError, match="from_select") as caught:
        session.execute(form(copy, order))
    assert isinstance(caught.value.orig, idraft.InvalidError)
    assert cluster.issued == 0


def test_a_select_may_supply_the_ids_itself(session, order):
    session.add(order(id=1, code="a"))
    session.execute(insert(order).from_select(["id", "code"], select(order.id + 1, order.code)))
    assert session.scalars(select(order.id)).all() == [1, 2]


def test_one_default_on_two_columns(cluster, session):
    default = next_id(cluster.sequence(runway=0))
    columns = [Column(name, BigInteger, default=default) for name in "ab"]
    pairs = Table("pairs", MetaData(), *columns, Column("item", String))
    pairs.create(session.connection())
    session.execute(insert(pairs), ROWS)
    assert session.execute(select(*columns)).all() == [(1, 2), (3, 4), (5, 6)]
    assert cluster.issued == 6


def test_a_dataclass(cluster, session):
    class Base(MappedAsDataclass, DeclarativeBase):
        pass

    class Parcel(Base):
        __tablename__ = "parcels"
        id: Mapped[int] = mapped_column(
            BigInteger, primary_key=True, init=False, insert_default=next_id(cluster.sequence())
        )

    Base.metadata.create_all(session.connection())
    session.add_all([Parcel(), Parcel()])
    assert session.scalars(select(Parcel.id)).all() == [1, 2]


def test_an_async_engine(cluster):
    order = model_on(cluster.sequence(kind=idraft.AsyncClient))

    async def main():
        engine = create_async_engine("sqlite+aiosqlite://")
        try:
            async with engine.begin() as connection, AsyncSession(connection) as session:
                await connection.run_sync(order.metadata.create_all)
                session.add_all(order(**row) for row in ROWS)
                return (await session.execute(select(order.id, order.code))).all()
        finally:
            await engine.dispose()

    assert asyncio.run(main()) == [(1, "4"), (2, "5"), (3, "6")]
