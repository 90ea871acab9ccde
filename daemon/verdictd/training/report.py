"""An evaluation as one HTML file that loads nothing and links to nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from verdictd.quality.formats import decimal, interval, percent
from verdictd.training.evaluation import Evaluation
from verdictd.training.plots import plots_of
from verdictd.training.tables import tables_of


def render_report(evaluation: Evaluation) -> str:
    environment = Environment(
        loader=PackageLoader("verdictd.training"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "decimal": decimal,
        "percent": percent,
        "interval": interval,
        "count": "{:,}".format,
    }
    template = environment.get_template("evaluation.html")
    return template.render(evaluation=evaluation, tables=tables_of(evaluation), plots=plots_of(evaluation))
