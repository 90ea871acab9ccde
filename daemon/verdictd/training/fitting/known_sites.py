"""This module gives a term to each site whose labels say more than its name does.

The network's probabilities are the prior. A site's labels are evidence, whose weight is added to the
probability of their class; the term is what that does to the log-odds. A famous site's label weighs enough
to hold for any sub-domain and path.
"""

import numpy as np
from numpy.typing import NDArray

from verdictd.model.network import LAST_KEY, Weights, keys_of, log_odds, site_terms
from verdictd.model.parts import Parts
from verdictd.training.dataset import Dataset
from verdictd.training.fitting.mixing import ADULT, BENIGN, merely_popular
from verdictd.training.fitting.scaling import with_benign

# The logarithm of a label's weight.
_FAMOUS, _RANKED, _OPERATORS, _PLAIN = 20.0, 10.0, 10.0, 1.0
_FAMOUS_UP_TO = 20_000
_LEAST_AGREEMENT = 0.9
_MOST_SITES = 400_000
_EVERYDAY_SITES = 1000


def everyday_sites(data: Dataset) -> tuple[int, ...]:
    """Returns the hashes of the good sites with the best ranks."""
    ranked = np.flatnonzero((data.labels == BENIGN) & (data.ranks > 0))
    sites = dict.fromkeys(data.sites[row] for row in ranked[np.argsort(data.ranks[ranked], kind="stable")])
    return tuple(sorted(keys_of(list(sites)[:_EVERYDAY_SITES]).tolist()))


def with_known_sites(weights: Weights, data: Dataset, parts: Parts, *, operators: bool) -> Weights:
    """`operators` says that the labels are someone's own, about the sites that their users visit."""
    beliefs = with_benign(log_odds(weights, parts))
    belief = beliefs[np.arange(len(data)), data.labels]
    evidence = _evidence(data, beliefs, belief, operators)
    if operators:  # one bad page doesn't turn a famous site bad
        page = np.array([bool(sub or path) for sub, path in zip(parts.subs, parts.paths, strict=True)], bool)
        evidence[page & (site_terms(weights, parts.sites).max(1) <= -_RANKED)] = np.nan
    keys, site = np.unique(keys_of(parts.sites), return_inverse=True)
    good = data.labels == BENIGN
    agreeing = np.bincount(site, good)[site] / np.bincount(site)[site]
    rows = np.flatnonzero(~np.isnan(evidence) & (np.where(good, agreeing, 1 - agreeing) >= _LEAST_AGREEMENT))

    # A site's most surprising row decides, so that all of its rows come out right.
    gains = np.zeros((len(keys), beliefs.shape[1]))
    np.maximum.at(gains, (site[rows], data.labels[rows]), np.logaddexp(0, evidence[rows] - belief[rows]))
    return _added(weights, keys, gains[:, 1:] - gains[:, :1])


def _evidence(
    data: Dataset, beliefs: NDArray[np.float64], belief: NDArray[np.float64], operators: bool
) -> NDArray[np.float64]:
    """Returns the weight of each row's label, or NaN where it earns no term."""
    good, ranked, doubted = data.labels == BENIGN, data.ranks > 0, merely_popular(data)
    # Popularity lists hold casinos and pornography too. Below the top, believe the name.
    suspect = doubted & (beliefs[:, ADULT:].max(1) > np.log(0.9))
    cases = {
        _FAMOUS: ranked & (data.ranks <= _FAMOUS_UP_TO),
        np.nan: suspect,
        _RANKED: ranked | data.is_model_labelled,
        _PLAIN: good & (belief < np.log(0.2)) & ~doubted & (not operators),
    }
    otherwise = np.where(operators & (belief < np.log(np.where(good, 0.9, 0.9999))), _OPERATORS, np.nan)
    return np.select(list(cases.values()), list(cases), otherwise)


def _added(weights: Weights, keys: NDArray[np.uint64], terms: NDArray[np.float64]) -> Weights:
    merged, place = np.unique(np.concatenate([weights.site_keys, keys]), return_inverse=True)
    summed = np.zeros((len(merged), terms.shape[1]), np.float32)
    np.add.at(summed, place, np.concatenate([weights.site_terms, terms]).astype(np.float32))
    sizes = np.abs(summed).max(1)
    sizes[np.isin(merged, weights.site_keys)] *= 100  # if room runs out, what the model knew stays
    sizes[merged == LAST_KEY] = np.inf
    kept = np.sort(np.argsort(-sizes, kind="stable")[: min(_MOST_SITES, np.count_nonzero(sizes))])
    return weights._replace(site_keys=merged[kept], site_terms=summed[kept])
