"""Trains a candidate for `verdictd train`: tells of its splits and its categories, tests it and keeps it."""

import gc
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from verdictd.base.commands import actor, needing_train_extra
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, print_table, progress_bar
from verdictd.base.vocabulary import STANDARD_CATEGORIES
from verdictd.engine.deciding import Snapshot
from verdictd.features.models import looks, registry, releases
from verdictd.model.artefact import save_model
from verdictd.model.scorer import Model
from verdictd.policy.loader import load_policy
from verdictd.training.dataset import Dataset, TooFewLabelsError
from verdictd.training.fit import MIN_SITES_FOR_A_CATEGORY, fit
from verdictd.training.inputs import LabelSources
from verdictd.training.judging import judge, rows_to_judge
from verdictd.training.scorecard import Scorecard, print_scorecards
from verdictd.training.splits import Splits, make_splits


def read_splits(
    sources: LabelSources,
    held_out: Sequence[Path | None],
    base: Model | None,
    state: StateFolder,
    database_url: str | None,
    *,
    by_time: bool,
) -> Splits:
    """Reads, splits and describes the labels. `held_out` names the validation and test files, if any."""
    known = base.categories if base else ()
    gc.disable()  # millions of rows, and no cycle among them
    data = sources.read(state, database_url, known, timed=by_time)
    given = [
        LabelSources([path], label_map=sources.label_map).read(state, None, known) if path else None
        for path in held_out
    ]
    splits = make_splits(data, *given, by_time=by_time)
    gc.freeze()
    gc.enable()
    rows = []
    for name, part in splits.named.items():
        counts = len(part), len(set(part.sites)), *part.counts.values()
        rows.append([name, *(f"{count:,}" for count in counts), part.fingerprint])
    print_table("Splits", ["", "rows", "sites", *splits.train.classes, "fingerprint"], rows)
    if dropped := sum(len(part) for part in (data, *given) if part) - sum(map(len, splits.named.values())):
        why = "as local hosts or unclear wrapped links, or since their site is in an earlier split"
        notice(f"Rows left out {why}: {dropped:,}")
    return splits


def train(
    splits: Splits, base: Model | None, seed: int, notes: str, out: Path | None, test_name: str
) -> tuple[Model, Scorecard | None]:
    """Fits a model, writes it to `out` if that is given, and scores it on the test split."""
    notice(f"Improving model {base.version}" if base else "Training from scratch")
    with progress_bar() as progress, needing_train_extra("verdictd train"):
        model = fit(splits.train, splits.validation, base=base, seed=seed, notes=notes, progress=progress)
    if out:
        save_model(model, out)
    _tell_categories(model, base, splits.train)
    print(f"Trained model {model.version}{f', written to {out}' if out else ''}\n")
    card, snapshot = None, Snapshot(load_policy(None).without_rules(), model)
    if splits.test:
        with suppress(TooFewLabelsError):  # that is no reason to lose the model
            rows = rows_to_judge(splits.test, [snapshot.policy.top_level], notice)
            card = judge(snapshot, rows).scorecard(test_name)
            print_scorecards(f"On {test_name}, at the default BLOCK threshold", [card])
    if card and out:
        card.save_beside(out)
    return model, card


def _tell_categories(model: Model, base: Model | None, train: Dataset) -> None:
    """Says of each label that is new to the model whether it became a category, and if not, why."""
    named = train.take([url.address is None for url in train.urls])  # an IP address teaches nothing
    for name in train.classes[1:]:
        if name in (base.categories if base else STANDARD_CATEGORIES):
            continue
        sites = named.site_count(name)
        if name in model.categories:
            print(f"Learned the new category `{name}` from {sites:,} sites.")
        else:
            needed = f"a new category needs {MIN_SITES_FOR_A_CATEGORY:,} training sites"
            notice(f"Left out the label `{name}`: {needed}, and it has {sites:,}")


def register(
    model: Model, splits: Splits, card: Scorecard | None, state: StateFolder, database_url: str | None
) -> None:
    seen = np.concatenate([splits.train.keys, splits.validation.keys])
    with tempfile.TemporaryDirectory() as folder, releases.opened_registry(state, database_url) as database:
        save_model(model, path := Path(folder, "model.safetensors"))
        version = registry.register(database, path, "trained", actor(), seen)
        if card:
            with database.write() as connection:
                looks.record_look(connection, "train", card)
    print(f"Registered {version} as a candidate. To release it: verdictd models promote {version} [FILE]...")
