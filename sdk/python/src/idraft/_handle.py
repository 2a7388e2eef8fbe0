"""The path of a call, which the synchronous and the asynchronous client share."""

from typing import NoReturn, SupportsIndex, TypeVar

from ._arguments import check_call
from ._draw import SeriesName
from ._process import Process, ProcessLocal
from ._runway import Call, Runway

_Shared = TypeVar("_Shared", bound="Shared")


class Shared:
    """An object that holds IDs. A second copy of it would hand them out again."""

    __slots__ = ()

    def __copy__(self: _Shared) -> _Shared:
        return self

    def __deepcopy__(self: _Shared, memo: object) -> _Shared:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        raise TypeError(
            f"cannot pickle an idraft {type(self).__name__}: make a client in the other process"
        )


class Handle(Shared):
    __slots__ = ("_local", "_name", "_runway")

    def __init__(self, local: ProcessLocal, name: SeriesName) -> None:
        self._local = local
        self._name = name
        # After a fork this is the parent's, until `_bind` replaces it.
        self._runway = local.get().runway(name)

    def __repr__(self) -> str:
        sequence, scope, date = self._name
        return f"<idraft.{type(self).__name__} {sequence!r} scope={scope!r} date={date}>"

    def _begin(
        self, count: int, numeric: bool, key: str | None, note: str | None, shard_key: int | None
    ) -> Call:
        check_call(count, key, note, shard_key)
        now = self._local.get().scheduler.now()
        return Call(count, numeric, key, note, shard_key, now, now + self._local.timeout)

    def _bind(self) -> tuple[Process, Runway]:
        """Returns this process's state, and the handle's runway in it."""
        process, runway = self._local.get(), self._runway
        if runway.guard is not process.guard:
            runway = self._runway = process.runway(self._name)
        return process, runway
