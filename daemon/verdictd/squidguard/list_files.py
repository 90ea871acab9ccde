"""This module finds the files that a configuration names, and rewrites their GNU expressions for RE2."""

import re
from pathlib import Path

import re2

from verdictd.lists.sources import lines_in
from verdictd.policy.own_lists import regex_options
from verdictd.squidguard.syntax import Notes, Statement


def find_list(statement: Statement, owner: str, home: Path, notes: Notes) -> Path | None:
    """Returns None, and leaves a note, if there is no such file."""
    name = statement.arguments[-1] if statement.arguments else "-"
    path = home / (f"dest/{owner}/{statement.keyword}" if name == "-" else name)
    if not path.is_file():
        compiled_only = path.with_name(f"{path.name}.db").exists()
        hint = "its .db file can't be read" if compiled_only else "--dbhome says where the lists are"
        notes.left_out(statement.line, f"`{statement.keyword}`: there is no file {path}; {hint}")
        return None
    if (changes := path.with_name(f"{path.name}.diff")).exists():
        notes.left_out(statement.line, f"the changes in {changes}; make them in {path.name} itself")
    return path


_DIALECT = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|\{,")
_REWORDED = {r"\<": r"\b", r"\>": r"\b", r"\`": "^", r"\'": "$", "{,": "{0,"}
_SHARED_ESCAPES = "bBdDsSwW123456789"
_CHANGES = {
    re.compile(r"\\[dD]"): r"`\d` now means a digit, which it doesn't in squidGuard",
    re.compile(r":\\?/\\?/|^\(?\^\(?http"): "this now sees the URL's scheme too, which squidGuard hides",
    re.compile(r"(?<!\[):\(?(?:\d|\[0-9|\[\[:digit)"): "a regex doesn't see the port; an entry can name one",
}


def read_expressions(path: Path, notes: Notes) -> list[str]:
    expressions = []
    for number, line in enumerate(lines_in(path), 1):
        if not line.strip() or line.startswith("#"):
            continue
        expression = translate(line)
        if fault := _fault(expression):
            notes.in_list(path, number, "left out", fault)
            continue
        expressions.append(expression)
        for sign, cause in _CHANGES.items():
            if sign.search(expression):
                notes.in_list(path, number, "changed", cause)
    return expressions


def translate(expression: str) -> str:
    return _DIALECT.sub(lambda found: _reword(found[0]), expression)


def _reword(part: str) -> str:
    if part[0] == "[":  # between brackets, a backslash is itself
        return part.replace("\\", "\\\\")
    if part in _REWORDED:
        return _REWORDED[part]
    return part[1] if part[1].isalnum() and part[1] not in _SHARED_ESCAPES else part


def _fault(expression: str) -> str | None:
    try:
        search = re2.compile(expression, regex_options()).search
    except re2.error as error:
        return f"RE2 refuses the expression ({error.args[0].decode(errors='replace')})"
    if not search("_._/") and (search("http://_._/") or search("https://_._/")):
        return "the expression would match the scheme of every URL, which squidGuard hides from it"
    return None
