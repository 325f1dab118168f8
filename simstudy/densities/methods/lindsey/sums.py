"""The compiled sums of Lindsey's regression. Features have shape (features, pools), in float32."""

import math

import numpy as np

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.grid import locate
from simstudy.numerics.compiled import kernel

INFORMATION_ROWS = 800  # the information depends on the features only, so a subsample will do


@kernel
def pool(ranks: Array, levels: int, values: Array) -> tuple[Array, Array, Array]:
    """Pool the points whose ranks (parents, n) share a cell of a grid with `levels` to a side.

    Returns each point's pool, the sizes of the pools, and their means of values (k, n).
    """
    n, count = values.shape[1], 0
    pools, numbers = np.zeros(n, np.intp), np.full(levels ** len(ranks), -1)
    for i in range(n):
        cell = 0
        for parent in range(len(ranks)):
            cell = cell * levels + locate(ranks[parent, i], levels)[0]
        if numbers[cell] < 0:
            numbers[cell], count = count, count + 1
        pools[i] = numbers[cell]
    sizes, means = np.zeros(count), np.zeros((len(values), count))
    for i in range(n):
        sizes[pools[i]] += 1
        for k in range(len(values)):
            means[k, pools[i]] += values[k, i]
    for k in range(len(values)):
        for p in range(count):
            means[k, p] /= sizes[p]
    return pools, sizes, means


@kernel
def counts(v: Array, pools: Array, features: Array, cells: int) -> Array:
    """Sum each feature over the points, each shared between the knots of its cell by nearness."""
    totals = np.zeros((len(features), cells + 1))
    for i in range(len(v)):
        cell, part = locate(v[i], cells)
        for b in range(len(features)):
            totals[b, cell] += (1 - part) * features[b, pools[i]]
            totals[b, cell + 1] += part * features[b, pools[i]]
    return totals


@kernel
def table(coefficients: Array, functions: Array, owner: Array, features: int) -> Array:
    """Add up each feature's functions (coefficients, knots); shape (features, knots)."""
    total = np.zeros((features, functions.shape[1]))
    for c in range(len(owner)):
        for knot in range(functions.shape[1]):
            total[owner[c], knot] += coefficients[c] * functions[c, knot]
    return total


@kernel(error_model="numpy")
def normalise(heights: Array, top: Array, masses: Array, sizes: Array) -> float:
    """Turn relative heights (knots, pools) into probabilities; return the log normalisers' sum."""
    pools = len(sizes)
    totals, log_total = np.zeros(pools), 0.0
    for knot in range(len(heights)):
        if masses.shape[1] == 1:
            mass = masses[knot, 0]
            for p in range(pools):
                heights[knot, p] *= mass
        else:
            for p in range(pools):
                heights[knot, p] *= masses[knot, p]
        for p in range(pools):
            totals[p] += heights[knot, p]
    for p in range(pools):
        log_total += sizes[p] * (top[p] + math.log(totals[p]))
        totals[p] = 1 / totals[p]
    for knot in range(len(heights)):
        for p in range(pools):
            heights[knot, p] *= totals[p]
    return log_total


@kernel(fastmath={"reassoc", "contract"})
def gradient(
    observed: Array, features: Array, sizes: Array, chances: Array, functions: Array, owner: Array
) -> Array:
    """Give the log likelihood's gradient, from the counts and the probabilities (knots, pools)."""
    weighted = np.empty(features.shape, np.float32)
    for b in range(len(features)):
        for p in range(len(sizes)):
            weighted[b, p] = features[b, p] * sizes[p]
    expected, slopes = np.dot(weighted, chances.T), np.zeros(len(owner))
    for c in range(len(owner)):
        b = owner[c]
        for knot in range(len(chances)):
            slopes[c] += (observed[b, knot] - expected[b, knot]) * functions[c, knot]
    return slopes


@kernel(error_model="numpy")
def information(
    features: Array, sizes: Array, chances: Array, functions: Array, owner: Array, ends: Array
) -> Array:
    """Give the Fisher information: the covariance of feature * function(v), summed over pools.

    Curve c ends before coefficient ends[c]. The arithmetic is in float64, as the sums cancel.
    """
    step = -(-len(sizes) // INFORMATION_ROWS)
    rows, count, knots = -(-len(sizes) // step), len(features), len(chances)
    some, weighted = np.empty((knots, rows)), np.empty((count, rows))
    totals, share = np.zeros(rows), 0.0
    for knot in range(knots):
        for p in range(rows):
            some[knot, p] = chances[knot, p * step]
            totals[p] += some[knot, p]
    for knot in range(knots):
        for p in range(rows):
            some[knot, p] /= totals[p]
    for p in range(rows):
        share += sizes[p * step]
    share /= sizes.sum()
    for p in range(rows):
        root = math.sqrt(sizes[p * step] / share)
        for b in range(count):
            weighted[b, p] = features[b, p * step] * root

    pairs = np.empty((count * (count + 1) // 2, rows))
    for a in range(count):
        for b in range(a + 1):
            for p in range(rows):
                pairs[a * (a + 1) // 2 + b, p] = weighted[a, p] * weighted[b, p]
    moments, means = np.dot(pairs, some.T), np.dot(functions, some)
    for c in range(len(owner)):
        for p in range(rows):
            means[c, p] *= weighted[owner[c], p]
    total, scaled = np.dot(means, means.T), np.empty(functions.shape)
    for curve in range(len(ends)):
        start, end = ends[curve - 1] if curve else 0, ends[curve]
        for c in range(end):
            a, b = max(owner[start], owner[c]), min(owner[start], owner[c])
            for knot in range(knots):
                scaled[c, knot] = moments[a * (a + 1) // 2 + b, knot] * functions[c, knot]
        squares = np.dot(functions[start:end], scaled[:end].T)
        for i in range(start, end):
            for c in range(i + 1):
                total[c, i] = total[i, c] = squares[i - start, c] - total[i, c]
    return total


@kernel
def residuals(v: Array, pools: Array, waves: Array, means: Array) -> Array:
    """Evaluate waves (knots, k) at v, less the means (pools, k) of each point's pool; (n, k)."""
    out = np.empty((len(v), waves.shape[1]), np.float32)
    for i in range(len(v)):
        cell, part = locate(v[i], len(waves) - 1)
        for k in range(waves.shape[1]):
            value = waves[cell, k] + part * (waves[cell + 1, k] - waves[cell, k])
            out[i, k] = value - means[pools[i], k]
    return out
