"""The Python client of idraft.

    client = idraft.Client(["http://127.0.0.1:7402"])
    client.sequence("orders").next()

Make one client for each cluster, and share it among threads and forked processes.

A call goes from its `Sequence` (_client) to this process's state (_process, guarded by _fork).
There the `Runway` answers from memory if it can. Otherwise the `Series` makes a Draw request
(_draw) and checks the reply against what it has seen, `Failover` chooses the nodes to try, and
_http carries the request. The nodes mint, scramble and format every ID.
"""

import pkgutil

from ._async import AsyncClient, AsyncSequence
from ._client import Client, Issued, Sequence
from ._errors import (
    BackwardsError,
    ClockError,
    ConflictError,
    DeniedError,
    ExhaustedError,
    IdraftError,
    InvalidError,
    KeyReusedError,
    LimitError,
    NotFoundError,
    UnauthenticatedError,
    UnavailableError,
)

# Stubs generated from idraft's .proto files are named idraft.v1. This package must not hide them.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "AsyncClient",
    "AsyncSequence",
    "BackwardsError",
    "Client",
    "ClockError",
    "ConflictError",
    "DeniedError",
    "ExhaustedError",
    "IdraftError",
    "InvalidError",
    "Issued",
    "KeyReusedError",
    "LimitError",
    "NotFoundError",
    "Sequence",
    "UnauthenticatedError",
    "UnavailableError",
]
