"""The operations metrics. Every count is summed here, so it is exact however many workers there are."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, product
from operator import add

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from verdictd.base.vocabulary import MODES, VERDICTS
from verdictd.engine.deciding import Snapshot
from verdictd.features.feeds.refresher import FeedRefresher
from verdictd.worker.tally import LATENCY_BOUNDS, Count, Summary

#: Each has its help, its label names, and the values that start at zero, for the sake of `increase`.
_COUNTERS: dict[str, tuple[str, list[str], list[tuple[str, ...]]]] = {
    "decisions": (
        "Decisions, by what the policy said, whether or not that was enforced.",
        ["verdict", "category", "reason"],
        [("ALLOW", "none", "model")],
    ),
    "unenforced_decisions": ("Let through by a monitor mode.", ["verdict"], [(v,) for v in VERDICTS[1:]]),
    "whitelisted_decisions": (
        "Whitelisted decisions, by what the model would have said.",
        ["model_verdict"],
        [(verdict,) for verdict in VERDICTS],
    ),
    "unseen_warnings": ("Warnings let through a tunnel, where no page could show.", [], [()]),
    "refused_requests": (
        "Requests that got no decision.",
        ["cause"],
        [("unreadable_url",), ("overload",), ("engine_fault",)],
    ),
    "policy_reloads": ("Attempts to load the policy.", ["result"], []),
    "dropped_log_rows": ("Log rows lost because too many were waiting for the database.", [], [()]),
    "counted_log_requests": (
        "Refusals that the log only counted, since their client had used up its rows.",
        [],
        [()],
    ),
    "trimmed_log_rows": ("Log rows deleted early to keep within --log-rows.", [], [()]),
    "failed_wipes": ("Failed attempts to clear deleted history from the database's files.", [], [()]),
    "job_failures": ("Background jobs that failed and were started again.", ["task"], []),
    "worker_restarts": ("Workers that died and were replaced.", [], [()]),
}


def gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"verdictd_{name}", text, value)


def _gauges(name: str, text: str, labels: list[str], rows: Iterable[tuple[Sequence[str], float]]) -> Metric:
    family = GaugeMetricFamily(f"verdictd_{name}", text, labels=labels)
    for values, value in rows:
        family.add_metric(values, value)
    return family


class Telemetry:
    def __init__(self) -> None:
        self.counts: Counter[Count] = Counter(
            {(name, *values): 0 for name, (_, _, zeros) in _COUNTERS.items() for values in zeros}
        )
        self._latencies = [0] * len(LATENCY_BOUNDS)
        self._seconds = 0.0

    def absorb(self, summary: Summary) -> None:
        self.counts.update(summary.counts)
        self._latencies = list(map(add, self._latencies, summary.latencies))
        self._seconds += summary.seconds

    def verdicts(self) -> Counter[str]:
        """Returns how often each verdict was given since the start."""
        verdicts: Counter[str] = Counter()
        for (name, *labels), count in self.counts.items():
            if name == "decisions":
                verdicts[labels[0]] += count
        return verdicts

    def metrics(self, categories: Sequence[str]) -> Iterator[Metric]:
        """The decisions of each of the serving model's `categories` start at zero."""
        for verdict, category in product(VERDICTS[1:], categories):
            self.counts.setdefault(("decisions", verdict, category, "model"), 0)
        families = {
            name: CounterMetricFamily(f"verdictd_{name}", text, labels=labels)
            for name, (text, labels, _) in _COUNTERS.items()
        }
        for (name, *values), number in self.counts.items():
            families[name].add_metric(values, number)
        yield from families.values()
        running = accumulate(self._latencies)
        yield HistogramMetricFamily(
            "verdictd_decision_duration_seconds",
            "From a request being read to its decision, with the wait for its batch.",
            list(zip(map(floatToGoString, LATENCY_BOUNDS), running, strict=True)),
            self._seconds,
        )
        whitelisted = {verdict: self.counts["whitelisted_decisions", verdict] for verdict in VERDICTS}
        yield gauge(
            "whitelist_false_positive_rate",
            "The share of whitelisted traffic that the model would have blocked, since the start.",
            whitelisted["BLOCK"] / (sum(whitelisted.values()) or float("nan")),
        )


def snapshot_metrics(snapshot: Snapshot, refresher: FeedRefresher, now: float) -> Iterator[Metric]:
    policy, groups = snapshot.policy, snapshot.policy.groups
    yield _gauges("model_info", "The model that is serving.", ["version"], [([snapshot.model.version], 1)])
    yield _gauges("policy_info", "The policy that is serving.", ["version"], [([policy.version], 1)])
    modes = {group.name: groups.profile(group, now).mode for group in groups.reachable}
    rows = (([group, mode], mode == current) for group, current in modes.items() for mode in MODES)
    yield _gauges("policy_mode", "1 for the mode that is in force for the group.", ["group", "mode"], rows)
    feeds, remote = policy.feeds, [feed for feed in policy.feeds if feed.is_remote]
    for name, text, values in (
        ("loaded", "0 until its first download is in use.", {f.name: f.compiled is not None for f in feeds}),
        ("entries", "Entries in use.", {feed.name: feed.counts[0] for feed in feeds}),
        ("skipped_lines", "Lines that could not be honoured.", {feed.name: feed.counts[1] for feed in feeds}),
        ("set_aside_entries", "Entries too wide to be used.", {f.name: len(f.set_aside) for f in feeds}),
        ("age_seconds", "Since it was last known to be current.", {f.name: refresher.age(f) for f in feeds}),
        ("refresh_interval_seconds", "Between downloads.", {feed.name: feed.refresh for feed in remote}),
    ):
        yield _gauges(f"feed_{name}", text, ["feed"], (([feed], value) for feed, value in values.items()))
    failures = CounterMetricFamily("verdictd_feed_refresh_failures", "Downloads not used.", labels=["feed"])
    for feed in remote:
        failures.add_metric([feed.name], refresher.failures[feed.name])
    yield failures
