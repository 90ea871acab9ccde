"""Judges models on labels for `evaluate`, `tune`, `models compare` and `models promote`.

The figures are worked out in `training`. This module adds what the registry knows: which rows a model was
trained on, what shadowing showed, and how often a test set has been looked at.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from verdictd.base.commands import actor
from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice, working
from verdictd.engine.deciding import Snapshot
from verdictd.engine.policy_tests import run_tests
from verdictd.features.models import registry, releases
from verdictd.features.models.looks import Purpose, record_look
from verdictd.features.offline.snapshot import check_categories, chosen_model, daemons_policy
from verdictd.model.artefact import ModelError, load_model
from verdictd.model.scorer import Model
from verdictd.policy.loader import load_policy
from verdictd.quality.tables.shadow import shadow_evidence
from verdictd.store.database import Database
from verdictd.training.dataset import Dataset, TooFewLabelsError
from verdictd.training.gate import Comparison, compare, shadow_checks
from verdictd.training.inputs import LabelSources
from verdictd.training.judging import Judged, judge, rows_to_judge
from verdictd.training.margins import Margins
from verdictd.training.scorecard import Scorecard


class Trials:
    """Holds models to the same labels, under the same policy's thresholds."""

    def __init__(
        self,
        sources: LabelSources,
        policy: Path | None,
        state: StateFolder,
        database: str | None,
        *,
        or_daemons: bool = True,
    ) -> None:
        """With no policy named and `or_daemons`, the policy is the one that the daemon last loaded."""
        self._sources, self._names_policy, self._state, self._url = sources, bool(policy), state, database
        if or_daemons and not policy and state.last_good_policy.exists():
            self._policy = daemons_policy(state)
            notice(f"Using the thresholds that the daemon last loaded, in {state.root}")
        else:
            self._policy = load_policy(policy, state if or_daemons else None)

    def judge(self, choice: str | None) -> Judged:
        """Puts the labels through the engine, under the top-level thresholds alone."""
        model = chosen_model(self._state, self._url, choice)
        snapshot = Snapshot(self._policy.without_rules(), model)
        data = rows_to_judge(self._read(self._sources, [model]), [snapshot.policy.top_level], notice)
        with suppress(UserError, OSError):  # judging needs no registry
            if flattering := self._trained_on(data, [model]).sum():
                notice(f"The model was trained on {flattering:,} of these rows, so the figures flatter it")
        with working(f"Deciding {len(data):,} URLs"):
            return judge(snapshot, data)

    def compare(self, *choices: str) -> Comparison:
        """Each choice is a model's file or version, or `active`."""
        with releases.opened_registry(self._state, self._url):
            models = [chosen_model(self._state, self._url, None if c == "active" else c) for c in choices]
        return self._compare("compare", models, Margins())

    def _compare(self, purpose: Purpose, models: Sequence[Model], margins: Margins) -> Comparison:
        """Uses the rows that neither model is known to have been trained on, and what shadowing showed."""
        sources = self._sources if self._sources.name else LabelSources(None, include_audit=True)
        data = self._read(sources, models)
        with Database.opened(self._state, self._url) as database, database.read() as connection:
            evidence = shadow_evidence(connection, models[1].version, models[0].version)
        seen = self._trained_on(data, models)
        if seen.all():
            raise TooFewLabelsError("too few labels to tell: one of the models was trained on every row")
        if seen.any():
            notice(f"Rows left out since one of the models was trained on them: {seen.sum():,}")
        with working("Comparing"):
            found = compare(models, self._policy, data.take(~seen), sources.name, margins)
        self.record(purpose, *found.scorecards)
        if evidence and (checks := shadow_checks(evidence, margins)):
            return replace(found, checks=found.checks | {"shadow": checks})
        return found

    def promote(self, choice: str, margins: Margins, override: str | None) -> None:
        """Makes the candidate active if it passes the gate, or if `override` gives a reason."""
        with releases.opened_registry(self._state, self._url) as database:
            version = registry.version_for(database, choice, actor())
            with database.read() as connection:
                active = registry.describe(connection, None).version
                candidate = load_model(registry.file_of(connection, self._state, version))
            if version == active:
                print(f"Model {version} is active already.")
                return
            problems, grounds = self._gate(active, candidate, margins)
            if problems and override is None:
                advice = "Nothing changed. To promote it all the same, add --override REASON"
                raise UserError("\n".join([f"refused to promote {version}:", *problems, advice]))
            if problems:
                grounds = f"overridden because {override!r}, despite: {'; '.join(problems)}"
            releases.promote(database, self._state, version, replacing=active, actor=actor(), grounds=grounds)
        print(f"Model {version} is active, in place of {active}: {grounds}.")
        undo = "To undo: verdictd models rollback"
        print(f"A running daemon follows within seconds, unless --model pins it. {undo}")

    def record(self, purpose: Purpose, *cards: Scorecard) -> None:
        """Keeps the looks in the registry. A failure to do so loses no result."""
        try:
            with Database.opened(self._state, self._url) as database, database.write() as connection:
                for card in cards:
                    record_look(connection, purpose, card)
        except (UserError, OSError) as error:
            notice(f"The figures were not kept in the registry: {error}")

    def _gate(self, active: str, candidate: Model, margins: Margins) -> tuple[list[str], str]:
        """Returns the objections to the candidate, and what the history should say if there are none."""
        problems, grounds = [], ""
        try:
            serving = chosen_model(self._state, self._url, active)
            enabled = self._policy.for_model(serving.categories).top_level.enabled
            if lost := [name for name in enabled if name not in candidate.categories]:
                problems.append(f"it lacks categories that the active model has: {', '.join(lost)}")
            found = self._compare("promote", [serving, candidate], margins)
        except (TooFewLabelsError, ModelError) as error:
            problems.append(str(error))
        else:
            found.print()
            problems += found.objections()
            grounds = f"passed on {found.scorecards[1].rows:,} labels ({found.scorecards[1].fingerprint})"
        if changed := sorted(vars(margins).items() - vars(Margins()).items()):
            grounds += f", with margins of its own: {', '.join(f'{name} {at:g}' for name, at in changed)}"
        try:  # a daemon refuses a policy whose own tests fail, so such a model would hold up every later edit
            snapshot = Snapshot(self._policy, candidate)
            run_tests(snapshot, time.time(), snapshot.policy.unknown_categories)
        except UserError as error:
            problems += str(error).splitlines()
        return problems, grounds

    def _read(self, sources: LabelSources, models: Sequence[Model]) -> Dataset:
        """Reads the labels, once it is clear that the policy suits the models."""
        known = [name for model in models for name in self._policy.for_model(model.categories).categories]
        if self._names_policy:
            check_categories(self._policy.for_model(models[-1].categories), self._state, self._url, known)
        return sources.read(self._state, self._url, known)

    def _trained_on(self, data: Dataset, models: Sequence[Model]) -> NDArray[np.bool_]:
        with Database.opened(self._state, self._url) as database, database.read() as connection:
            keys = [registry.trained_on(connection, model.version) for model in models]
        return np.isin(data.keys, np.concatenate(keys))
