"""Other people's text, made safe for a CSV file that a spreadsheet will open."""

import re

from verdictd.base.text import printable

# A spreadsheet that is set to split at semicolons starts a cell after each, whatever the quotes say.
_FORMULA_START = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def as_text(cell: str) -> str:
    """An apostrophe goes before whatever would be run as a formula."""
    return _FORMULA_START.sub("'", printable(cell))
