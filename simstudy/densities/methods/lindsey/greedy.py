"""Forward selection in a linear regression, compiled, with the prior odds against each feature."""

import math

import numpy as np

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.priors import SIZES, SPECTRA, average
from simstudy.numerics.compiled import kernel

BENEFIT_OF_DOUBT = 1.0
"""Screening is rough, so it passes on features whose log posterior odds are this far below 0."""


@kernel
def cost(factors: int, degrees: int, new: int, parents: int, dimension: int) -> float:
    """Give the prior log odds against a feature: new parents, high degrees and products cost more.

    `degrees` counts those above 1. A new parent's odds are those of one more success among the
    coordinates, so they fall as parents are found, and dense dependence is not held to the
    standard of sparse dependence.
    """
    new_parent = max(math.log(dimension / (1 + parents)), 0.5)
    shape = (1.5 if new else 0.75) * math.log1p(2 * degrees) + 1.5 * (factors - 1)
    return 1 + new * new_parent + shape


@kernel(error_model="numpy")
def _curve_factor(squares: Array, information: float) -> float:
    """Give the log Bayes factor of a curve from the squared z-scores of its first waves."""
    logs, products = np.zeros((len(SPECTRA), len(SIZES))), np.ones(len(SIZES))
    for s in range(len(SPECTRA)):
        for k in range(len(squares)):
            for t in range(len(SIZES)):
                ratio = information * SIZES[t] * SPECTRA[s, k]
                logs[s, t] += squares[k] * ratio / (1 + ratio) / 2
                products[t] *= 1 + ratio
        for t in range(len(SIZES)):
            logs[s, t], products[t] = logs[s, t] - math.log(products[t]) / 2, 1.0
    return average(logs)


@kernel(error_model="numpy")
def select(
    grams: tuple[Array, Array],
    rows: Array,
    factors: Array,
    products: Array,
    counts: tuple[int, int, int],
    noise: tuple[float, float, float],
) -> tuple[Array, Array]:
    """Add features one by one while any pays its cost; return their places in `rows`, and costs.

    grams: the inner products of s features, shape (s, s), and of e more with all, (e, s + e).
    rows: the m features in play, those already chosen first. Both other arrays have a row for each
    of the s + e: `factors` lists coordinates (or -1) and then the degrees above 1, and `products`
    the inner products with the responses.
    counts: the features already chosen, the most to add, and the dimension.
    noise: for one response, its sum of squares, the least that may be left of it, and the cost of
    a weight. Several responses are taken as a curve's waves, of variance 1.
    """
    gram, further = grams
    chosen, most, dimension = counts
    unexplained, least, weight_cost = noise
    m, k, s, n = len(rows), products.shape[1], len(gram), float(gram[-1, -1])
    left, norms, squares = np.empty((m, k)), np.empty(m), np.empty(k)
    for f in range(m):
        norms[f] = gram[rows[f], rows[f]] if rows[f] < s else further[rows[f] - s, rows[f]]
        for r in range(k):
            left[f, r] = products[rows[f], r]
    directions = np.zeros((chosen + most, m))  # rows of a Cholesky factor of the Gram matrix
    is_parent, parents = np.zeros(dimension, np.bool_), 0
    added, costs, count = np.empty(most, np.intp), np.empty(most), 0
    for step in range(chosen + most):
        best, best_net = step if step < chosen else -1, 0.0
        for f in range(chosen, m if step >= chosen else 0):
            if norms[f] <= 1e-4 * n:
                continue
            explained = 0.0
            for r in range(k):
                squares[r] = left[f, r] ** 2 / norms[f]
                explained += squares[r]
            if k == 1:
                share = (unexplained + least) / (max(unexplained - explained, 0.0) + least)
                gain = (n - chosen - 2) / 2 * math.log(share) - weight_cost
            else:
                gain = explained / 2  # a bound, which most features do not get past
            if gain - 1 <= best_net:
                continue
            used, new = 0, 0
            for j in factors[rows[f], :-1]:
                used, new = used + (j >= 0), new + (j >= 0 and not is_parent[j])
            price = cost(used, factors[rows[f], -1], new, parents, dimension)
            if k > 1 and gain - price > best_net:
                gain = _curve_factor(squares, n) + BENEFIT_OF_DOUBT
            if gain - price > best_net:
                best, best_net, added[count], costs[count] = f, gain - price, f, price
        if best < 0:
            break
        count += step >= chosen
        for j in factors[rows[best], :-1]:
            if j >= 0 and not is_parent[j]:
                is_parent[j], parents = True, parents + 1
        if norms[best] > 1e-4 * n:
            length, direction = math.sqrt(norms[best]), directions[step]
            for f in range(m):
                a, b = max(rows[best], rows[f]), min(rows[best], rows[f])
                direction[f] = gram[rows[best], rows[f]] if a < s else further[a - s, b]
            for earlier in range(step):
                for f in range(m):
                    direction[f] -= directions[earlier, best] * directions[earlier, f]
            for r in range(k):
                squares[r] = left[best, r] / length
            unexplained -= squares[0] ** 2
            for f in range(m):
                direction[f] /= length
                norms[f] -= direction[f] ** 2
                for r in range(k):
                    left[f, r] -= direction[f] * squares[r]
    return added[:count], costs[:count]
