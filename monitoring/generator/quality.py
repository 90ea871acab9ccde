"""The quality dashboard. Replicas share their labels and export the same figures, so these take the `max`."""

from grafana_foundation_sdk.models.dashboard import VariableOption

from monitoring.generator.panels import board, choice, dashed, graph, grid, matrix, number, query_variable
from verdictd.quality.maths.confusion import ANY
from verdictd.quality.maths.labels import LEVELS, SOURCES, WINDOWS

PERIOD = ', source="$source", window="$window"'
LEVEL = PERIOD + ', level="$level"'
CHOSEN = LEVEL + ', category="$category"'
#: Each ratio's title, and the outcomes in its denominator.
RATIOS = {
    "precision": ("Precision", "tp|fp"),
    "recall": ("Recall", "tp|fn"),
    "false_positive_rate": ("False-positive rate", "fp|tn"),
}
SHARE = "percentunit"


def shared(name, where="", by=""):
    return f'max by ({by}) (verdictd_{name}{{job="$job"{where}}})'


def dashboard():
    category = query_variable("category", "Category", 'label_values(verdictd_outcomes{job="$job"}, category)')
    built = (
        board("verdictd: quality", "verdictd-quality", "7d")
        .with_variable(choice("source", "Labels from", SOURCES, "audit"))
        .with_variable(choice("window", "Window", WINDOWS, "7d"))
        .with_variable(choice("level", "Level", LEVELS, "block"))
        .with_variable(category.current(VariableOption(True, ANY, ANY)))
    )
    return built, {
        "$category, by $source labels of the last $window": _headline(),
        "Every category": _categories(),
        "Whitelisted traffic": _whitelist(),
        "Drift": _drift(),
        "Shadow model": _shadow(),
    }


def _headline():
    text = "Audit labels stand for all traffic. Feedback describes only what people reported."
    numbers, graphs = [], []
    for name, (title, _) in RATIOS.items():
        numbers.append(number(title, text, {"": shared(name, CHOSEN)}, SHARE, absent="no labels"))
        series = {title: shared(name, CHOSEN)} | {
            end: shared(f"{name}_{end}", CHOSEN) for end in ("lower", "upper")
        }
        panel = graph(
            f"{title}, with its 95% interval", text, series, SHARE, 8, dict.fromkeys(series, "blue")
        )
        graphs.append(dashed(panel, ["lower", "upper"]))
    area = shared("roc_auc", PERIOD + ', category="$category"')
    counted = shared("labels", PERIOD + ', standing="counted"')
    return [
        *numbers,
        number("ROC AUC", "Of the scores, whatever the thresholds.", {"": area}, "none", absent="no labels"),
        number("Labels", "Those that enter a ratio.", {"": counted}),
        number("Waiting for a label", "In the audit sample.", {"": shared("audit_waiting")}),
        *graphs,
    ]


def _categories():
    tables, graphs = [], []
    for name, (title, outcomes) in RATIOS.items():
        labels = shared("outcome_labels", LEVEL + f', outcome=~"{outcomes}"', "category, outcome")
        columns = {
            f"{title}, %": "100 * " + shared(name, LEVEL, "category"),
            "From": "100 * " + shared(f"{name}_lower", LEVEL, "category"),
            "To": "100 * " + shared(f"{name}_upper", LEVEL, "category"),
            "Labels": f"sum by (category) ({labels})",
        }
        tables.append(grid(f"{title} now", "With its 95% interval, and the labels behind it.", columns, 8))
        series = {"{{category}}": shared(name, LEVEL, "category")}
        graphs.append(graph(f"{title} by category", "A gap is a window with no labels.", series, SHARE, 8))
    cells = shared("confusion", LEVEL, "actual, predicted")
    means = {"accuracy": "accuracy", "macro F1": "macro_f1", "weighted F1": "weighted_f1"}
    standings = {"{{standing}}": shared("labels", PERIOD, "standing")}
    return [
        *tables,
        *graphs,
        matrix(
            "Confusion",
            "Rows are labels, columns verdicts. The audit's is weighted.",
            cells,
            "actual",
            "predicted",
        ),
        graph(
            "Accuracy and F1",
            "Over all classes.",
            {k: shared(v, LEVEL) for k, v in means.items()},
            SHARE,
            6,
        ),
        graph("Labels in the window", "Only counted ones enter a ratio.", standings, "short", 6),
    ]


def _whitelist():
    """These are each replica's own counts: summed first, then divided."""

    def decisions(span, where="", by=""):
        return f'sum by ({by}) (rate(verdictd_whitelisted_decisions_total{{job="$job"{where}}}[{span}]))'

    share = decisions("$window", ', model_verdict="BLOCK"') + " / " + decisions("$window")
    by_verdict = {"{{model_verdict}}": decisions("$__rate_interval", by="model_verdict")}
    return [
        graph(
            "Whitelist false positives",
            "The share that the model would have blocked.",
            {"share": share},
            SHARE,
        ),
        graph("What the model would have said", "Of whitelisted traffic.", by_verdict, "reqps"),
    ]


def _drift():
    shares = {
        "{{verdict}}, {{period}}": shared("drift_verdict_share", ', verdict!="ALLOW"', "verdict, period")
    }
    state = {
        "Drifting (1 is yes)": shared("drift_detected", by="signal"),
        "Index": shared("drift_psi", by="signal"),
    }
    ready = {"": shared("drift_reference_ready")}
    return [
        number("Reference ready", "A model needs two days of traffic.", ready, "bool_yes_no", 3).height(8),
        grid("Drift now", "The last 24 hours against the two weeks before.", state, 7),
        graph("Stability index", "Above 0.2 is a large shift.", {"{{signal}}": state["Index"]}, "none", 7),
        graph("Share of blocks and warnings", "The last 24 hours, and the reference.", shares, SHARE, 7),
    ]


def _shadow():
    where = ', source="$source", level="$level", model="{}"'
    columns = {
        f"{title}, {model}": shared(f"shadow_{name}", where.format(model), "category")
        for name, (title, _) in RATIOS.items()
        for model in ("active", "candidate")
    }
    progress = {
        "decisions compared": shared("shadow_compared_decisions"),
        "labels tried": shared("shadow_labels", ', source="$source"'),
    }
    changed = {"would change": shared("shadow_disagreement")}
    pairs = shared("shadow_verdicts", by="active, candidate")
    return [
        graph(
            "Disagreement",
            "The share of the model's verdicts that the candidate would change.",
            changed,
            SHARE,
            10,
        ),
        matrix(
            "Verdicts",
            "Rows are the active model's, columns the candidate's.",
            pairs,
            "active",
            "candidate",
            8,
        ),
        number(
            "Evidence", "Start with `verdictd models shadow`.", progress, width=6, absent="no shadow"
        ).height(8),
        grid("Both models on the same labels", "Each alone, without lists, over 30 days.", columns, 24).unit(
            SHARE
        ),
    ]
