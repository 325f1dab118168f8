"""Tests of a functional against what it states about itself."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from simstudy.chaos.grid import cosine_basis
from simstudy.chaos.kernels import ridge_integrals
from simstudy.chaos.kind import FunctionalTarget
from simstudy.chaos.paths import as_paths, check_brownian, recover
from simstudy.contracts import Array
from simstudy.numerics.arrays import blocks
from simstudy.scoring import off_zero

_ORDERS = range(1, 5)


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
        if any(off_zero(rest * test, values.std() * test.std()) for test in tests):
            yield f"ridges({order}) is not the kernel of order {order} of value()"


def problems(target: FunctionalTarget, n: int, rng: Generator) -> Iterator[str]:
    z = rng.standard_normal((n, target.dimension))
    paths, values = target.observe(z, rng)
    covariate = target.design.covariate
    check_brownian(recover(as_paths(paths), covariate), covariate)
    yield from target.value_problems(paths, values)
    if target.has_kernels:
        yield from _kernel_problems(target, z, values)
    elif hasattr(target.truth, "ridges"):
        yield "ridges() is of no use without mean and variance"
