"""This module turns tickets into pages. All words are in the templates, which `--templates` can replace."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import jinja2

from verdictd.base.errors import UserError
from verdictd.engine.tickets import Ticket
from verdictd.urls.canonical import parse_url
from verdictd.web.messages import Reply

MAX_NOTE_LENGTH = 300

Notice = Literal[
    "reported", "too_many", "unavailable", "expired", "not_yours", "no_continue", "unreadable", "not_found"
]

_OWN_TEMPLATES = Path(__file__).with_name("templates")
_HEADERS = (
    b"Content-Type: text/html; charset=utf-8\r\n"
    # No script runs, and no other site can lay its own page over the continue button.
    b"Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    b"base-uri 'none'; frame-ancestors 'none'\r\n"
    b"X-Content-Type-Options: nosniff\r\n"
    b"Referrer-Policy: no-referrer\r\n"
    b"Cache-Control: no-store\r\n"
)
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
        self._escape: Callable[..., str] = self._templates.filters["escape"]
        self._with_blanks = lru_cache(maxsize=256)(self._render_with_blanks)
        self._try_each()

    def refusal(self, ticket: Ticket, sealed: str | None, base: str) -> Reply:
        """Without `sealed` there is nowhere to send a form, and the page has none."""
        if self._folder:
            page = self._render_refusal(_facts(ticket, sealed), base)
        else:
            kind = ticket.verdict, ticket.category, ticket.reason, ticket.may_continue, ticket.schedule
            start, end = self._with_blanks(*kind, sealed is not None, base)
            host = self._escape(parse_url(ticket.url).host).encode()
            page = start + host + (sealed or "").encode().join(end)
        return Reply(403, b"%sX-Verdict: %s\r\n" % (_HEADERS, ticket.verdict.encode()), page)

    def warnings(self, tickets: Sequence[tuple[Ticket, str]] | None) -> Reply:
        """`tickets` is None if there is no telling who is asking."""
        listed = [_facts(*each) for each in tickets or ()]
        page = self._render("warnings.html", base="", warnings=listed, known=tickets is not None)
        return Reply(200, _HEADERS, page)

    def notice(self, notice: Notice, status: int, headers: bytes = b"") -> Reply:
        return Reply(status, _HEADERS + headers, self._render("notice.html", notice=notice))

    def _render_with_blanks(
        self,
        verdict: str,
        category: str | None,
        reason: str,
        may_continue: bool,
        schedule: str,
        has_forms: bool,
        base: str,
    ) -> tuple[bytes, list[bytes]]:
        """Returns a built-in page up to its host, and the rest cut at each ticket.

        Rendering costs several decisions, and those are all that differs between two pages of a kind.
        """
        kind = _SAMPLE._replace(verdict=verdict, category=category, reason=reason, may_continue=may_continue)
        facts = _facts(kind._replace(schedule=schedule), "\0" if has_forms else None) | {"host": "\0"}
        start, *end = self._render_refusal(facts, base).split(b"\0")
        return start, end

    def _render_refusal(self, facts: dict[str, Any], base: str) -> bytes:
        return self._render(f"{facts['verdict'].lower()}.html", base=base, max_note=MAX_NOTE_LENGTH, **facts)

    def _render(self, name: str, **values: Any) -> bytes:
        return self._templates.get_template(name).render(values).encode(errors="replace")

    def _try_each(self) -> None:
        """Lets a slip in a template stop the start, and not somebody's lesson."""
        try:
            self.refusal(_SAMPLE, "sealed", "")
            self.refusal(_SAMPLE._replace(verdict="BLOCK", category=None, may_continue=False), "sealed", "")
            self.refusal(_SAMPLE._replace(verdict="BLOCK", schedule="Exam"), "sealed", "")
            self.refusal(_SAMPLE._replace(category="any_other", schedule="Exam"), None, "")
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
        "schedule": ticket.schedule,
        "may_continue": ticket.may_continue and sealed is not None,
        "ticket": sealed,
    }
