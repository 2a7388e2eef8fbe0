"""One connection, which only the process that opened it ever reads, writes or closes.

Under gevent a call can wait in one process and wake up in two. So the socket never blocks: this
module does the waiting, and checks for a fork before it touches the socket again.
"""

import contextlib
import functools
import http.client
import io
import math
import os
import selectors
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from ._fork import ForkGuard, abandon

_MAX_REPLY_BYTES = 128 << 20  # far more than 100,000 IDs in the longest format

_T = TypeVar("_T")

# Waits up to some seconds for a socket, and says whether it is ready. It raises past the deadline.
Ready = Callable[[float], bool]
# Returns once the socket is ready, or raises.
Wait = Callable[[Ready], None]


def until_ready(ready: Ready) -> None:
    while not ready(math.inf):
        pass


class Endpoint(NamedTuple):
    url: str
    host: str
    port: int
    tls: ssl.SSLContext | None


class Connection:
    sock: socket.socket

    def __init__(self, endpoint: Endpoint, guard: ForkGuard, deadline: float, wait: Wait) -> None:
        self._guard = guard
        self._deadline = deadline
        self._wait = wait
        _, host, port, tls = endpoint
        self._connect_to_any(host, port)
        if tls:
            try:
                self.sock = tls.wrap_socket(
                    self.sock, server_hostname=host, do_handshake_on_connect=False
                )
                self._when_ready(selectors.EVENT_READ, self.sock.do_handshake)
            except BaseException:
                self.close()
                raise

    def exchange(self, request: bytes, deadline: float, wait: Wait) -> tuple[int, bytes, bool]:
        """Returns the answer's status and body, and whether another request may follow."""
        self._deadline = deadline
        self._wait = wait
        while request:
            send = functools.partial(self.sock.send, request)
            request = request[self._when_ready(selectors.EVENT_WRITE, send) :]
        with http.client.HTTPResponse(cast(socket.socket, _Reader(self._receive))) as response:
            response.begin()
            body = response.read(_MAX_REPLY_BYTES)
            # The response is still open if its body was cut short, or is too long.
            return response.status, body, response.isclosed() and not response.will_close

    def is_quiet(self) -> bool:
        """Reports whether the peer has neither closed this idle connection nor sent anything."""
        self._guard.check()
        try:
            self.sock.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        return False

    def close(self) -> None:
        if self._guard.is_current():
            self.sock.close()
        else:
            abandon(self.sock)

    def _connect_to_any(self, host: str, port: int) -> None:
        """As `socket.create_connection`, which would block for as long as a host is cut off."""
        *earlier, last = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        for family, *_, address in earlier:
            with contextlib.suppress(OSError):
                return self._connect(family, address)
        self._connect(last[0], last[-1])

    def _connect(self, family: socket.AddressFamily, address: Any) -> None:
        self._guard.check()
        self.sock = socket.socket(family)
        try:
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.sock.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                self.sock.connect(address)
            self._await(selectors.EVENT_WRITE)
            self._guard.check()
            if code := self.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
        except BaseException:
            self.close()
            raise

    def _receive(self, buffer: Any) -> int:
        return self._when_ready(selectors.EVENT_READ, lambda: self.sock.recv_into(buffer))

    def _when_ready(self, event: int, operation: Callable[[], _T]) -> _T:
        while True:
            self._guard.check()
            self._time_left()  # a reply that trickles must end too
            try:
                return operation()
            except BlockingIOError:
                awaited = event
            except ssl.SSLWantReadError:
                awaited = selectors.EVENT_READ
            except ssl.SSLWantWriteError:
                awaited = selectors.EVENT_WRITE
            self._await(awaited)

    def _await(self, event: int) -> None:
        def ready(seconds: float) -> bool:
            self._guard.check()
            return bool(selector.select(min(seconds, self._time_left())))

        with selectors.DefaultSelector() as selector:
            selector.register(self.sock, event)
            self._wait(ready)

    def _time_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left


class _Reader(io.RawIOBase):
    """Stands in for the socket of an HTTPResponse."""

    def __init__(self, receive: Callable[[Any], int]) -> None:
        self._receive = receive

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._receive(buffer)
