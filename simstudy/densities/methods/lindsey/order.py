"""The order of the coordinates: a Chow-Liu tree, walked from the root of most evidence."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import connected_components

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.selection import FORMS, Selector

DEGREES = np.arange(1, 5)
CLEAR = 4.0
"""The dependence above which the two directions of an edge are worth comparing."""


def dependence(selector: Selector) -> Array:
    """Score each pair of coordinates by a smooth test of independence; shape (d, d)."""
    d, n = selector.points.dimension, selector.points.size
    rows = (FORMS * np.arange(d)[:, None] + 1 + DEGREES).ravel()
    sums = selector.gram[-1, rows].astype(float)
    products = selector.gram[np.ix_(rows, rows)] - np.outer(sums, sums) / n
    norms = np.maximum(products.diagonal(), 1e-4 * n)
    squares = (n * products**2 / np.outer(norms, norms)).reshape(d, len(DEGREES), d, len(DEGREES))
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


def choose_order(selector: Selector, gain: Callable[[int, int], float]) -> list[int]:
    """Order the coordinates, given the log evidence `gain(parent, child)` of an edge.

    A density has a factorisation in every order, but its factors are simplest in one. Each group of
    clearly dependent coordinates gets its own root, and the larger groups come first.
    """
    strengths = dependence(selector)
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
