"""Locking that is safe from signal handlers.

No KeyboardInterrupt may leave a lock held. `with lock:` is not enough: Python 3.14 can deliver a
signal after the lock is acquired and before the block is entered. Nor may a handler wait for a
lock that the code which it interrupted holds.
"""

import functools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Concatenate, ParamSpec, Protocol, TypeVar, cast


class _HasLock(Protocol):
    _lock: threading.Lock


_Owner = TypeVar("_Owner", bound=_HasLock)
_P = ParamSpec("_P")
_T = TypeVar("_T")

# The objects whose `not_reentrant` methods this thread or greenlet is within.
_entered = ContextVar[list[object]]("idraft")


def holding(lock: threading.Lock, work: Callable[[], _T], timeout: float = -1) -> _T | None:
    """Returns the result of work, which runs under the lock, or None after the timeout."""
    acquired: list[bool] = []
    try:
        # One call into C takes the lock and notes that, so no signal handler runs in between.
        acquired.extend(map(lock.acquire, (True,), (timeout,)))
        return work() if True in acquired else None
    finally:
        if True in acquired:
            lock.release()


def synchronized(
    method: Callable[Concatenate[_Owner, _P], _T],
) -> Callable[Concatenate[_Owner, _P], _T]:
    """Makes a method run under its object's `_lock`."""

    @functools.wraps(method)
    def locked(self: _Owner, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return cast("_T", holding(self._lock, lambda: method(self, *args, **kwargs)))

    return locked


def not_reentrant(
    method: Callable[Concatenate[_Owner, _P], _T],
) -> Callable[Concatenate[_Owner, _P], _T]:
    """Makes a method raise if it has interrupted any such method of its object."""

    @functools.wraps(method)
    def entering(self: _Owner, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        outer = _entered.get([])
        if self in outer:
            raise RuntimeError(
                "an idraft client was called from within one of its own calls, as by a signal "
                "handler: only close() may be"
            )
        inner = [*outer, self]
        try:
            _entered.set(inner)
            return method(self, *args, **kwargs)
        finally:
            inner.clear()  # a task that a handler has scheduled keeps a copy of the context
            _entered.set(outer)

    return entering
