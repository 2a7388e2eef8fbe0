"""Checks what callers pass, so that a mistake is named at once and costs no request."""

import datetime
import math
import ssl
from collections.abc import Iterable
from urllib.parse import urlsplit

from ._connection import Endpoint
from ._draw import SeriesName
from ._errors import InvalidError
from ._http import Node
from ._ids import MAX_ID
from ._process import Settings
from ._scheduler import Scheduler

MAX_COUNT = 100_000
# Well above the cluster's own limits, which it names. A far longer URL might not reach it.
_MAX_TEXT_BYTES = 1024
_EXAMPLE = "http://127.0.0.1:7402"


def settings_for(
    urls: Iterable[str],
    token: str | None,
    ssl_context: ssl.SSLContext | None,
    timeout: float,
    runway: float,
) -> Settings:
    if isinstance(urls, str) or not isinstance(urls, Iterable):
        raise InvalidError(f"endpoints must be a list of URLs, such as [{_EXAMPLE!r}]")
    if ssl_context is not None and not isinstance(ssl_context, ssl.SSLContext):
        raise InvalidError("ssl_context must be an SSLContext: see ssl.create_default_context")
    endpoints = [_endpoint(url, ssl_context) for url in urls]
    if not endpoints:
        raise InvalidError(f"endpoints is empty: list the nodes' URLs, such as {_EXAMPLE}")
    secret = None if token is None else _token(token)
    if not _is_seconds(timeout) or timeout == 0:
        raise InvalidError(f"timeout must be a number of seconds above 0, not {timeout!r}")
    if not _is_seconds(runway):
        raise InvalidError(f"runway must be a number of seconds, 0 or more, not {runway!r}")
    return Settings(
        lambda guard: [Node(each, secret, guard) for each in endpoints], Scheduler, timeout, runway
    )


def series_name(name: str, scope: str | None, date: datetime.date | None) -> SeriesName:
    _check_text("the sequence's name", name)
    if scope is not None:
        _check_text("scope", scope)
    # The day of a datetime depends on the sequence's time zone, which only the cluster knows.
    if isinstance(date, datetime.datetime) or not isinstance(date, datetime.date | None):
        raise InvalidError(f"date must be a datetime.date, not {date!r}")
    return SeriesName(name, scope, date)


def check_call(count: int, key: str | None, note: str | None, shard_key: int | None) -> None:
    _check_integer("count", count, 1, MAX_COUNT)
    if key is not None:
        _check_text("key", key)
    if note is not None:
        _check_text("note", note)
    if shard_key is not None:
        _check_integer("shard_key", shard_key, 0, MAX_ID)


def _endpoint(url: str, ssl_context: ssl.SSLContext | None) -> Endpoint:
    if not isinstance(url, str):
        raise InvalidError(f"an endpoint must be a URL such as {_EXAMPLE}, not {type(url)}")
    url = url.strip()
    if "@" in url or "?" in url:  # the message leaves it out, since it may hold a secret
        raise InvalidError("an endpoint has a user or a query: pass a secret as the token")
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError as error:
        raise InvalidError(f"endpoint {url!r} is no URL: {error}") from None
    if parts.scheme not in ("http", "https") or not host or " " in url or not url.isprintable():
        raise InvalidError(f"endpoint {url!r} must be a node's HTTP address, such as {_EXAMPLE}")
    if parts.path.strip("/") or parts.fragment:
        raise InvalidError(f"endpoint {url!r} must end after the port")
    if parts.scheme == "https":
        return Endpoint(url, host, port or 443, ssl_context or ssl.create_default_context())
    if ssl_context:
        raise InvalidError(f"endpoint {url!r} would not use ssl_context: write https://")
    return Endpoint(url, host, port or 80, None)


def _token(token: str) -> str:
    """Returns the token without what a file adds to it. No message may show it."""
    if not isinstance(token, str):
        raise InvalidError(f"token must be a str, not {type(token).__name__}")
    secret = token.removeprefix("\N{BYTE ORDER MARK}").strip()
    if not secret:
        raise InvalidError("token is empty: pass None to send none")
    if not all("!" <= character <= "~" for character in secret):
        raise InvalidError("token must be ASCII, with no space or line break within it")
    return secret


def _is_seconds(value: float) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


def _check_text(what: str, value: str) -> None:
    if not isinstance(value, str) or not value:
        raise InvalidError(f"{what} must be a str that is not empty, not {value!r}")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise InvalidError(f"{what} is not valid Unicode: {value!r}") from None
    if size > _MAX_TEXT_BYTES:
        raise InvalidError(f"{what} is too long, at {size} bytes")


def _check_integer(what: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise InvalidError(f"{what} must be an int from {least} to {most}, not {value!r}")
