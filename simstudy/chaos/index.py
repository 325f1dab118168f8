"""The search for one direction a along which the responses vary, as g(a . Z)."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from simstudy.chaos.features import Profiles
from simstudy.chaos.priors import direction_patterns, profile_patterns
from simstudy.contracts import Array
from simstudy.numerics.arrays import blocks
from simstudy.regressions.evidence import Posterior, Sums


class Index(NamedTuple):
    direction: Array
    cost: float
    """What the log evidence of a model owes for a direction that was fitted to the same sample."""
    log_evidence: float


def _improvements(x: Array, y: Array, direction: Array, profiles: Profiles) -> Iterator[Index]:
    """Fit g and, by a step of Gauss and Newton, the direction, in turn and beside a linear part."""
    size, linear = len(x), direction_patterns(len(x))
    shapes, turns = block_diag(profile_patterns(profiles), linear), block_diag(linear, linear)
    shape_scales, turn_scales, cost = np.zeros(len(shapes)), np.zeros(len(turns)), np.inf

    def beside_linear(features: Array, responses: Array) -> Sums:
        stacked = (np.vstack([features[:, rows], x[:, rows]]) for rows in blocks(len(y), 1024))
        return Sums.of(stacked, responses)

    while True:
        along = direction @ x
        values = profiles(along)
        shape = Posterior(beside_linear(values, y), shapes, shape_scales).maximised(steps=3)
        yield Index(direction, cost, shape.log_evidence - cost)
        g = shape.coefficients[:-size]
        slope = profiles.slope(g, values)
        tangent = beside_linear(slope * x, y - g @ values + slope * along)
        turn = Posterior(tangent, turns, turn_scales).maximised(steps=3)
        if not (direction := turn.coefficients[:size]).any():
            return
        direction, cost = direction / np.linalg.norm(direction), turn.complexity(size)
        shape_scales, turn_scales = shape.scales, turn.scales


def _starts(x: Array, y: Array) -> Iterator[Array]:
    """The leading directions of smoothed kernels of order 2 and 1."""
    patterns = direction_patterns(len(x))
    linear = Posterior(Sums.of([x], y), patterns).maximised().coefficients
    residuals = y - linear @ x
    damping = 1 / (1 + np.arange(len(x)) ** 2 / np.sqrt(len(y)))
    moment = (x * (residuals - residuals.mean())) @ x.T
    values, vectors = np.linalg.eigh(moment * np.outer(damping, damping))
    yield vectors[:, np.abs(values).argmax()]
    if linear.any():
        yield linear / np.linalg.norm(linear)


def find_index(x: Array, y: Array, profiles: Profiles) -> Index | None:
    """Search in the Legendre coordinates x (r, n) of the increments; None if nothing is there."""
    searches = [_improvements(x, y, start, profiles) for start in _starts(x, y)]
    begun = [(list(islice(search, 3))[-1], search) for search in searches]
    best, search = max(begun, key=lambda pair: pair[0].log_evidence)
    for index in islice(search, 6):
        if (gain := index.log_evidence - best.log_evidence) > 0:
            best = index
        if gain < 0.5:
            break
    return best if np.isfinite(best.cost) else None
