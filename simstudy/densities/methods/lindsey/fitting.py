"""From a sample to a mixture of chains: other orders, and a chain for each cluster."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri, softmax

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey import clustering
from simstudy.densities.methods.lindsey.averaging import Judged, stack
from simstudy.densities.methods.lindsey.blobs import distances
from simstudy.densities.methods.lindsey.chain import Chain
from simstudy.densities.methods.lindsey.conditional import Conditional, Margin
from simstudy.densities.methods.lindsey.estimate import LindseyEstimate, MixtureComponent
from simstudy.densities.methods.lindsey.features import Places, Points
from simstudy.densities.methods.lindsey.location_scale import SEARCH_ROWS, StudentFitter
from simstudy.densities.methods.lindsey.order import choose_order
from simstudy.densities.methods.lindsey.search import Finder
from simstudy.densities.methods.lindsey.selection import Selector
from simstudy.densities.methods.lindsey.units import Units

Mixture = list[tuple[float, MixtureComponent]]
Factor = Judged[list[tuple[float, Conditional]]]
FLOOR = 0.25
"""The uniform density's share in each margin and conditional, in observations."""
CLUSTERING_ROWS = 2000
LEAST_CLUSTER = 15
REASSIGNMENTS = 1
HOPE = 0.04
"""The log evidence for each point that clusters may yet gain by being reassigned."""
WORTH = 0.017
"""The log evidence for each point that a blob must add to start a cluster. A chain needs fewer."""
SURCHARGE = 1.2
"""Clusters pay this much for their freedom, as their chains also chose which points they hold."""
HOPELESS = 0.015
"""A kind of rival is given up once it trails by this much log evidence for each observation."""


class ChainFitter:
    """Fits chains to one sample. They share its margins, and any conditional that they can."""

    def __init__(self, places: Places, units: Units, work: float) -> None:
        alone = Points(places)
        self.units, self.work = units, work / alone.dimension
        student = StudentFitter(places, units.bounds)
        self.finders = [
            Finder(alone, j, units.bounds[:, j], student if j in units.cube.bent else None)
            for j in range(alone.dimension)
        ]
        self.margins = tuple(
            Margin(finder.margin.model, FLOOR / alone.size, y.mean(), max(y.std(), 1e-9))
            for finder, y in zip(self.finders, alone.columns, strict=True)
        )
        self.points = Points(places, self.margins)
        self.selector = Selector(self.points)
        self._found: dict[tuple[int, frozenset[int], float], Factor] = {}

    def _given(self, j: int, earlier: Sequence[int], share: float = 1.0) -> Factor:
        key = j, frozenset(earlier), share
        if key not in self._found:
            rivals = self.finders[j].given(self.selector, sorted(earlier), share * self.work)
            self._found[key] = stack(rivals)
        return self._found[key]

    def best_order(self) -> list[int]:
        """Student frames cannot pool their rows, so with those a part of the sample decides."""
        if len(self.units.cube.bent) and (step := self.points.size // SEARCH_ROWS) > 2:
            some = self.points.places.take(np.s_[::step])
            return ChainFitter(some, self.units, self.work * self.points.dimension).best_order()

        def gain(parent: int, j: int) -> float:
            return self._given(j, [parent], 1 / 32).log_evidence - self._given(j, []).log_evidence

        return choose_order(self.selector, gain)

    def chain(self, order: Sequence[int]) -> Judged[Chain]:
        factors = {j: self._given(j, order[:position]) for position, j in enumerate(order)}
        weights, conditionals = zip(*(p for f in factors.values() for p in f.model), strict=True)
        chain = Chain(self.margins, conditionals, np.array(weights))
        densities = {j: np.exp(factor.log_densities) for j, factor in factors.items()}
        # A coordinate's weights sum to 1, so each conditional may stand for their mean.
        log_densities = chain.log_pdf(self.points, lambda conditional: densities[conditional.j])
        return Judged(chain, log_densities, sum(f.log_occam for f in factors.values()))


def fit_estimate(
    x: Array, box: Array, rng: Generator, orders: int, clusters: int, work: float
) -> LindseyEstimate:
    """Fit a chain, then blobs, a chain for each cluster and chains in other orders; weigh them."""
    x = np.column_stack([_untie(y, ends, rng) for y, ends in zip(x.T, box.T, strict=True)])
    units = Units.fit(x, box)
    places = units.places(x)
    fitter = ChainFitter(places, units, work)
    order = fitter.best_order()
    rivals = [latest := _alone(fitter.chain(order))]
    # An order whose factors take far more work than these has the more intricate ones, and loses.
    fitter.work = min(fitter.work, max(fitter.work / 32, *(2 * f.needed for f in fitter.finders)))
    margin = HOPELESS * len(x) + 20

    def least_evidence() -> float:
        return max(rival.log_evidence for rival in rivals) - margin

    most, log_joint = min(clusters, len(x) // (2 * LEAST_CLUSTER)), None
    if clusters > 1 and np.isinf(box).all():
        jacobian = places.log_slopes.sum(axis=0)
        fits, blobs = clustering.fit_blobs(places.raw, rng, least_evidence() + jacobian.sum())
        rivals += [_alone(Judged(b.model, b.log_densities - jacobian, b.log_occam)) for b in blobs]
        if blobs and len(blobs[0].model.weights) <= most:  # more would be pieces of one shape
            log_joint = _likeliest(fits, places.raw)
    elif most > 1 and len(order) > 1:
        # On normal scores, a margin that is merely skewed or flat does not look like clusters.
        scores = ndtri((places.cube.argsort().argsort() + 1) / (len(x) + 1))
        some = np.ascontiguousarray(scores[:, rng.permutation(len(x))[:CLUSTERING_ROWS]])
        log_joint = _likeliest(list(clustering.climb(some, most, rng, 1)), scores)
    if log_joint is not None and len(order) > 1:
        rivals += _fit_clusters(places, units, log_joint, rng, work, least_evidence())
    others = [order[::-1], *(rng.permutation(order).tolist() for _ in range(orders - 2))]
    for other in list(dict.fromkeys(map(tuple, [order, *others])))[1:orders]:
        if latest.log_evidence < least_evidence():
            break
        rivals.append(latest := _alone(fitter.chain(other)))
    pairs = [(a * b, one) for a, mixture in stack(rivals).model for b, one in mixture]
    return LindseyEstimate(units, np.array([w for w, _ in pairs]), [one for _, one in pairs])


def _alone(rival: Judged[MixtureComponent]) -> Judged[Mixture]:
    return Judged([(1.0, rival.model)], rival.log_densities, rival.log_occam)


def _likeliest(fits: Sequence[clustering.Clustering], r: Array) -> Array:
    """Give the log joint density (K, n) of cluster and point under the fit of most evidence."""
    blobs = max(fits, key=lambda f: f.log_evidence / f.r.shape[1] - WORTH * len(f.counts)).blobs
    return blobs.log_joint(distances(r, blobs.means, blobs.whiteners))


def _fit_clusters(
    places: Places,
    units: Units,
    log_joint: Array,
    rng: Generator,
    work: float,
    least_evidence: float,
) -> list[Judged[Mixture]]:
    """Fit a chain to each cluster by stochastic EM.

    Points are drawn into clusters by their posterior odds, since a hard border would be learnt as
    an edge of each density. Returns nothing if the sample is one cluster, or the evidence too low.
    """
    d, n = places.cube.shape
    for step in range(REASSIGNMENTS + 1):
        log_joint = log_joint[softmax(log_joint, axis=0).sum(axis=1) >= LEAST_CLUSTER]
        if len(log_joint) < 2:
            return []
        labels = (log_joint + rng.gumbel(size=log_joint.shape)).argmax(axis=0)
        groups = [labels == label for label in np.flatnonzero(np.bincount(labels) >= 5)]
        shares = np.sum(groups, axis=1) / np.sum(groups)
        last = step == REASSIGNMENTS  # until then, margins and frames alone place the points
        fitters = [ChainFitter(places.take(g), units, last * work * g.mean()) for g in groups]
        chains = [f.chain(f.best_order() if last else range(d)) for f in fitters]
        logs = [chain.model.log_pdf(Points(places, chain.model.margins)) for chain in chains]
        log_joint = np.log(shares)[:, None] + logs
        clustered: Judged[Mixture] = Judged(
            [(float(share), chain.model) for share, chain in zip(shares, chains, strict=True)],
            np.logaddexp.reduce(log_joint, axis=0),
            SURCHARGE * sum(chain.log_occam for chain in chains)
            - (len(chains) - 1) * np.log(n) / 2,
        )
        if clustered.log_evidence + (not last) * HOPE * n < least_evidence:
            return []
    return [clustered]


def _untie(y: Array, ends: Array, rng: Generator) -> Array:
    """Spread repeated values over the step to which the column seems to have been rounded.

    Otherwise a comb of spikes would have the greatest likelihood. Values are reflected at the ends.
    """
    gaps = np.diff(np.sort(y))
    if gaps.all() or not gaps.any():
        return y
    _, index, counts = np.unique(y, return_inverse=True, return_counts=True)
    step = np.quantile(gaps[gaps > 0], 0.5, method="lower")
    spread = y + (counts[index] > 1) * step * rng.uniform(-0.5, 0.5, len(y))
    return 2 * spread.clip(*ends) - spread
