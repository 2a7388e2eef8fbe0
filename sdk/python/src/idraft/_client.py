"""The synchronous client."""

import datetime
import ssl
from collections.abc import Iterable
from typing import NamedTuple

from ._arguments import series_name, settings_for
from ._handle import Handle, Shared
from ._ids import Ids
from ._process import ProcessLocal
from ._runway import Call


class Issued(NamedTuple):
    """IDs in both their forms."""

    numbers: list[int]
    """Empty if the sequence's IDs are text only."""
    texts: list[str]
    period: datetime.date | None
    """The first day of the IDs' period, if the sequence resets."""


class Sequence(Handle):
    """A handle for one sequence, or one series of it. `Client.sequence` returns it.

    Every method takes these options:

    key: the request key of a gapless sequence. Repeating it returns the same IDs.
    note: text for the sequence's ledger.
    shard_key: each ID equals it modulo the sequence's shards.
    """

    __slots__ = ()

    def next(
        self, *, key: str | None = None, note: str | None = None, shard_key: int | None = None
    ) -> int:
        """Returns one ID as a number."""
        if key is None and note is None and shard_key is None:
            number = self._runway.next_number()
            if number is not None:
                return number
        return self.next_n(1, key=key, note=note, shard_key=shard_key)[0]

    def next_n(
        self,
        count: int,
        *,
        key: str | None = None,
        note: str | None = None,
        shard_key: int | None = None,
    ) -> list[int]:
        """Returns from 1 to 100,000 IDs as numbers: all of them, or none."""
        return numbers_of(self._obtain(self._begin(count, True, key, note, shard_key)), shard_key)

    def next_text(
        self, *, key: str | None = None, note: str | None = None, shard_key: int | None = None
    ) -> str:
        """Returns one ID as text: in its format, with its prefix and padding, or as a UUID."""
        return self._obtain(self._begin(1, False, key, note, shard_key))[0].as_texts(shard_key)[0]

    def issue(
        self,
        count: int = 1,
        *,
        key: str | None = None,
        note: str | None = None,
        shard_key: int | None = None,
    ) -> Issued:
        """Returns from 1 to 100,000 IDs of one period, as numbers and as text."""
        return issued_of(self._obtain(self._begin(count, False, key, note, shard_key)), shard_key)

    def _obtain(self, call: Call) -> list[Ids]:
        process, runway = self._bind()
        return process.obtain(runway, call)


class Client(Shared):
    """A client of one cluster, safe for threads and forks. It connects on its first call.

    endpoints: the nodes' HTTP addresses, such as ["http://127.0.0.1:7402"].
    token: the secret to send, if the cluster requires one.
    ssl_context: for https endpoints; by default the system's CAs are trusted.
    timeout: the seconds that a call may take, failover included.
    runway: the seconds of recent demand that the client holds IDs for; 0 holds none.
    """

    def __init__(
        self,
        endpoints: Iterable[str],
        token: str | None = None,
        *,
        ssl_context: ssl.SSLContext | None = None,
        timeout: float = 10.0,
        runway: float = 60.0,
    ) -> None:
        self._local = ProcessLocal(settings_for(endpoints, token, ssl_context, timeout, runway))

    def sequence(
        self, name: str, *, scope: str | None = None, date: datetime.date | None = None
    ) -> Sequence:
        """Returns a handle, without calling the cluster. Equal handles share their runway.

        scope: the scope of a scoped sequence.
        date: a day in an open period of a sequence that resets; by default the current period.
        """
        return Sequence(self._local, series_name(name, scope, date))

    def close(self) -> None:
        """Closes the connections. The IDs that the client still holds are never issued.

        It never waits, so a signal handler may call it.
        """
        self._local.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def numbers_of(parts: list[Ids], shard_key: int | None) -> list[int]:
    return [number for part in parts for number in part.as_numbers(shard_key)]


def issued_of(parts: list[Ids], shard_key: int | None) -> Issued:
    texts = [text for part in parts for text in part.as_texts(shard_key)]
    return Issued(numbers_of(parts, shard_key), texts, parts[0].period)
