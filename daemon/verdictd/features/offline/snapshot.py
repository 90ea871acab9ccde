"""Finds the policy and the model for a command that decides with no daemon."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from verdictd.base.errors import UserError
from verdictd.base.state_folder import StateFolder
from verdictd.base.terminal import notice
from verdictd.engine.deciding import Snapshot
from verdictd.lists.cache import TableCache
from verdictd.model.artefact import SHIPPED, load_model
from verdictd.model.scorer import Model
from verdictd.policy.inputs import Inputs, LastGood, Record
from verdictd.policy.loader import load_policy
from verdictd.policy.rules import Policy


def chosen_model(state: StateFolder, database: str | None, choice: str | None) -> Model:
    if not (choice or database or os.access(state.database, os.F_OK)):
        return load_model(SHIPPED)
    from verdictd.features.models.registry import resolve_model  # brings SQLAlchemy, which is slow to import

    return load_model(resolve_model(state, database, choice))


def registered_categories(state: StateFolder, database: str | None) -> set[str]:
    from verdictd.features.models import registry

    with registry.reading(state, database) as connection:
        return registry.all_categories(connection) if connection else set()


def check_categories(
    policy: Policy, state: StateFolder, database: str | None, also: Collection[str] = ()
) -> None:
    """Refuses a policy that names a category of no feed and no model, and warns of another model's."""
    if policy.unknown_categories:
        for warning in policy.check_categories({*also, *registered_categories(state, database)}):
            notice(f"warning: {warning}")


def daemons_policy(state: StateFolder) -> Policy:
    """Returns the policy that the folder's daemon last accepted, with the overrides as they are now."""
    if not state.last_good_policy.exists():
        notice(f"No daemon has loaded a policy in {state.root}, so the built-in one is used")
        return load_policy(None, state)
    cache = TableCache.of_user(state.tables)
    try:
        if (kept := LastGood.of(state)) is None:
            raise UserError("its copy is damaged")
        texts = {name: text for name, text in kept.record.texts.items() if name != str(state.overrides)}
        try:
            policy = load_policy(kept.path, state, Inputs(cache, Record(texts, kept.record.tables)))
        except UserError:  # the daemon, too, keeps the last good overrides
            policy = load_policy(kept.path, state, Inputs(cache, kept.record))
    except UserError as error:
        raise UserError(f"can't read the daemon's last policy ({error}); name it with --policy") from None
    if kept.path and not _is_on_disk(kept.path, texts.get(str(kept.path)), cache):
        notice(f"warning: {kept.path} has changed since the daemon accepted it; the accepted version is used")
    return policy


def _is_on_disk(path: Path, text: str | None, cache: TableCache) -> bool:
    with suppress(UserError):
        return Inputs(cache).text(path) == text
    return False


def offline_snapshot(
    policy: Path | None, state: Path | None, database: str | None, model: str | None
) -> Snapshot:
    """Where a state folder is named and no policy is, the policy is that daemon's."""
    folder = StateFolder.at(state)
    loaded = daemons_policy(folder) if state and not policy else load_policy(policy, folder)
    snapshot = Snapshot(loaded, chosen_model(folder, database, model))
    if policy:
        check_categories(snapshot.policy, folder, database)
    return snapshot


def warn_of_missing_feeds(state: Path | None, *policies: Policy) -> None:
    root = StateFolder.at(state).root
    missing = {feed.name: feed for each in policies for feed in each.feeds if feed.compiled is None}
    for name, feed in missing.items():
        advice = "" if state else "; name the daemon's folder with --state"
        advice += f" (and {feed.missing_key})" if feed.missing_key else ""
        notice(f"warning: the feed `{name}` counts as empty, since {root} holds no download of it{advice}")
