"""The column defaults, on SQLite. examples/sqlalchemy runs them on PostgreSQL."""

import asyncio

import pytest
from fake import refuse
from sqlalchemy import BigInteger, String, create_engine, insert, select
from sqlalchemy.exc import StatementError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Session, mapped_column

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
