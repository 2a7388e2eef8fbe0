"""One connection, which only the process that opened it ever reads, writes or closes.

Under gevent a call can wait in one process and wake up in two. So the socket never blocks: this
module does the waiting, and checks for a fork before it touches the socket again.
"""

import functools
import http.client
import io
import selectors
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from ._fork import ForkGuard, abandon

_MAX_REPLY_BYTES = 128 << 20  # far more than 100,000 IDs in the longest format

_T = TypeVar("_T")


class Endpoint(NamedTuple):
    url: str
    host: str
    port: int
    tls: ssl.SSLContext | None


class Connection:
    def __init__(self, endpoint: Endpoint, guard: ForkGuard, deadline: float) -> None:
        _, host, port, tls = endpoint
        self._guard = guard
        self._deadline = deadline
        self.sock = socket.create_connection((host, port), self._time_left())
        try:
            guard.check()
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.sock.setblocking(False)
            if tls:
                self.sock = tls.wrap_socket(
                    self.sock, server_hostname=host, do_handshake_on_connect=False
                )
                self._when_ready(selectors.EVENT_READ, self.sock.do_handshake)
        except BaseException:
            self.close()
            raise

    def exchange(self, request: bytes, deadline: float) -> tuple[int, bytes, bool]:
        """Returns the answer's status and body, and whether another request may follow."""
        self._deadline = deadline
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

    def _receive(self, buffer: Any) -> int:
        return self._when_ready(selectors.EVENT_READ, lambda: self.sock.recv_into(buffer))

    def _when_ready(self, event: int, operation: Callable[[], _T]) -> _T:
        while True:
            self._guard.check()
            left = self._time_left()
            try:
                return operation()
            except BlockingIOError:
                awaited = event
            except ssl.SSLWantReadError:
                awaited = selectors.EVENT_READ
            except ssl.SSLWantWriteError:
                awaited = selectors.EVENT_WRITE
            with selectors.DefaultSelector() as selector:
                selector.register(self.sock, awaited)
                selector.select(left)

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
