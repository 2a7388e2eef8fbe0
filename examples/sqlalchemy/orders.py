"""Stores orders whose keys and receipt codes come from idraft. In examples/sqlalchemy:

pip install '../../sdk/python[sqlalchemy]' 'psycopg[binary]'
idraft dev --apply idraft.yaml &
createdb shop && export PGDATABASE=shop
python orders.py place tea cake
printf 'bread\\njam\\n' | python orders.py import
"""

import os
import sys

from sqlalchemy import BigInteger, create_engine, insert
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import idraft
from idraft.sqlalchemy import next_id, next_text

urls = os.environ.get("IDRAFT_URLS", "http://127.0.0.1:7402").split(",")
# The program is short-lived, so it holds no runway that its end would leave as a gap.
client = idraft.Client(urls, os.environ.get("IDRAFT_TOKEN"), runway=0)
orders, receipts = client.sequence("orders"), client.sequence("receipts")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, default=next_id(orders))
    receipt: Mapped[str] = mapped_column(unique=True, default=next_text(receipts))
    item: Mapped[str]


def place(session: Session, items: list[str]) -> None:
    placed = [Order(item=item) for item in items]
    session.add_all(placed)
    session.commit()
    for order in placed:
        print(order.id, order.receipt, order.item)


def import_in_bulk(session: Session, items: list[str]) -> None:
    if items:
        session.execute(insert(Order), [{"item": item} for item in items])
        session.commit()


def main() -> None:
    # The database, host, user and password come from PostgreSQL's own variables.
    engine = create_engine("postgresql+psycopg://")
    Base.metadata.create_all(engine)
    with client, Session(engine) as session:
        match sys.argv[1:]:
            case ["place", *items]:
                place(session, items)
            case ["import"]:
                import_in_bulk(session, sys.stdin.read().splitlines())
            case _:
                sys.exit("usage: orders.py place ITEM... | orders.py import <ITEMS")


if __name__ == "__main__":
    main()
