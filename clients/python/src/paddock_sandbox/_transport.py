"""Makes calls: it encodes them, repeats those that may be repeated, and bounds what comes back."""

from __future__ import annotations

import http.client
import itertools
import json
import os
import random
import ssl
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypeVar
from urllib.parse import quote

from ._decode import decode
from ._endpoint import Endpoint
from ._errors import PaddockError, error_of

_MAX_RETRY_AFTER_SECONDS = 60
_MAX_PROBLEM_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16

Method = Literal["GET", "POST", "PUT", "DELETE"]


@dataclass(frozen=True)
class Call:
    """A request. In its query and its body, None stands for the default."""

    method: Method
    path: Sequence[str]
    """The segments after /v1. Each stays one segment."""
    query: Mapping[str, object] = field(default_factory=dict)
    body: Mapping[str, object] | bytes | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)


class _Page(Protocol):
    @property
    def next_cursor(self) -> str | None: ...


T = TypeVar("T")
P = TypeVar("P", bound=_Page)


class Transport:
    """Safe for threads to share, since each call has a connection of its own."""

    def __init__(self, endpoint: Endpoint, credentials: Mapping[str, str], retries: int, max_bytes: int) -> None:
        for name, value in ("retries", retries), ("max_bytes", max_bytes):
            if not isinstance(value, int) or value < 0:
                raise PaddockError("invalid", f"{name} is {value!r}; give a whole number that is not negative", field=name)
        self._endpoint, self._credentials, self._retries, self._max_bytes = endpoint, credentials, retries, max_bytes

    def json(self, kind: type[T], call: Call) -> T:
        return decode(kind, self.read(call))

    def read(self, call: Call) -> bytes:
        data = bytearray()
        with closing(self.chunks(call)) as chunks:
            for chunk in chunks:
                data += chunk
                self._check_size(len(data))
        return bytes(data)

    def chunks(self, call: Call) -> Generator[bytes, None, None]:
        """Closing it hangs up."""
        for attempt in itertools.count():
            with self._exchange(call) as response:
                if response.status < 300:
                    while chunk := response.read1(_CHUNK_BYTES):
                        yield chunk
                    if response.length:  # read1 takes an early end for the real one
                        raise http.client.IncompleteRead(b"", response.length)
                    return
                after = response.getheader("Retry-After", "")
                error = error_of(response.read(_MAX_PROBLEM_BYTES), response.status, int(after) if after.isdecimal() else None)
            wait = error.retry_after_seconds
            if attempt >= self._retries or wait is None or wait > _MAX_RETRY_AFTER_SECONDS or not _may_repeat(call, error):
                raise error
            time.sleep(wait * random.uniform(1, 1.25))  # callers that were refused together come back apart

    def events(self, kind: type[T], call: Call) -> Generator[T, None, None]:
        """Yields the data of server-sent events. The caller stops at the last, so any other end is an error."""
        partial, failed = b"", False
        with closing(self.chunks(call)) as chunks:
            for chunk in chunks:
                *lines, partial = (partial + chunk).split(b"\n")
                self._check_size(len(partial))
                for line in lines:
                    failed = failed or line == b"event: error"
                    if line.startswith(b"data: "):
                        data = line.removeprefix(b"data: ")
                        if failed:
                            raise error_of(data)
                        yield decode(kind, data)
        raise self._disconnected("the stream ended early")

    def pages(self, kind: type[P], call: Call) -> Iterator[P]:
        """Yields each page of a list, and asks for the next only once that is wanted."""
        while True:
            page = self.json(kind, call)
            yield page
            if not page.next_cursor:
                return
            call = replace(call, query={**call.query, "cursor": page.next_cursor})

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise PaddockError("too_large", f"the answer is over {self._max_bytes} bytes; raise max_bytes, or read a file with files.stream")

    @contextmanager
    def _exchange(self, call: Call) -> Iterator[http.client.HTTPResponse]:
        target, headers = self._endpoint.prefix + _target_of(call), {**call.headers, **self._credentials}
        body = call.body
        if body is not None:
            headers["Content-Type"] = "application/octet-stream" if isinstance(body, bytes) else "application/json"
            body = body if isinstance(body, bytes) else _json_of(body)
        try:
            connection = self._endpoint.connect()
        except (OSError, UnicodeError, http.client.InvalidURL) as cause:  # the last two come of a malformed host name
            raise PaddockError("unreachable", f"cannot reach a daemon at {self._endpoint.name} ({cause}); {self._endpoint.fix}") from cause
        try:
            # The daemon may refuse a body before it has all been sent, and its answer then says why.
            with suppress(ConnectionError, ssl.SSLEOFError):
                connection.request(call.method, target, body, headers)
            with connection.getresponse() as response:
                yield response
        except (OSError, http.client.HTTPException) as cause:
            raise self._disconnected(repr(cause)) from cause
        finally:
            connection.close()

    def _disconnected(self, why: str) -> PaddockError:
        what = f"lost the connection to the daemon at {self._endpoint.name} ({why})"
        return PaddockError("disconnected", f"{what}; its sandboxes carry on, and the call may have taken effect")


def _may_repeat(call: Call, error: PaddockError) -> bool:
    """After full and quota_exceeded nothing was done. After any other, a command may have started."""
    harmless = call.method == "GET" or "Idempotency-Key" in call.headers
    return error.code in ("full", "quota_exceeded") or (harmless and error.status in (429, 503))


def _target_of(call: Call) -> str:
    # A space names nothing, where an empty segment would name the collection.
    path = "/".join(_escape(segment or " ").replace(".", "%2E") for segment in call.path)
    pairs = [
        f"{name}={_escape(str(value).lower() if isinstance(value, bool) else str(value))}"
        for name, values in call.query.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]
    return f"/v1/{path}?{'&'.join(pairs)}" if pairs else f"/v1/{path}"


def _escape(text: str) -> str:
    try:
        return quote(text, safe="")
    except UnicodeError as cause:
        raise PaddockError("invalid", f"{text[:80]!r} has half of a surrogate pair; give whole characters") from cause


def _json_of(body: Mapping[str, object]) -> bytes:
    members = []
    for name, value in body.items():
        try:  # one at a time, so that the error can name its field
            if value is not None:
                members.append(f"{json.dumps(name)}:{json.dumps(value, allow_nan=False, default=_text_of_path)}")
        except (TypeError, ValueError) as cause:
            raise PaddockError("invalid", f"JSON cannot hold {name} ({cause}); give text, finite numbers, lists and dicts", field=name) from cause
    return ("{" + ",".join(members) + "}").encode()


def _text_of_path(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"it has a value of type {type(value).__name__}")
