"""Good URLs for the places where public lists are thin, made from `examples.toml`.

They are model-labelled: they are trained on, and count in no figure.
"""

import re
import tomllib
from importlib.resources import files

import numpy as np

from verdictd.training.dataset import MODEL_LABELLED, Dataset

_SLOT = re.compile(r"<(\w+)>")
# They are there to balance a large corpus, and would swamp a small one.
_ROWS_FOR_AN_EXAMPLE = 130
_ROWS_FOR_REAL_SITES = 100_000


def written() -> dict[str, list[str]]:
    """Each list of the file, by name."""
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
    """Names with words that harmful sites use too, as many as suit a training set of `rows`."""
    names = expand("made_up", rows // _ROWS_FOR_AN_EXAMPLE, random)
    hosts = [name.replace("_", "-" if random.random() < 0.2 else "") for name in names]
    return Dataset.of(((host, "benign") for host in hosts), MODEL_LABELLED)


def real_sites(rows: int) -> Dataset:
    """These helplines and health services must never be refused."""
    hosts = written()["real"] if rows >= _ROWS_FOR_REAL_SITES else []
    return Dataset.of(((host, "benign") for host in hosts), MODEL_LABELLED)
