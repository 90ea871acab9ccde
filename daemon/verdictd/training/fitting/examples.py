"""This module makes up URLs from `examples.toml`, for the places where public lists are thin.

They are model-labelled: they are trained on, and count in no figure.
"""

import re
import tomllib
from importlib.resources import files

import numpy as np

from verdictd.training.dataset import MODEL_LABELLED, Dataset

_SLOT = re.compile(r"<(\w+)>")
#: The label of each list's hosts, and their number for each real row. More would swamp the real ones.
_MADE_UP = {
    "sensitive_site": ("benign", 0.0082),
    "learner_site": ("benign", 0.004),
    "adult_site": ("adult", 0.003),
    "gambling_site": ("gambling", 0.0027),
}
_ROWS_FOR_REAL_SITES = 100_000


def written() -> dict[str, list[str]]:
    """Returns each list of the file, by name."""
    lists = tomllib.loads(files(__package__).joinpath("examples.toml").read_text("utf-8"))
    return {name: text.split() for name, text in lists.items()}


def expand(name: str, count: int, random: np.random.Generator) -> list[str]:
    """Draws from one list. `<other>` in an entry stands for a draw from that list."""
    lists = written()

    def draw(name: str) -> str:
        entries = lists[name]
        return _SLOT.sub(lambda slot: draw(slot[1]), entries[int(random.random() * len(entries))])

    return [draw(name) for _ in range(count)]


def made_up_sites(rows: int, random: np.random.Generator) -> Dataset:
    """These are as many as suit a training set of `rows`."""
    pairs = (
        (host.replace("_", "-" if random.random() < 0.2 else ""), label)
        for name, (label, share) in _MADE_UP.items()
        for host in expand(name, int(rows * share), random)
    )
    return Dataset.of(pairs, MODEL_LABELLED)


def ordinary_names(count: int, random: np.random.Generator) -> list[str]:
    """Returns names of many kinds, without a suffix, for a new category to be told apart from."""
    hosts = [host for name in _MADE_UP for host in expand(name, count // len(_MADE_UP), random)]
    return [host.partition(".")[0].replace("_", "") for host in hosts]


def real_sites(rows: int) -> Dataset:
    """These helplines and health services must never be refused."""
    hosts = written()["real"] if rows >= _ROWS_FOR_REAL_SITES else []
    return Dataset.of(((host, "benign") for host in hosts), MODEL_LABELLED)
