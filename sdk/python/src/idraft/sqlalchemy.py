"""Column defaults that take their values from idraft.

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, default=next_id(orders))

A statement takes the IDs of all its rows in one call. With an async engine, pass a sequence of
an AsyncClient.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.util import await_only

from ._arguments import MAX_COUNT
from ._async import AsyncSequence
from ._client import Sequence

__all__ = ["next_id", "next_text"]

_T = TypeVar("_T")


def next_id(sequence: Sequence | AsyncSequence) -> Callable[[DefaultExecutionContext], int]:
    """Returns a default for a BigInteger column."""
    return _default(lambda count: _result(sequence.next_n(count)))


def next_text(sequence: Sequence | AsyncSequence) -> Callable[[DefaultExecutionContext], str]:
    """Returns a default for a String column, which gets the ID's text."""
    return _default(lambda count: _result(sequence.issue(count)).texts)


def _default(take: Callable[[int], list[_T]]) -> Callable[[DefaultExecutionContext], _T]:
    statements = WeakKeyDictionary[DefaultExecutionContext, Iterator[_T]]()

    def ids_for(rows: int) -> Iterator[_T]:
        for done in range(0, rows, MAX_COUNT):
            yield from take(min(rows - done, MAX_COUNT))

    def default(context: DefaultExecutionContext) -> _T:
        # SQLAlchemy calls this for each set of parameters, or, if the rows are written into the
        # statement with values(), several times for its only set.
        rows = len(context.compiled_parameters)
        if rows == 1:
            return take(1)[0]
        return next(statements.setdefault(context, ids_for(rows)))

    return default


def _result(value: _T | Awaitable[_T]) -> _T:
    return await_only(value) if inspect.isawaitable(value) else value
