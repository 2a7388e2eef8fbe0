"""The client for asyncio."""

import asyncio
import datetime
import ssl
from collections.abc import Iterable

from ._arguments import series_name, settings_for
from ._client import Issued, issued_of, numbers_of
from ._handle import Handle, Shared
from ._ids import Ids
from ._process import ProcessLocal
from ._runway import Call


class AsyncSequence(Handle):
    """As `Sequence`, with methods to await.

    A call that is cancelled may still take its IDs, which then stay unused.
    """

    __slots__ = ()

    async def next(
        self, *, key: str | None = None, note: str | None = None, shard_key: int | None = None
    ) -> int:
        """Returns one ID as a number."""
        if key is None and note is None and shard_key is None:
            number = self._runway.next_number()
            if number is not None:
                return number
        return (await self.next_n(1, key=key, note=note, shard_key=shard_key))[0]

    async def next_n(
        self,
        count: int,
        *,
        key: str | None = None,
        note: str | None = None,
        shard_key: int | None = None,
    ) -> list[int]:
        """Returns from 1 to 100,000 IDs as numbers: all of them, or none."""
        parts = await self._obtain(self._begin(count, True, key, note, shard_key))
        return numbers_of(parts, shard_key)

    async def next_text(
        self, *, key: str | None = None, note: str | None = None, shard_key: int | None = None
    ) -> str:
        """Returns one ID as text: in its format, with its prefix and padding, or as a UUID."""
        parts = await self._obtain(self._begin(1, False, key, note, shard_key))
        return parts[0].as_texts(shard_key)[0]

    async def issue(
        self,
        count: int = 1,
        *,
        key: str | None = None,
        note: str | None = None,
        shard_key: int | None = None,
    ) -> Issued:
        """Returns from 1 to 100,000 IDs of one period, as numbers and as text."""
        parts = await self._obtain(self._begin(count, False, key, note, shard_key))
        return issued_of(parts, shard_key)

    async def _obtain(self, call: Call) -> list[Ids]:
        process, runway = self._bind()
        if parts := process.take_held(runway, call):
            return parts
        # The call's deadline is already running. Those ahead of it in the queue end sooner.
        parts = await asyncio.wrap_future(process.submit(runway, call))
        process.guard.check()
        return parts


class AsyncClient(Shared):
    """As `Client`, for any number of event loops.

    IDs that the client holds are returned at once. Requests run on the client's own threads.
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
    ) -> AsyncSequence:
        """Returns a handle, without calling the cluster. See `Client.sequence`."""
        return AsyncSequence(self._local, series_name(name, scope, date))

    async def close(self) -> None:
        """Closes the connections. The IDs that the client still holds are never issued."""
        self._local.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
