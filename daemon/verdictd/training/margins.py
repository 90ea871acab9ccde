"""Margins say how much worse than the active model a candidate may be, and how many labels it takes to tell.

The options of `models promote` show their defaults, so this module imports nothing that is slow to load.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Margins:
    #: These are absolute: 0.02 lets 0.90 fall to 0.88.
    precision: float = 0.02
    recall: float = 0.02
    false_positives: float = 0.001
    #: This is the same at WARN or BLOCK, where the rate is some times higher.
    false_warnings: float = 0.0025
    #: This is a share of shadowed traffic.
    newly_blocked: float = 0.005
    #: This is relative: 0.5 lets 10 µs rise to 15.
    latency: float = 0.5
    #: With fewer, a change as large as the default margin would more than 5% of the time touch no site.
    good_sites: int = 2995
    harmful_sites: int = 149
    #: These are enough to show a category losing a tenth of its recall, by the same rule.
    sites_per_category: int = 29
