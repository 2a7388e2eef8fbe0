"""Notices that the process has forked, without relying on Python's fork hooks.

Servers written in C, such as uWSGI, fork without running the hooks.
"""

import contextlib
import mmap
import sys
from os import getpid

_MADV_WIPEONFORK = 18  # from Linux 4.14; the mmap module has no name for it


class ForkGuard:
    """Tells the process that made it from all its descendants."""

    __slots__ = ("_page", "_pid")

    def __init__(self) -> None:
        self._pid = getpid()
        self._page = _marked_page()

    def is_current(self) -> bool:
        return self._pid == getpid() and self._page[0] == 1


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
