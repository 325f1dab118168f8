"""Functions of the earlier coordinates, and the forward selection of the useful ones."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import eval_legendre, ndtri

from simstudy.contracts import Array

VALUE, SCORE = -1, 0
"""Forms of a coordinate: itself, and its normal score. Form k >= 1 is a polynomial of its rank."""
DEGREES = range(1, 9)
MOST_FACTORS = 3
SHORTLIST = 12
TAIL = 1e-4
"""Normal scores stop growing in this share of the ranks at each end."""


class Factor(NamedTuple):
    coordinate: int
    form: int


Feature = tuple[Factor, ...]
"""A product of factors in different coordinates. The empty product is the constant 1."""


class Margin(Protocol):
    def density_and_cdf(self, y: Array) -> tuple[Array, Array]: ...

    def standardise(self, y: Array) -> Array: ...


class Points:
    """Points (n, d) with their margins. Computes each function of a coordinate once."""

    def __init__(self, x: Array, margins: Sequence[Margin] = ()) -> None:
        self.columns = np.ascontiguousarray(x.T)
        self.dimension, self.size = self.columns.shape
        self.margins = margins
        self._marginals: dict[int, tuple[Array, Array]] = {}
        self._factors: dict[Factor, Array] = {}

    def marginal(self, j: int) -> tuple[Array, Array]:
        """Return the marginal density of coordinate j at the points, and its CDF: their rank."""
        if j not in self._marginals:
            self._marginals[j] = self.margins[j].density_and_cdf(self.columns[j])
        return self._marginals[j]

    def factor(self, factor: Factor) -> Array:
        """Evaluate a factor, which has a mean near 0 and a variance near 1."""
        if factor not in self._factors:
            j, form = factor
            if form == VALUE:
                values = self.margins[j].standardise(self.columns[j])
            elif form == SCORE:
                values = normal_scores(self.marginal(j)[1])
            else:
                values = np.sqrt(2 * form + 1) * eval_legendre(form, 2 * self.marginal(j)[1] - 1)
            self._factors[factor] = values
        return self._factors[factor]

    def features(self, features: Sequence[Feature]) -> Array:
        """Evaluate features; shape (features, n)."""
        values = np.empty((len(features), self.size))
        for row, feature in zip(values, features, strict=True):
            row[:] = reduce(np.multiply, map(self.factor, feature)) if feature else 1
        return values


def normal_scores(ranks: Array) -> Array:
    return ndtri(np.clip(ranks, TAIL, 1 - TAIL))


def coordinates(features: Iterable[Feature]) -> set[int]:
    return {factor.coordinate for feature in features for factor in feature}


def encode(features: Sequence[Feature]) -> Array:
    """Write features as rows of (feature, coordinate, form)."""
    rows = [(i, *factor) for i, feature in enumerate(features) for factor in feature]
    return np.array(rows, dtype=np.int64).reshape(-1, 3)


def decode(rows: Array, count: int) -> tuple[Feature, ...]:
    return tuple(
        tuple(Factor(j, form) for owner, j, form in rows.tolist() if owner == i)
        for i in range(count)
    )


def cost(feature: Feature, parents: set[int], dimension: int) -> float:
    """Give the prior log odds against a feature: new parents, high degrees and products cost more.

    A new parent's odds are those of one more success among the coordinates, so they fall as
    parents are found, and dense dependence is not held to the standard of sparse dependence.
    """
    new_parent = max(math.log(dimension / (1 + len(parents))), 0.5)
    degrees = sum(max(factor.form, 1) - 1 for factor in feature)
    new = len(coordinates([feature]) - parents)
    shape = (1.5 if new else 0.75) * math.log1p(2 * degrees) + 1.5 * (len(feature) - 1)
    return 1 + new * new_parent + shape


def candidates(
    points: Points, earlier: Sequence[int], linear: int, chosen: Sequence[Feature], residuals: Array
) -> list[Feature]:
    """List every single factor, and the products that correlate most with residuals (n, k)."""
    forms = [linear, *DEGREES]
    singles: list[Feature] = [(Factor(j, form),) for j in earlier for form in forms]
    if len(earlier) < 2:
        return singles
    right: list[Feature] = [(Factor(j, form),) for j in earlier for form in (1, 2, 3)]
    stems = [f for f in chosen if 0 < len(f) < MOST_FACTORS and f not in right]
    left = right + stems
    values = points.features(left).astype(np.float32)
    strength = sum(
        ((values * residual) @ values[: len(right)].T) ** 2
        for residual in residuals.T[:3].astype(np.float32)
    )
    products: dict[Feature, None] = {}
    for index in np.argsort(-strength, axis=None, kind="stable"):
        a, b = left[index // len(right)], right[index % len(right)]
        product = tuple(sorted(a + b))
        if len(coordinates([product])) == len(product) and product not in chosen:
            products[product] = None
        if len(products) == SHORTLIST:
            break
    return singles + list(products | _neighbours(chosen))


def _neighbours(chosen: Sequence[Feature]) -> dict[Feature, None]:
    """List the chosen products with one factor's degree raised, which refines their shape."""
    return {
        (*feature[:i], Factor(j, max(form, 1) + rise), *feature[i + 1 :]): None
        for feature in chosen
        for i, (j, form) in enumerate(feature)
        for rise in (1, 2)
        if len(feature) > 1 and form + rise in DEGREES
    }


def select(
    points: Points,
    offered: Sequence[Feature],
    chosen: Sequence[Feature],
    responses: Array,
    gain: Callable[[Array, Array], Array],
    most: int,
) -> list[tuple[Feature, float]]:
    """Add features one by one to a linear regression of responses (n, k), while any pays its cost.

    `gain` maps the sums of squares that each candidate would explain, shape (m, k), and those still
    unexplained, shape (k,), to log Bayes factors. Returns the new features with their costs.
    """
    features = [*chosen, *offered]
    values = points.features(features)
    products = values @ responses
    norms = np.einsum("mn,mn->m", values, values)
    unexplained = (responses**2).sum(axis=0)
    directions = np.empty((0, len(features)))  # rows of a Cholesky factor of the Gram matrix
    parents = coordinates(chosen)
    added: list[tuple[Feature, float]] = []
    costs = None
    for step in range(len(chosen) + most):
        usable = norms > 1e-4 * points.size
        best = step
        if step >= len(chosen):
            if costs is None:
                costs = np.array([cost(f, parents, points.dimension) for f in features])
            explained = products**2 / np.where(usable, norms, np.inf)[:, None]
            net = np.where(usable, gain(explained, unexplained) - costs, -np.inf)
            best = int(np.argmax(net))
            if net[best] <= 0:
                break
            added.append((features[best], float(costs[best])))
            if not coordinates([features[best]]) <= parents:
                parents, costs = parents | coordinates([features[best]]), None
        if usable[best]:
            length = np.sqrt(norms[best])
            direction = (values @ values[best] - directions[:, best] @ directions) / length
            share = products[best] / length
            directions = np.vstack([directions, direction])
            products = products - np.outer(direction, share)
            norms, unexplained = norms - direction**2, unexplained - share**2
    return added
