"""Holds a lock in such a way that no KeyboardInterrupt can leave it held.

`with lock:` is not enough: Python 3.14 can deliver a signal after the lock is acquired and before
the block is entered.
"""

import functools
import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, TypeVar, cast


class _HasLock(Protocol):
    _lock: threading.Lock


_Owner = TypeVar("_Owner", bound=_HasLock)
_P = ParamSpec("_P")
_T = TypeVar("_T")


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
