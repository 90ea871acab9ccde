"""Says which words are labels, and turns a published file's own words into them.

Nothing is guessed: 1 means phishing in some data sets and legitimate in others. An error shows the option
with which the user says what was meant.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from shlex import quote
from typing import Self

from verdictd.base.errors import UserError
from verdictd.base.vocabulary import STANDARD_CATEGORIES

STANDARD_LABELS = ("benign", *STANDARD_CATEGORIES, "unsure")
SKIP = "skip"
_CATEGORY_NAME = re.compile(r"(?!any$)[^\W\d_][\w -]{0,63}")
#: Other people's data sets say these for "benign". As a category, they would have good sites blocked.
_BENIGN = re.compile(
    r"benign|good|safe|clean|legit(imate)?|normal|allow(ed)?|ok|ham|harmless"
    r"|no[nt]?[ _-]?(phish(ing)?|malicious|malware|adult|porn|gambling|spam)"
)
_HARMFUL = ("bad", "malicious", "harmful", "unsafe", "phish")
_NO_ANSWER = ("", "unknown", "none", "null", "nan", "inf", "na", "n/a", SKIP)
_YES_OR_NO = ("yes", "no", "y", "n", "true", "false", "positive", "negative")
_CODES = {*_YES_OR_NO, "-1", "0", "1", "-1.0", "0.0", "1.0"}
_HEADING_OF_CODES = re.compile(
    r"(label|class|type|status|result|verdict|target|phish|malic|malware|spam|bad|benign|legit|safe|^y$)"
    r"(?!.*(id|url)$)",
    re.I,
)
#: A column with more values than this holds something other than labels.
MOST_LABELS = 12


@dataclass(frozen=True)
class LabelMap:
    """This is how the user said that label files are to be read."""

    #: Each of a file's own labels gives one of ours, or `SKIP`.
    names: Mapping[str, str] = field(default_factory=dict)
    #: This heading holds the labels, in the files that have it.
    column: str = ""

    @classmethod
    def of_options(cls, pairs: Sequence[str] | None, column: str | None) -> Self:
        names: dict[str, str] = {}
        for pair in pairs or ():
            old, equals, new = map(str.strip, pair.lower().rpartition("="))
            if not (equals and new) or "=" in old:
                raise UserError(
                    "--map-label takes one OLD=NEW, such as bad=phishing or spam=skip; repeat it for more"
                )
            if names.setdefault(old, new) != new:
                raise UserError(f"--map-label makes {old!r} both {names[old]!r} and {new!r}")
        return cls(names, column or "")

    def check_new_labels(self, check: Callable[[str], None]) -> None:
        for new in sorted({*self.names.values()} - {*STANDARD_LABELS, SKIP}):
            try:
                check(new)
            except UserError as error:
                raise UserError(f"--map-label: {error}") from None


AS_WRITTEN = LabelMap()


def check_label(label: str, known: Collection[str] = ()) -> None:
    """Raises `UserError` unless the label is a known one, or could be the name of a new category."""
    labels = list(dict.fromkeys((*STANDARD_LABELS, *known)))
    if label in labels:
        return
    if meant := _meant(label, labels):
        raise UserError(f"{label!r} is no label; did you mean {meant!r}?")
    if not _CATEGORY_NAME.fullmatch(label) or label in (*_HARMFUL, *_NO_ANSWER, *_YES_OR_NO):
        found = f"{label[:40]!r} is no label" if label else "the label is missing"
        raise UserError(f"{found}; use one of {', '.join(labels)}, or a word that names a new category")


def _meant(label: str, labels: Collection[str]) -> str | None:
    # A slip changes a word's length by one at most: `gamblng` is one, and `gaming` is not.
    close = get_close_matches(label, [each for each in labels if abs(len(each) - len(label)) <= 1], 1, 0.8)
    return close[0] if close else "benign" if _BENIGN.fullmatch(label) else None


def label_columns(columns: Mapping[str, set[str]]) -> list[str]:
    """Returns the headings whose values look like labels: words if there are any, and else 0, 1 and the like.

    `ok` and `normal` show nothing alone, since a server's status or a priority may be called so.
    """
    worded = [
        heading
        for heading, values in columns.items()
        if ("benign" in values or len(values) <= MOST_LABELS)
        and any(_is_harmful(value) or _BENIGN.fullmatch(value) for value in values - {"ok", "normal"})
    ]
    return worded or [
        heading
        for heading, values in columns.items()
        if values and values <= _CODES and _HEADING_OF_CODES.search(heading)
    ]


def contradicts(values: set[str], label: str) -> bool:
    """Tells whether a column of labels says that some rows are good where `label` is bad, or the reverse."""
    is_opposite = _is_harmful if label == "benign" else _BENIGN.fullmatch
    return any(map(is_opposite, values)) or len(values & _CODES) > 1


def _is_harmful(label: str) -> bool:
    return label in _HARMFUL or label in STANDARD_CATEGORIES


def advice_on(refused: Collection[str], accepted: Collection[str]) -> str:
    """Returns the options that would have a file read, given all of its labels that were refused."""
    plain = {
        label: _meant(label, accepted) or ("phishing" if label in _HARMFUL else SKIP) for label in refused
    }
    codes = sorted(
        label for label in refused if label in _YES_OR_NO or re.fullmatch(r"[+-]?\d+([.,]0+)?", label)
    )

    def options(chosen: dict[str, str]) -> str:
        return " ".join(
            f"--map-label {quote(f'{old}={new}')}" for old, new in sorted((plain | chosen).items())
        )

    if not codes:
        lines = [f"To say what the file's labels mean, add: {options({})}"]
    else:
        lines = [
            f"Data sets differ in what they mean by {' and '.join(codes)}, so see what its publisher says."
        ]
        for good in codes:
            chosen = {code: "benign" if code == good else "phishing" for code in codes}
            lines.append(f"If {good} is the label of good sites, add: {options(chosen)}")
        if len(codes) == 1:
            lines.append(f"If it is that of harmful ones, add: {options({codes[0]: 'phishing'})}")
    return "\n".join([*lines, f"After `=` put the label that is right, or `{SKIP}` to leave those rows out."])
