"""From a sample to a mixture of chains: other orders, and a chain for each cluster."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri, softmax
from scipy.stats import rankdata

from simstudy.contracts import Array
from simstudy.densities.methods.gaussian_mixture import best_mixture
from simstudy.densities.methods.lindsey import search
from simstudy.densities.methods.lindsey.averaging import Judged, stack
from simstudy.densities.methods.lindsey.chain import Chain
from simstudy.densities.methods.lindsey.conditional import Conditional, Margin
from simstudy.densities.methods.lindsey.estimate import LindseyEstimate
from simstudy.densities.methods.lindsey.features import Points
from simstudy.densities.methods.lindsey.order import choose_order

Mixture = list[tuple[float, Chain]]
Factor = Judged[list[tuple[float, Conditional]]]
FLOOR = 0.25
"""The uniform density's share in each margin and conditional, in observations."""
CLUSTERING_ROWS = 2000
LEAST_CLUSTER = 15
REASSIGNMENTS = 2
HOPELESS = 0.015
"""A kind of rival is given up once it trails by this much log evidence for each observation."""


class ChainFitter:
    """Fits chains to one sample. They share its margins, and any conditional that they can."""

    def __init__(self, x: Array, work: float) -> None:
        alone = Points(x)
        self.work = work / alone.dimension
        self.starts = [search.find_margin(alone, j) for j in range(alone.dimension)]
        self.margins = [
            Margin(start.judged.model, FLOOR / len(x), y.mean(), max(y.std(), 1e-9))
            for start, y in zip(self.starts, alone.columns, strict=True)
        ]
        self.points = Points(x, self.margins)
        self._found: dict[tuple[int, frozenset[int], float], Factor] = {}

    def _given(self, j: int, earlier: Sequence[int], work: float) -> Factor:
        key = j, frozenset(earlier), work
        if key not in self._found:
            rivals = search.find_conditionals(self.points, j, sorted(earlier), self.starts[j], work)
            self._found[key] = stack(rivals)
        return self._found[key]

    def best_order(self) -> list[int]:
        def gain(parent: int, j: int) -> float:
            alone = self.starts[j].judged.log_evidence
            return self._given(j, [parent], self.work / 4).log_evidence - alone

        return choose_order(self.points, gain)

    def chain(self, order: Sequence[int]) -> Judged[Chain]:
        factors = [self._given(j, order[:position], self.work) for position, j in enumerate(order)]
        weights, conditionals = zip(*(pair for f in factors for pair in f.model), strict=True)
        chain = Chain(self.margins, conditionals, np.array(weights))
        return Judged(
            chain, chain.log_pdf(self.points.columns.T), sum(f.log_occam for f in factors)
        )


def fit_estimate(
    x: Array, rng: Generator, orders: int, clusters: int, work: float
) -> LindseyEstimate:
    """Fit a chain, then one for each cluster, then chains in other orders, and weigh them all."""
    x = np.column_stack([_untie(column, rng) for column in x.T])
    fitter = ChainFitter(x, work)
    order = fitter.best_order()
    rivals = [_alone(fitter.chain(order))]
    margin = HOPELESS * len(x) + 20
    if clustered := _fit_clusters(x, rng, clusters, work, rivals[0].log_evidence - margin):
        rivals.append(clustered)
    others = [order[::-1], *(rng.permutation(order).tolist() for _ in range(orders - 2))]
    latest = rivals[0]
    for other in list(dict.fromkeys(map(tuple, [order, *others])))[1:orders]:
        if latest.log_evidence < max(rival.log_evidence for rival in rivals) - margin:
            break
        latest = _alone(fitter.chain(other))
        rivals.append(latest)
    pairs = [(a * b, chain) for a, mixture in stack(rivals).model for b, chain in mixture]
    return LindseyEstimate(np.array([weight for weight, _ in pairs]), [chain for _, chain in pairs])


def _alone(chain: Judged[Chain]) -> Judged[Mixture]:
    return Judged([(1.0, chain.model)], chain.log_densities, chain.log_occam)


def _fit_clusters(
    x: Array, rng: Generator, most: int, work: float, least_evidence: float
) -> Judged[Mixture] | None:
    """Fit a chain to each cluster by stochastic EM, started from a Gaussian mixture.

    Points are drawn into clusters by their posterior odds, since a hard border would be learnt as
    an edge of each density. Returns None if the sample is one cluster, or the evidence is too low.
    """
    most = min(most, len(x) // (2 * LEAST_CLUSTER))
    if most < 2 or x.shape[1] < 2:
        return None
    # On normal scores, a margin that is merely skewed or flat is not taken for several clusters.
    scores = ndtri(rankdata(x, axis=0) / (len(x) + 1))
    some = rng.permutation(len(x))[:CLUSTERING_ROWS]
    start = best_mixture(scores[some], most, ("full", "diag"), int(rng.integers(2**32)))
    log_joint = np.log(start.predict_proba(scores).T + 1e-300)
    for step in range(REASSIGNMENTS + 1):
        log_joint = log_joint[softmax(log_joint, axis=0).sum(axis=1) >= LEAST_CLUSTER]
        if len(log_joint) < 2:
            return None
        labels = (log_joint + rng.gumbel(size=log_joint.shape)).argmax(axis=0)
        groups = [x[labels == label] for label in np.flatnonzero(np.bincount(labels) >= 5)]
        shares = np.array([len(group) for group in groups]) / sum(map(len, groups))
        last = step == REASSIGNMENTS  # until then, margins and frames alone place the points
        fitters = [ChainFitter(group, last * work * len(group) / len(x)) for group in groups]
        chains = [f.chain(f.best_order() if last else range(x.shape[1])) for f in fitters]
        log_joint = np.log(shares)[:, None] + np.array([c.model.log_pdf(x) for c in chains])
        clustered = Judged(
            [(float(share), chain.model) for share, chain in zip(shares, chains, strict=True)],
            np.logaddexp.reduce(log_joint, axis=0),
            sum(chain.log_occam for chain in chains) - (len(chains) - 1) * np.log(len(x)) / 2,
        )
        if clustered.log_evidence < least_evidence:
            return None
    return clustered


def _untie(y: Array, rng: Generator) -> Array:
    """Spread repeated values over the step to which the column seems to have been rounded.

    Otherwise a comb of spikes would have the greatest likelihood. Values are reflected at 0 and 1.
    """
    values, index, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(values) in (1, len(y)):
        return y
    step = np.quantile(np.diff(values), 0.5, method="lower")
    spread = y + (counts[index] > 1) * step * rng.uniform(-0.5, 0.5, len(y))
    return np.where(spread > 1, 2 - spread, np.abs(spread))
