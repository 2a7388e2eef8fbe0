"""IDs as a node hands them over, and their final forms."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

MAX_ID = 2**63 - 1


class Ids(NamedTuple):
    """IDs of one reply. Text-only IDs have no values, and plain numbers have no texts."""

    values: Sequence[int] = ()
    texts: Sequence[str] = ()
    # Unless it is 0, each value is the first of this many numbers, of which one becomes the ID.
    shards: int = 0
    prefix: str = ""
    width: int = 0
    period: datetime.date | None = None

    @property
    def size(self) -> int:
        return len(self.values) or len(self.texts)

    def cut(self, start: int, stop: int) -> "Ids":
        values, texts, shards, prefix, width, period = self
        return Ids(values[start:stop], texts[start:stop], shards, prefix, width, period)

    def as_numbers(self, shard_key: int | None) -> Sequence[int]:
        if not self.shards:
            return self.values
        return [in_shard(value, self.shards, shard_key) for value in self.values]

    def as_texts(self, shard_key: int | None) -> Sequence[str]:
        return self.texts or [
            self.prefix + str(number).zfill(self.width) for number in self.as_numbers(shard_key)
        ]


def in_shard(value: int, shards: int, shard_key: int | None) -> int:
    """Returns the ID of a value. Without a key, successive values go round the shards."""
    return value + (value // shards if shard_key is None else shard_key) % shards
