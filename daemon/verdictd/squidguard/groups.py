"""This module makes groups of sources, each with the rules that hold at each time of the week.

Outside its hours, a source's clients fall to the next source that holds them. A group has no such hours, so
clients that would fall to different places become different groups.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from verdictd.squidguard.configuration import Configuration
from verdictd.squidguard.pass_lines import PassTranslator, Rules
from verdictd.squidguard.sources import Member, Source, Span
from verdictd.squidguard.syntax import Notes
from verdictd.squidguard.weeks import Week


@dataclass(frozen=True)
class PlannedGroup:
    #: These hold its clients, in order. The group for everyone else has none.
    sources: tuple[Source, ...]
    clients: Sequence[Member | Path]
    periods: dict[Rules, Week]


def plan_groups(configuration: Configuration, notes: Notes) -> list[PlannedGroup]:
    """Returns the groups in order. The last is for the clients of no source."""
    translator, stretches = PassTranslator(configuration, notes), _stretches(configuration)

    def group(sources: tuple[Source, ...], clients: Sequence[Member | Path]) -> PlannedGroup:
        periods: dict[Rules, Week] = {}
        for stretch in stretches:
            minute = min(stretch)
            rules = translator.rules(configuration.acl_at(sources, minute), minute)
            periods[rules] = periods.get(rules, frozenset()) | stretch
        return PlannedGroup(sources, clients, periods)

    groups, always = [], configuration.times.always
    members = _comparable_members(configuration.sources)
    for position, source in enumerate(configuration.sources):
        later = configuration.sources[position + 1 :]
        *shares, (chain, _) = _split((source,), members[source], later, members, always)
        groups += [group(sources, _joined(share)) for sources, share in shares]
        groups.append(group(chain, source.written))
        if source.week != always:
            _note_other_kinds(source, later, notes)
    return [*groups, group((), [])]


def _stretches(configuration: Configuration) -> list[Week]:
    """Returns the week, cut so that nothing starts or ends within a piece."""
    stretches = [configuration.times.always]
    weeks = {each.week for each in configuration.sources} | {each.week for each in configuration.acls}
    for week in weeks | {each.week for each in configuration.destinations}:
        stretches = [piece for stretch in stretches for piece in (stretch & week, stretch - week) if piece]
    return sorted(stretches, key=min)


def _comparable_members(sources: list[Source]) -> dict[Source, set[Member]]:
    """Ranges are cut wherever another starts or ends, so that any two are the same or apart."""
    spans = [each for source in sources for each in source.members if isinstance(each, Span)]
    cuts = sorted({cut for span in spans for cut in (span.first, span.last + 1)})

    def pieces(member: Member) -> list[Member]:
        if isinstance(member, str):
            return [member]
        within = cuts[bisect_left(cuts, member.first) : bisect_right(cuts, member.last + 1)]
        return [Span(first, after - 1) for first, after in pairwise(within)]

    return {each: {piece for member in each.members for piece in pieces(member)} for each in sources}


def _split(
    chain: tuple[Source, ...],
    clients: set[Member],
    later: list[Source],
    members: dict[Source, set[Member]],
    always: Week,
) -> Iterator[tuple[tuple[Source, ...], set[Member]]]:
    for position, source in enumerate(later):
        if not always.difference(*(each.week for each in chain)):
            break
        shared = clients & members[source]
        if shared and shared == clients:
            chain = (*chain, source)
        elif shared:
            yield from _split((*chain, source), shared, later[position + 1 :], members, always)
            clients = clients - shared
    yield chain, clients


def _joined(members: set[Member]) -> list[Member]:
    spans: list[Span] = []
    for span in sorted(each for each in members if isinstance(each, Span)):
        adjoins = spans and spans[-1].last + 1 == span.first
        spans.append(Span(spans.pop().first, span.last) if adjoins else span)
    return [*spans, *sorted(each for each in members if isinstance(each, str))]


def _note_other_kinds(source: Source, later: list[Source], notes: Notes) -> None:
    kinds = set(map(type, source.members))
    others = [f"`{each.name}`" for each in later if set(map(type, each.members)) - kinds]
    if kinds and others:
        cause = f"outside its hours, a client of `{source.name}` no longer falls to {' or '.join(others)}"
        notes.changed(source.line, f"{cause}: a group can't ask for an address and a user at once")
