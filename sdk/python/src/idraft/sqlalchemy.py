"""Column defaults that take their values from idraft.

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, default=next_id(orders))

A statement takes the IDs of all its rows in one call. With an async engine, pass a sequence of
an AsyncClient.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar, cast
from weakref import WeakKeyDictionary

from sqlalchemy import Insert
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.util import await_only

from ._arguments import MAX_COUNT
from ._async import AsyncSequence
from ._client import Sequence
from ._errors import InvalidError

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
        while True:  # once for each column that has this default
            for done in range(0, rows, MAX_COUNT):
                yield from take(min(rows - done, MAX_COUNT))

    def default(context: DefaultExecutionContext) -> _T:
        if _inserts_from_select(context):
            raise InvalidError(
                "from_select() would give all its rows the same ID: fetch the rows, and insert "
                "them as a list"
            )
        # SQLAlchemy calls this for each set of parameters, or, if the rows are written into the
        # statement with values(), several times for its only set.
        rows = len(context.compiled_parameters)
        if rows == 1:
            return take(1)[0]
        return next(statements.setdefault(context, ids_for(rows)))

    return default


def _inserts_from_select(context: DefaultExecutionContext) -> bool:
    """Reports whether the current column's default is for the rows of an INSERT ... SELECT."""
    compiled = cast(SQLCompiler, context.compiled)
    statements: list[object] = [cte.element for cte in compiled.ctes or ()]
    if compiled.dml_compile_state:
        statements.append(compiled.dml_compile_state.statement)
    return any(
        column.default is context.current_column.default
        for statement in statements
        if isinstance(statement, Insert) and statement.select is not None
        for column in statement.table.columns
    )


def _result(value: _T | Awaitable[_T]) -> _T:
    return await_only(value) if inspect.isawaitable(value) else value
