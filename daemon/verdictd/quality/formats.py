"""This module writes figures for the terminal, reports and the console. An undefined one is a dash."""

import math

from verdictd.quality.maths.intervals import Estimate


def decimal(value: float, places: int = 3) -> str:
    return "-" if math.isnan(value) else f"{value:.{places}f}"


def percent(value: float) -> str:
    """Gives enough places to tell small false-positive rates apart."""
    return "-" if math.isnan(value) else f"{value:.{3 if 0 < value < 0.01 else 1}%}"


def interval(estimate: Estimate, as_percent: bool = False) -> str:
    if math.isnan(estimate.value):
        return ""
    write = percent if as_percent else decimal
    return f"{write(estimate.low)} to {write(estimate.high)}"
