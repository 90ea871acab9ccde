"""The operations dashboard. Each replica counts its own traffic, so these queries sum."""

from monitoring.generator.panels import VERDICT_COLOURS, board, graph, grid, number, query_variable

HERE = 'job="$job", instance=~"$instance"'
GOOD_AT_ONE = {None: "red", 1: "green"}


def rate(name, by="", where=""):
    return f"sum by ({by}) (rate(verdictd_{name}{{{HERE}{where}}}[$__rate_interval]))"


def increase(name, by=""):
    return f"sum by ({by}) (increase(verdictd_{name}{{{HERE}}}[$__rate_interval]))"


def over(operator, name, by=""):
    return f"{operator} by ({by}) (verdictd_{name}{{{HERE}}})"


def latency(quantile):
    return f"histogram_quantile({quantile}, {rate('decision_duration_seconds_bucket', 'le')})"


def dashboard():
    replicas = query_variable("instance", "Replica", 'label_values(up{job="$job"}, instance)')
    built = board("verdictd: operations", "verdictd-operations", "6h")
    return built.with_variable(replicas.multi(True).include_all(True).all_value(".*")), {
        "Now": _now(),
        "Traffic": _traffic(),
        "Policy and model": _policy(),
        "Feeds": _feeds(),
    }


def _now():
    return [
        number("Decisions", "All verdicts.", {"": rate("decisions_total")}, "reqps"),
        number("Latency, p99", "From a request being read to its decision.", {"": latency(0.99)}, "s"),
        number("Replicas up", "Those that answer a scrape.", {"": f"sum(up{{{HERE}}})"}, steps=GOOD_AT_ONE),
        number("Workers", "On all replicas.", {"": over("sum", "workers")}, steps=GOOD_AT_ONE),
        number(
            "Policy valid",
            "No while any replica refuses the files on disk.",
            {"": over("min", "policy_valid")},
            "bool_yes_no",
            steps=GOOD_AT_ONE,
        ),
        number(
            "Database up",
            "Decisions go on without it; labels don't.",
            {"": over("min", "database_up")},
            "bool_yes_no",
            steps=GOOD_AT_ONE,
        ),
    ]


def _traffic():
    stopped = ', verdict!="ALLOW"'
    quantiles = {"median": latency(0.5), "p90": latency(0.9), "p99": latency(0.99)}
    unserved = {
        "refused: {{cause}}": rate("refused_requests_total", "cause"),
        "{{verdict}} let through by a monitor mode": rate("unenforced_decisions_total", "verdict"),
        "WARN let through a tunnel": rate("unseen_warnings_total"),
    }
    return [
        graph(
            "Decisions by verdict",
            "What the policy said, enforced or not.",
            {"{{verdict}}": rate("decisions_total", "verdict")},
            "reqps",
            colours=VERDICT_COLOURS,
        ),
        graph(
            "Blocks and warnings by category",
            "'none' is a rule with no category.",
            {"{{verdict}} {{category}}": rate("decisions_total", "verdict, category", stopped)},
            "reqps",
        ),
        graph(
            "Decisions by reason",
            "Which rule decided.",
            {"{{reason}}": rate("decisions_total", "reason")},
            "reqps",
            8,
        ),
        graph("Latency", "Inside the daemon, with the wait for a batch.", quantiles, "s", 8),
        graph(
            "Refused or not enforced", "Requests that got no verdict, or a milder one.", unserved, "reqps", 8
        ),
    ]


def _policy():
    events = {
        "policy {{result}}": increase("policy_reloads_total", "result"),
        "worker restarts": increase("worker_restarts_total"),
    }
    versions = {
        "model {{version}}": over("sum", "model_info", "version"),
        "policy {{version}}": over("sum", "policy_info", "version"),
    }
    modes = {"Replicas": over("sum", "policy_mode", "group, mode") + " > 0"}
    return [
        graph(
            "Reloads and restarts",
            "A refused reload leaves the last good policy serving.",
            events,
            "short",
            8,
        ),
        graph(
            "Replicas by version", "Two of a kind for long means that replicas disagree.", versions, "none", 8
        ),
        grid("Modes", "In monitor mode nothing is blocked.", modes, 8),
    ]


def _feeds():
    age = over("max", "feed_age_seconds", "feed")
    columns = {
        "Entries": over("min", "feed_entries", "feed"),
        "Skipped lines": over("max", "feed_skipped_lines", "feed"),
        "Set aside": over("max", "feed_set_aside_entries", "feed"),
        "Age, hours": age + " / 3600",
        "Refresh, hours": over("max", "feed_refresh_interval_seconds", "feed") + " / 3600",
    }
    failures = {"{{feed}}": increase("feed_refresh_failures_total", "feed")}
    return [
        grid("Feeds", "Of several replicas, the worst.", columns),
        graph("Feed age", "Since each was last known to be current.", {"{{feed}}": age}, "s", 6),
        graph("Failed refreshes", "The last good copy goes on serving.", failures, "short", 6),
    ]
