"""Notices that the process has forked, without relying on Python's fork hooks.

Servers written in C, such as uWSGI, fork without running the hooks.
"""

import contextlib
import mmap
import os
import sys
from os import getpid

from ._errors import ForkedError

_MADV_WIPEONFORK = 18  # from Linux 4.14; the mmap module has no name for it

_abandoned: list[object] = []
_forks = 0


class ForkGuard:
    """Tells the process that made it from all its descendants."""

    __slots__ = ("_page", "_pid")

    def __init__(self) -> None:
        self._pid = getpid()
        self._page = _marked_page()

    def is_current(self) -> bool:
        return self._pid == getpid() and self._page[0] == 1

    def check(self) -> None:
        """Ends a call that began in an ancestor. A greenlet survives a fork, unlike a thread."""
        if not self.is_current():
            raise ForkedError("the process forked during this call, which goes on in the parent")


def abandon(inherited: object) -> None:
    """Keeps garbage collection from closing sockets whose numbers may now belong to other files."""
    _abandoned.append(inherited)


def forks_so_far() -> int:
    """Tells a parent that it has forked, if the fork ran Python's hooks."""
    return _forks


def _count_fork() -> None:
    global _forks
    _forks += 1


if sys.platform != "win32":
    os.register_at_fork(before=_count_fork)


def _marked_page() -> mmap.mmap | bytes:
    """Returns memory that begins with 1 and, where the kernel can do that, with 0 in a child.

    It exposes a descendant that has the same pid, by reuse or in another pid namespace.
    """
    if sys.platform == "linux":
        page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            page.madvise(_MADV_WIPEONFORK)
        page[0] = 1
        return page
    else:
        return b"\x01"
