"""HTTP to one node, over connections that are kept alive."""

import http.client
from collections import deque

from ._connection import Connection, Endpoint, Wait
from ._errors import AttemptError, StaleConnectionError
from ._fork import ForkGuard, forks_so_far

_MAX_IDLE_CONNECTIONS = 32


class Node:
    """A connection returns to the pool only once its reply has been read to the end.

    So a late reply to an abandoned attempt is never taken for the reply to another.
    """

    def __init__(self, endpoint: Endpoint, token: str | None, guard: ForkGuard) -> None:
        self.url = endpoint.url
        self._endpoint = endpoint
        self._guard = guard
        host = f"[{endpoint.host.partition('%')[0]}]" if ":" in endpoint.host else endpoint.host
        self._headers = f"Host: {host}:{endpoint.port}\r\nContent-Length: 0\r\n"
        if token:
            self._headers += f"Authorization: Bearer {token}\r\n"
        # A deque needs no lock, which `close` could not wait for in a signal handler.
        self._idle = deque[Connection]()
        self._closed = False

    def get(self, target: str, deadline: float, wait: Wait) -> tuple[int, bytes]:
        return self._call("GET", target, deadline, wait)

    def post(self, target: str, deadline: float, wait: Wait) -> tuple[int, bytes]:
        return self._call("POST", target, deadline, wait)

    def close(self) -> None:
        self._closed = True
        self._close_idle()

    def _call(self, method: str, target: str, deadline: float, wait: Wait) -> tuple[int, bytes]:
        """Returns the status and body of the answer, or raises an AttemptError."""
        forks = forks_so_far()
        self._guard.check()
        request = f"{method} {target} HTTP/1.1\r\n{self._headers}\r\n".encode()
        connection = kept = self._take_idle()
        reusable = False
        try:
            connection = kept or Connection(self._endpoint, self._guard, deadline, wait)
            status, body, reusable = connection.exchange(request, deadline, wait)
        except (OSError, http.client.HTTPException) as error:
            self._close_idle()  # they are likely to fail in the same way
            if isinstance(error, TimeoutError):
                raise AttemptError("no reply in time") from None
            failure = StaleConnectionError if kept else AttemptError
            raise failure(f"{type(error).__name__}: {error!s:.200}") from None
        finally:
            # A child that was forked between a check and a write has sent the request too. The
            # second reply must not be taken for that of a later request.
            if connection and reusable and forks == forks_so_far() and self._guard.is_current():
                self._keep(connection)
            elif connection:
                connection.close()
        self._guard.check()
        return status, body

    def _keep(self, connection: Connection) -> None:
        if len(self._idle) < _MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        if self._closed:
            self._close_idle()

    def _take_idle(self) -> Connection | None:
        while (connection := self._pop_idle()) and not connection.is_quiet():
            connection.close()
        return connection

    def _close_idle(self) -> None:
        while connection := self._pop_idle():
            connection.close()

    def _pop_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None
