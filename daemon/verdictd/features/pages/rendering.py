"""Turns tickets into pages. The words are all in the templates, which `--templates` replaces one by one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import jinja2
from aiohttp import web

from verdictd.base.errors import UserError
from verdictd.engine.tickets import Ticket
from verdictd.urls.canonical import parse_url

MAX_NOTE_LENGTH = 300

Notice = Literal[
    "reported", "too_many", "unavailable", "expired", "not_yours", "no_continue", "unreadable", "not_found"
]

_OWN_TEMPLATES = Path(__file__).with_name("templates")
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    # No script runs, and no other site can lay its own page over the continue button.
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_SAMPLE = Ticket(
    0, "http://a.example/", "192.0.2.1", "", "a.example", "default", "WARN", "adult", "model", True, ""
)


class Pages:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        loader = jinja2.FileSystemLoader([*filter(None, [folder]), _OWN_TEMPLATES], encoding="utf-8-sig")
        self._templates = jinja2.Environment(
            loader=loader, autoescape=True, auto_reload=False, trim_blocks=True, lstrip_blocks=True
        )
        self._try_each()

    def refusal(self, ticket: Ticket, sealed: str | None, base: str) -> web.Response:
        """Without `sealed` there is nowhere to send a form, and the page has none."""
        name = f"{ticket.verdict.lower()}.html"
        reply = self._reply(name, 403, base=base, max_note=MAX_NOTE_LENGTH, **_facts(ticket, sealed))
        reply.headers["X-Verdict"] = ticket.verdict
        return reply

    def warnings(self, tickets: Sequence[tuple[Ticket, str]] | None) -> web.Response:
        """None if there is no telling who is asking."""
        listed = [_facts(*each) for each in tickets or ()]
        return self._reply("warnings.html", 200, base="", warnings=listed, known=tickets is not None)

    def notice(self, notice: Notice, status: int) -> web.Response:
        return self._reply("notice.html", status, notice=notice)

    def _reply(self, name: str, status: int, **values: Any) -> web.Response:
        page = self._templates.get_template(name).render(values)
        return web.Response(body=page.encode(errors="replace"), status=status, headers=_HEADERS)

    def _try_each(self) -> None:
        """So that a slip in a template stops the start, and not somebody's lesson."""
        try:
            self.refusal(_SAMPLE, "sealed", "")
            self.refusal(_SAMPLE._replace(verdict="BLOCK", category=None, may_continue=False), "sealed", "")
            self.warnings([(_SAMPLE, "sealed")])
            self.notice("reported", 200)
        except jinja2.TemplateSyntaxError as error:
            raise UserError(f"{error.filename}:{error.lineno}: {error.message}") from None
        except (jinja2.TemplateError, ValueError, TypeError, RecursionError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise UserError(f"a template in {self._folder} can't be used: {cause}") from None


def _facts(ticket: Ticket, sealed: str | None) -> dict[str, Any]:
    url = parse_url(ticket.url)
    return {
        "url": url.redacted,
        "host": url.host,
        "site": ticket.site,
        "verdict": ticket.verdict,
        "category": ticket.category,
        "reason": ticket.reason,
        "group": ticket.group,
        "may_continue": ticket.may_continue and sealed is not None,
        "ticket": sealed,
    }
