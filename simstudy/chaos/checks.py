"""Tests of a functional against what it states about itself."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from simstudy.chaos.grid import blocks, cosine_basis
from simstudy.chaos.kernels import ridge_integrals
from simstudy.chaos.kind import FunctionalTarget
from simstudy.chaos.paths import as_paths, check_brownian, recover
from simstudy.contracts import Array

_ORDERS = range(1, 5)


def _off_zero(terms: Array, scale: float) -> bool:
    """Whether the mean lies over 6 standard errors from 0, and beyond rounding at this scale."""
    return bool(abs(terms.mean()) > 6 * terms.std() / np.sqrt(len(terms)) + 1e-9 * scale)


def _chaos(target: FunctionalTarget, z: Array, order: int) -> Array:
    """Give the stated I_l(f_l) / l! on each path."""
    weights, directions = target.ridges(order)
    parts = blocks(len(z), 2**15 // len(weights))
    return np.concatenate([ridge_integrals(directions, z[rows], order) @ weights for rows in parts])


def _kernel_problems(target: FunctionalTarget, z: Array, values: Array) -> Iterator[str]:
    """What the stated orders leave of m must be orthogonal to every chaos of those orders."""
    stated = {order: _chaos(target, z, order) for order in _ORDERS}
    rest = values - target.moments[0] - sum(stated.values())
    probes = cosine_basis(target.dimension, 6).T
    for order, chaos in stated.items():
        tests = [chaos, *ridge_integrals(probes, z, order).T]
        if any(_off_zero(rest * test, values.std() * test.std()) for test in tests):
            yield f"ridges({order}) is not the kernel of order {order} of value()"


def problems(target: FunctionalTarget, rng: Generator) -> Iterator[str]:
    z, paths, values = target.simulate(min(200_000, 2**23 // target.dimension), rng)
    covariate = target.design.covariate
    check_brownian(recover(as_paths(paths), covariate), covariate)
    few = np.asarray(paths[:16])
    alone = np.concatenate([target.value(path[None]) for path in few])
    if not np.allclose(target.value(few), alone, rtol=1e-9, atol=1e-9 * values.std()):
        yield "value() is random, or depends on the other paths that it is given"
    if np.ptp(values) == 0:
        yield "value() is constant, so noise_ratio gives no noise"
    mean, variance = target.moment("mean"), target.moment("variance")
    if mean is not None and _off_zero(values - mean, abs(mean)):
        yield f"mean is {mean:.4g}, but value() averages {values.mean():.4g}"
    if variance is not None and _off_zero((values - values.mean()) ** 2 - variance, variance):
        yield f"variance is {variance:.4g}, but that of value() is {values.var():.4g}"
    if target.has_kernels:
        yield from _kernel_problems(target, z, values)
    elif hasattr(target.truth, "ridges"):
        yield "ridges() is of no use without mean and variance"
