"""Draw, the one request by which this client gets IDs, as it is written in HTTP and JSON."""

import datetime
import json
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from ._errors import AttemptError, MalformedReplyError, OldNodeError, error_for
from ._ids import MAX_ID, Ids

_MAX_WIDTH = 256


class SeriesName(NamedTuple):
    """What a handle draws on."""

    sequence: str
    scope: str | None = None
    date: datetime.date | None = None


@dataclass(frozen=True)
class Request:
    """The fields of DrawRequest in id.proto, under the names of their query parameters."""

    count: int
    refill: bool = False
    ahead: int = 0
    key: str | None = None
    key_optional: bool = False
    note: str | None = None
    shard_key: int | None = None
    numeric: bool = False


class Limits(NamedTuple):
    """How many IDs a runway should hold, and for how many seconds after their arrival."""

    least: int = 0
    most: int = 0
    max_age: float | None = None


class Reply(NamedTuple):
    mode: str
    ids: Ids
    seen: int
    limits: Limits


def encode(name: SeriesName, request: Request, seen: int, seen_period: datetime.date | None) -> str:
    """Returns the path and query of a request."""
    fields = {
        **vars(request),
        "scope": name.scope,
        "date": name.date,
        "seen": seen,
        "seen_period": seen_period,
    }
    query = {field: "true" if value is True else value for field, value in fields.items() if value}
    if request.shard_key == 0:
        query["shard_key"] = 0
    return f"/v1/sequences/{_path_step(name.sequence)}/draw?{urlencode(query)}"


def encode_ping(sequence: str) -> str:
    """Returns a read that whoever may draw may make. Even its refusal takes a quorum round."""
    return f"/v1/lookup/{_path_step(sequence)}?key=ping"


def _path_step(sequence: str) -> str:
    # As they stand, the names "." and ".." would lead elsewhere in the path.
    return quote(sequence, safe="").replace(".", "%2E")


def decode(request: Request, status: int, body: bytes) -> Reply:
    """Returns the reply to a request, or raises the node's refusal or an AttemptError."""
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):
        message = None
    match message:
        case {"mode": str()} if status == HTTPStatus.OK:
            try:
                return _checked(_reply(message), request)
            except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
                raise MalformedReplyError(f"the reply is malformed: {error!r}") from None
        case {"reason": str(reason), "error": str(text)}:
            if status == HTTPStatus.METHOD_NOT_ALLOWED:
                raise OldNodeError("the cluster is too old for this client: upgrade its nodes")
            raise error_for(reason, text)
    raise AttemptError(
        f"the answer, with HTTP status {status}, is not idraft's: check the scheme and the port"
    )


def _reply(message: dict[str, Any]) -> Reply:
    period = datetime.date.fromisoformat(message["period"]) if "period" in message else None
    if "range" in message:
        shards = _number(message.get("shards", 0))
        ids = Ids(
            values=_range(message["range"], shards),
            shards=shards,
            prefix=_text(message.get("prefix", "")),
            width=_number(message.get("width", 0), most=_MAX_WIDTH),
            period=period,
        )
    else:
        values = [_number(value) for value in _list(message.get("ids", []))]
        texts = [_text(text) for text in _list(message.get("texts", []))]
        ids = Ids(values, texts, period=period)

    runway = message.get("runway", {})
    limits = Limits(
        least=_number(runway.get("least", 0)),
        most=_number(runway.get("most", 0)),
        max_age=_number(runway["max_age_ms"]) / 1000 if "max_age_ms" in runway else None,
    )
    return Reply(message["mode"], ids, _number(message.get("seen", 0), most=2**64 - 1), limits)


def _checked(reply: Reply, request: Request) -> Reply:
    ids = reply.ids
    if not request.refill:
        as_asked = ids.size == request.count
    elif reply.mode == "unique":
        as_asked = ids.size >= max(request.count, 1)
    else:
        as_asked = ids.size == 0
    if not as_asked:
        raise ValueError(f"{ids.size} IDs for a count of {request.count}")
    if ids.texts and len(ids.texts) != ids.size:
        raise ValueError(f"{len(ids.texts)} texts for {ids.size} IDs")
    if request.numeric and ids.size and not ids.values:
        raise ValueError("texts in place of numbers")
    return reply


def _range(message: dict[str, Any], shards: int) -> range:
    first, last = _number(message["first"]), _number(message["last"])
    count, increment = _number(message["count"]), _number(message["increment"])
    values = range(first, last + 1, increment)
    if len(values) != count or values[-1] != last:
        raise ValueError(f"{count} IDs by {increment} do not lead from {first} to {last}")
    if shards and (increment < shards or last + shards - 1 > MAX_ID):
        raise ValueError(f"the range has no room for {shards} shards")
    return values


def _number(value: object, most: int = MAX_ID) -> int:
    number = int(value) if isinstance(value, str) else value
    if type(number) is not int or not 0 <= number <= most:
        raise ValueError(f"{value!r:.40} is no number from 0 to {most}")
    return number


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is no text")
    return value


def _list(value: object) -> list[object]:
    if not isinstance(value, list):
        raise TypeError(f"{value!r:.40} is no list")
    return value
