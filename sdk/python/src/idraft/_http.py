"""HTTP to one node, over connections that are kept alive."""

import http.client
import io
import socket
import ssl
import threading
import time
from typing import Any, NamedTuple, cast

from ._errors import AttemptError, StaleConnectionError
from ._locks import synchronized

_MAX_IDLE_CONNECTIONS = 32
_MAX_REPLY_BYTES = 128 << 20  # far more than 100,000 IDs in the longest format


class Endpoint(NamedTuple):
    url: str
    host: str
    port: int
    tls: ssl.SSLContext | None


class Node:
    """A connection returns to the pool only once its reply has been read to the end.

    So a late reply to an abandoned attempt is never taken for the reply to another.
    """

    def __init__(self, endpoint: Endpoint, token: str | None) -> None:
        self.url = endpoint.url
        self._endpoint = endpoint
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._lock = threading.Lock()
        self._idle: list[http.client.HTTPConnection] = []
        self._closed = False

    def post(self, target: str, deadline: float) -> tuple[int, bytes]:
        """Returns the status and body of the answer, or raises an AttemptError."""
        kept = self._take_idle()
        connection = kept or self._new_connection()
        try:
            status, body = self._exchange(connection, target, deadline)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            self._close_idle()  # they are likely to fail in the same way
            if isinstance(error, TimeoutError):
                raise AttemptError("no reply in time") from None
            failure = StaleConnectionError if kept else AttemptError
            raise failure(f"{type(error).__name__}: {error!s:.200}") from None
        except BaseException:
            connection.close()
            raise
        self._keep(connection)
        return status, body

    def close(self) -> None:
        self._closed = True
        self._close_idle()

    def _new_connection(self) -> http.client.HTTPConnection:
        _, host, port, tls = self._endpoint
        if tls:
            return http.client.HTTPSConnection(host, port, context=tls)
        return http.client.HTTPConnection(host, port)

    def _exchange(
        self, connection: http.client.HTTPConnection, target: str, deadline: float
    ) -> tuple[int, bytes]:
        def timed_response(sock: socket.socket, *args: Any, **kwargs: Any) -> object:
            reader = cast(socket.socket, _DeadlineReader(sock, deadline))
            return http.client.HTTPResponse(reader, *args, **kwargs)

        connection.response_class = cast(type[http.client.HTTPResponse], timed_response)
        if connection.sock is None:
            connection.timeout = _time_left(deadline)
            connection.connect()
        connection.sock.settimeout(_time_left(deadline))
        connection.request("POST", target, headers=self._headers)
        with connection.getresponse() as response:
            body = response.read(_MAX_REPLY_BYTES)
            if not response.isclosed():  # the body was cut short, or is too long
                connection.close()
            return response.status, body

    def _take_idle(self) -> http.client.HTTPConnection | None:
        while (connection := self._pop_idle()) and not _is_quiet(connection.sock):
            connection.close()
        return connection

    def _close_idle(self) -> None:
        while connection := self._pop_idle():
            connection.close()

    @synchronized
    def _pop_idle(self) -> http.client.HTTPConnection | None:
        return self._idle.pop() if self._idle else None

    @synchronized
    def _keep(self, connection: http.client.HTTPConnection) -> None:
        if connection.sock and not self._closed and len(self._idle) < _MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()


class _DeadlineReader(io.RawIOBase):
    """Stands in for the socket of a response, whose own timeout would start anew at each read."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._sock = sock
        self._deadline = deadline
        self._stream = sock.makefile("rb", buffering=0)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_time_left(self._deadline))
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


def _time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


def _is_quiet(sock: socket.socket) -> bool:
    """Reports whether the peer of an idle connection has neither closed it nor sent anything."""
    try:
        sock.setblocking(False)
        sock.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False
