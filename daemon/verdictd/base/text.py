"""This module cleans text that comes in from people, or goes out to a log, a terminal or a spreadsheet."""

import difflib
import re

from verdictd.base.errors import UserError

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Control characters are spelt out, as in `\x1b`."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def as_typed(argument: str) -> str:
    """Returns a command's argument, whatever the locale."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def as_meant(text: str) -> str:
    """Returns a value without the curly quotes and invisible marks that pasting leaves around it."""
    if "\ufffd" in text:
        raise UserError(f"{text[:80]!r} is not UTF-8; save the file in that encoding")
    return text.strip().strip("\u2018\u2019\u201c\u201d\u201e\u200b\u200e\u200f\u2060\ufeff")


# A spreadsheet that is set to split at semicolons starts a cell after each, whatever the quotes say.
_FORMULA_START = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def as_text(cell: str) -> str:
    """An apostrophe goes before whatever would be run as a formula."""
    return _FORMULA_START.sub("'", printable(cell))


def suggestion(word: str, known: set[str], likeness: float = 0.6) -> str:
    close = difflib.get_close_matches(word[:80], sorted(known - {word}), n=1, cutoff=likeness)
    return f"; did you mean `{close[0]}`?" if close else ""
