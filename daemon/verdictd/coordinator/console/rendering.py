"""Fills the templates, and writes times, addresses and figures for them. All that goes in is escaped."""

import math
import time
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any
from urllib.parse import urlencode

import jinja2
from aiohttp import web

from verdictd.policy.times import format_moment
from verdictd.quality.formats import decimal, percent

PREFIX = "/console"
#: A page needs one line here: its path, its title, the right that it needs, and the module with its `routes`.
MENU = (
    ("", "Overview", "read", "overview"),
    ("review", "Review", "label", "review"),
    ("lookup", "Look up", "read", "lookup"),
    ("log", "Blocks", "unblock", "log"),
    ("overrides", "Overrides", "read", "lookup"),
    ("quality", "Quality", "read", "quality"),
    ("models", "Models", "read", "records"),
    ("history", "History", "read", "records"),
)


def link(page: str, /, **fields: object) -> str:
    query = urlencode({name: value for name, value in fields.items() if value is not None})
    return f"{PREFIX}/{page}?{query}" if query else f"{PREFIX}/{page}"


def _score(value: float | None) -> str:
    """Cuts and never rounds, so that no score seems to have reached a threshold that it is under."""
    return decimal(math.nan if value is None else int(value * 1000) / 1000)


def _counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def _address_parts(url: str) -> tuple[str, str]:
    """Returns the host and the rest. With no scheme, nothing that they are pasted into makes a link."""
    host, slash, path = (url.partition("://")[2] or url).partition("/")
    return host, slash + path if path else ""


class Renderer:
    def __init__(self, zone: Callable[[], tzinfo | None]) -> None:
        self._zone = zone
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("verdictd.coordinator.console"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
        )
        self._templates.globals |= {"link": link, "MENU": MENU}
        self._templates.filters |= {
            "percent": percent,
            "decimal": decimal,
            "score": _score,
            "number": "{:,.0f}".format,
            "counted": _counted,
            "address_parts": _address_parts,
            "utc": format_moment,
            "clock": self._clock,
        }

    def page(self, template: str, status: int, **context: Any) -> web.Response:
        text = self._templates.get_template(template).render(zone=self._clock(time.time(), "%Z"), **context)
        body, headers = text.encode(errors="replace"), {"Cache-Control": "no-store"}
        return web.Response(
            body=body, status=status, content_type="text/html", charset="utf-8", headers=headers
        )

    def _clock(self, at: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
        zone = self._zone()
        return datetime.fromtimestamp(at, zone).astimezone(zone).strftime(pattern)
