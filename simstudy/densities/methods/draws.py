"""Log densities and draws of any estimate, whether or not it offers them itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array
from simstudy.errors import InputError
from simstudy.numerics.arrays import inside

POOL = 2**17
"""Uniform points among which the chains start."""
CHAINS = 2**14
"""Chains that share one pool."""
SWEEPS = 12
MOST_TRIES = 10_000
"""Draws that may be rejected for each that is kept."""


def log_density(estimate: Any, x: Array) -> Array:
    """The logarithm of an estimate's positive part."""
    return estimate.log_pdf(x) if hasattr(estimate, "log_pdf") else log_positive(estimate.pdf(x))


def log_positive(values: Array) -> Array:
    return np.log(values, out=np.full(values.shape, -np.inf), where=values > 0, dtype=np.float64)


def draw_inside(estimate: Any, box: Array, n: int, rng: Generator) -> Array:
    """Draw n points from an estimate's positive part, cut to a box.

    They are exact if it has `sample`. Otherwise the box must be finite.
    """
    if not hasattr(estimate, "sample"):
        return metropolis(estimate, box, n, rng)
    return reject_outside(estimate.sample, box, n, rng)


def reject_outside(
    sample: Callable[[int, Generator], Array], box: Array, n: int, rng: Generator
) -> Array:
    """The first n draws that fall in a box."""
    kept, found, tried = [np.empty((0, box.shape[1]))], 0, 0
    while found < n:
        if tried > MOST_TRIES * (found + 10):
            raise InputError("almost none of the estimate's mass lies on its support")
        size = min((n - found) * (tried + 1) // (found + 1) + 16, 2**22 // box.shape[1])
        x = sample(size, rng)
        kept.append(x[inside(x, box)])
        found, tried = found + len(kept[-1]), tried + size
    return np.concatenate(kept)[:n]


def metropolis(estimate: Any, box: Array, n: int, rng: Generator) -> Array:
    """Draw from the positive part of any estimate on a finite box, approximately.

    Each draw ends a chain of its own. The chains start at uniform points that were resampled by
    their density, so at nearly the right law. A step moves one coordinate, by a length that is
    random on a logarithmic scale, which puts both narrow ridges and distant modes within reach.
    """

    def log_pdf(u: Array) -> Array:
        return log_density(estimate, box[0] + u * (box[1] - box[0]))

    d = box.shape[1]
    draws = np.empty((n, d))
    for start in range(0, n, CHAINS):
        pool, size = rng.random((POOL, d)), min(CHAINS, n - start)
        logs = log_pdf(pool)
        if logs.max() == -np.inf:
            raise InputError("found no point at which the estimate is positive")
        weights = np.exp(logs - logs.max())
        chosen = rng.choice(POOL, size, p=weights / weights.sum())
        u, logs = pool[chosen], logs[chosen]
        for j in np.tile(np.arange(d), SWEEPS):
            moved = u.copy()
            moved[:, j] += rng.standard_normal(size) * 10 ** rng.uniform(-2, 0, size)
            moved[:, j] %= 1
            proposed = log_pdf(moved)
            accept = proposed - logs > -rng.standard_exponential(size)
            u[accept], logs[accept] = moved[accept], proposed[accept]
        draws[start : start + size] = box[0] + u * (box[1] - box[0])
    return draws
