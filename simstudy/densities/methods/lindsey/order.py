"""The order of the coordinates: a Chow-Liu tree, walked from the root of most evidence."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import connected_components

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.features import Factor, Points

DEGREES = np.arange(1, 5)
CLEAR = 4.0
"""The dependence above which the two directions of an edge are worth comparing."""


def dependence(points: Points) -> Array:
    """Score each pair of coordinates by a smooth test of independence; shape (d, d)."""
    d, n = points.dimension, points.size
    values = points.features([(Factor(j, int(k)),) for j in range(d) for k in DEGREES])
    values -= values.mean(axis=1, keepdims=True)
    values /= np.maximum(values.std(axis=1, keepdims=True), 1e-6)
    squares = ((values @ values.T) ** 2 / n).reshape(d, len(DEGREES), d, len(DEGREES))
    ratios = 0.05 * n / np.outer(DEGREES, DEGREES) ** 3.0
    return (np.einsum("iajb,ab->ij", squares, ratios / (1 + ratios)) - np.log1p(ratios).sum()) / 2


def _walk(strengths: Array, root: int) -> list[tuple[int, int]]:
    """Grow the maximum spanning tree from a root (Prim); return its edges as (parent, child)."""
    reached, edges = [root], []
    while len(reached) < len(strengths):
        reach = strengths[reached]
        reach[:, reached] = -np.inf
        row, child = np.unravel_index(np.argmax(reach), reach.shape)
        edges.append((reached[row], int(child)))
        reached.append(int(child))
    return edges


def choose_order(points: Points, gain: Callable[[int, int], float]) -> list[int]:
    """Order the coordinates, given the log evidence `gain(parent, child)` of an edge.

    A density has a factorisation in every order, but its factors are simplest in one. Each group of
    clearly dependent coordinates gets its own root, and the larger groups come first.
    """
    strengths = dependence(points)
    strengths = (strengths + strengths.T) / 2
    count, labels = connected_components(strengths > CLEAR, directed=False)
    groups = sorted(
        (np.flatnonzero(labels == i).tolist() for i in range(count)), key=len, reverse=True
    )
    order = []
    for group in groups:
        within = strengths[np.ix_(group, group)]
        walks = [_walk(within, root) for root in range(len(group))]
        totals = [sum(gain(group[a], group[b]) for a, b in walk) for walk in walks]
        root = int(np.argmax(totals))
        order += [group[root], *(group[child] for _, child in walks[root])]
    return order
