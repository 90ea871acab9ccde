"""A route takes an `HttpRequest` and gives a `Reply`. Both are plain values that know of no socket."""

from dataclasses import dataclass
from typing import Any, Self

import orjson
from yarl import URL

from verdictd.base.errors import EngineError, LimitError, UserError
from verdictd.base.vocabulary import MAX_BATCH_ITEMS

JSON_TYPE = b"Content-Type: application/json\r\n"
TEXT_TYPE = b"Content-Type: text/plain; charset=utf-8\r\n"
RETRY_HEADER = b"Retry-After: 5\r\n"

#: Once parsed, a body of tiny values would take twenty times its size.
_MAX_JSON_VALUES = 1_000_000


@dataclass(slots=True)
class HttpRequest:
    method: bytes
    #: This is the path and query as they were sent, with nothing decoded or resolved.
    target: bytes
    #: Names are in lower case. The values of a header that came several times stand on a line each.
    headers: dict[bytes, bytes]
    version: str
    keep_alive: bool
    body: bytes = b""

    @property
    def path(self) -> bytes:
        return self.target.partition(b"?")[0]

    def query(self) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        text = self.target.partition(b"#")[0].partition(b"?")[2].decode(errors="surrogateescape")
        for name, value in URL.build(query_string=text, encoded=True).query.items():
            values.setdefault(name, []).append(value)
        return values

    def header(self, name: bytes, default: bytes = b"") -> str:
        """Returns nothing for a header that came twice, since one of the two would be a proxy's client's."""
        value = self.headers.get(name, default).rstrip(b" \t").decode("utf-8", "surrogateescape")
        return "" if "\n" in value else value

    def last_of(self, name: bytes) -> str | None:
        """Returns the last item of a header's list. A proxy added that one, and its client the others."""
        if (value := self.headers.get(name)) is None:
            return None
        return value.replace(b"\n", b",").rpartition(b",")[2].strip().decode("utf-8", "surrogateescape")


@dataclass(slots=True)
class Reply:
    status: int
    #: These whole lines are sent as they are, so they must never hold a client's raw text.
    headers: bytes = b""
    body: bytes = b""

    @classmethod
    def error(cls, status: int, message: str, headers: bytes = b"") -> Self:
        return cls(status, JSON_TYPE + headers, orjson.dumps({"error": message}))

    @classmethod
    def of(cls, error: UserError | EngineError) -> Self:
        return cls.error(status_of(error), str(error))


class ForbiddenError(UserError):
    """This caller may not use the route."""


def status_of(error: UserError | EngineError) -> int:
    if isinstance(error, EngineError):
        return 500
    return 413 if isinstance(error, LimitError) else 403 if isinstance(error, ForbiddenError) else 400


def parse_json(body: bytes) -> Any:
    if len(body) > _MAX_JSON_VALUES and body.count(b",") > _MAX_JSON_VALUES:
        raise LimitError(f"the body holds too many values; the limit is {MAX_BATCH_ITEMS:,} items")
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise UserError(f"the body is not valid JSON: {error}") from None
