"""A k-d tree kept as an order of the points, for skipping pairs that lie too far apart."""

import numpy as np

from simstudy.contracts import Array
from simstudy.numerics.compiled import kernel


@kernel
def spatial_order(x: Array, leaf: int) -> Array:
    """Order points (n, d) so that each aligned run of leaf * 2^k of them fills a small box."""
    order = np.arange(len(x))
    size = leaf
    while size < len(x):
        size *= 2
    while size > leaf:
        half = size // 2
        for start in range(0, len(x) - half, size):
            run = order[start : start + size]
            _select(x[:, _widest(x, run)][run], run, half)
        size = half
    return order


@kernel
def _widest(x: Array, run: Array) -> int:
    """The coordinate in which the run's points spread most, judged from a few of them."""
    best, best_spread = 0, -1.0
    for j in range(x.shape[1]):
        low, high = np.inf, -np.inf
        for i in run[:: 1 + len(run) // 64]:
            low, high = min(low, x[i, j]), max(high, x[i, j])
        if high - low > best_spread:
            best, best_spread = j, high - low
    return best


@kernel
def _select(keys: Array, run: Array, k: int) -> None:
    """Rearrange keys, and run with them, so that the k least come first (quickselect)."""
    left, right = 0, len(keys) - 1
    while left < right:
        pivot, i, j = keys[k], left, right
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while pivot < keys[j]:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                run[i], run[j] = run[j], run[i]
                i, j = i + 1, j - 1
        if j < k:
            left = i
        if k < i:
            right = j


def leaf_boxes(ordered: Array, leaf: int) -> Array:
    """The bounding box of each run of `leaf` points: shape (runs, 2, d), low corner first."""
    starts = np.arange(0, len(ordered), leaf)
    corners = np.minimum.reduceat(ordered, starts), np.maximum.reduceat(ordered, starts)
    return np.stack(corners, axis=1)


def tree_boxes(ordered: Array, leaf: int) -> Array:
    """The boxes of a binary tree over the runs: node k has the children 2k and 2k + 1.

    The root is node 1 and the leaves are the second half. A box with no points is inside out.
    """
    leaves = leaf_boxes(ordered, leaf)
    level = 1 << (len(leaves) - 1).bit_length()
    boxes = np.empty((2 * level, *leaves.shape[1:]))
    boxes[:, 0], boxes[:, 1] = np.inf, -np.inf
    boxes[level : level + len(leaves)] = leaves
    while level > 1:
        left, right = boxes[level : 2 * level : 2], boxes[level + 1 : 2 * level : 2]
        boxes[level // 2 : level, 0] = np.minimum(left[:, 0], right[:, 0])
        boxes[level // 2 : level, 1] = np.maximum(left[:, 1], right[:, 1])
        level //= 2
    return boxes


@kernel
def near_leaves(tree: Array, box: Array, reach: float, ball: bool, found: Array) -> int:
    """List in `found`, in rising order, the leaves within `reach` of a box; return their count.

    The distance is Euclidean if `ball`, and otherwise the largest over the coordinates.
    """
    # With this slack, no rounding can make a skipped pair's term other than exactly 0.
    limit = reach * reach * (1 + 1e-9)
    first_leaf, count, node = len(tree) // 2, 0, 1
    while True:
        distance = 0.0
        for j in range(box.shape[1]):
            gap = max(tree[node, 0, j] - box[1, j], box[0, j] - tree[node, 1, j], 0.0)
            distance = distance + gap * gap if ball else max(distance, gap * gap)
        if distance < limit:
            if node < first_leaf:
                node *= 2
                continue
            found[count] = node - first_leaf
            count += 1
        while node % 2 == 1:
            node //= 2
        if node == 0:
            return count
        node += 1
