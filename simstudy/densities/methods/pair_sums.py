"""Sums of a kernel over all pairs of a sample point and an evaluation point, in compiled code.

A vector holds 32 neighbouring evaluation points, and meets one sample point at a time. So each sum
runs over the sample in one fixed order, whatever the other points and the processor's vector width.
Groups of sample points that are out of reach of all 32 are skipped: their terms are exactly 0.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit

from simstudy.contracts import Array
from simstudy.densities.methods.cells import leaf_boxes, near_leaves, spatial_order, tree_boxes
from simstudy.numerics.compiled import kernel
from simstudy.numerics.simd import fma, intrinsic, item, keep, load, maximum, splat, store

LANES = 32
LEAF = 32
CHUNK = 1 << 16
"""Evaluation points that are ordered at once; more would only cost memory and cache misses."""

RADIAL, PRODUCT, GAUSSIAN = range(3)
LEAST_EXPONENT = -960
"""Gaussian terms under 2 to this power count as 0, well before they turn denormal and slow."""
_TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(11, -1, -1))


class Pairs:
    """A sample (n, d) and evaluation points (m, d); each method returns a sum for every point.

    Given `folds`, a label for each sample point and one for each evaluation point, pairs with
    equal labels are left out.
    """

    def __init__(
        self, sample: Array, points: Array, folds: tuple[Array, Array] | None = None
    ) -> None:
        order = spatial_order(sample, LEAF)
        self._sample = sample[order]
        self._tree = tree_boxes(self._sample, LEAF)
        self._sample_folds = np.empty(0) if folds is None else folds[0][order].astype(np.float64)
        self._points = points
        self._point_folds = np.zeros(len(points)) if folds is None else folds[1].astype(np.float64)

    def radial(self, bandwidths: Array) -> Array:
        """Sum (1 - |u|^2)+ with u = (X - x) / h: shape (bandwidths, m)."""
        return self._run(RADIAL, bandwidths, np.empty(0))[:, 0] / bandwidths[:, None] ** 2

    def product(self, bandwidths: Array, coefficients: Array) -> Array:
        """Sum prod_j (1 - u_j^2)+ sum_k c_k T_2k(u_j): shape (bandwidths, m)."""
        return self._run(PRODUCT, bandwidths, coefficients)[:, 0]

    def gaussian(self, moments: bool = False) -> Array:
        """Sum exp(-|u|^2 / 2) with u = X - x in row 0; with `moments`, that times u_j^2 below."""
        reach = np.array([math.sqrt(-2 * LEAST_EXPONENT * math.log(2))])
        return self._run(GAUSSIAN, reach, np.empty(0), 1 + moments * self._sample.shape[1])[0]

    def _run(self, shape: int, reaches: Array, coefficients: Array, rows: int = 1) -> Array:
        sums = np.empty((len(reaches), rows, len(self._points)))
        sample = self._sample, self._sample_folds, self._tree
        for start in range(0, len(self._points), CHUNK):
            order = start + spatial_order(self._points[start : start + CHUNK], LANES)
            padded = np.pad(order, (0, -len(order) % LANES), mode="edge")
            points = self._points[padded]
            blocks = points, self._point_folds[padded], leaf_boxes(points, LANES)
            for index, reach in enumerate(reaches):
                found = _sums(shape, reach, coefficients, sample, blocks, rows)
                sums[index][:, order] = found[:, : len(order)]
        return sums


@kernel
def _sums(
    shape: int, reach: float, coefficients: Array, sample: Any, blocks: Any, rows: int
) -> Any:
    """The sums (rows, points) for whole blocks of points, given with their folds and boxes."""
    data, data_folds, tree = sample
    points, folds, boxes = blocks
    n, d = data.shape
    out = np.zeros((rows, len(folds)))
    x, moments = _aligned(d), _aligned(rows - 1)
    leaves = np.empty(len(tree) // 2, np.int64)
    for block in range(len(boxes)):
        first, total = block * LANES, splat(0.0, LANES)
        for lane in range(LANES):
            for j in range(d):
                x[j, lane] = points[first + lane, j]
        moments[:] = 0
        for leaf in leaves[: near_leaves(tree, boxes[block], reach, shape != PRODUCT, leaves)]:
            for i in range(leaf * LEAF, min(leaf * LEAF + LEAF, n)):
                if shape == RADIAL:
                    term = maximum(reach * reach - _squared_distance(x, data, i), 0.0)
                elif shape == PRODUCT:
                    term = _product_term(x, data, i, 1 / (reach * reach), coefficients)
                else:
                    term = _power_of_two(_squared_distance(x, data, i) * (-0.5 / math.log(2)))
                if len(data_folds):
                    term = keep(load(folds, first, LANES) != item(data_folds, i), term)
                total = total + term
                for j in range(rows - 1):
                    u = load(x, j * LANES, LANES) - item(data, i * d + j)
                    store(moments, j * LANES, fma(term * u, u, load(moments, j * LANES, LANES)))
        store(out, first, total)
        for j in range(rows - 1):
            store(out, (1 + j) * len(folds) + first, load(moments, j * LANES, LANES))
    return out


@kernel
def _aligned(rows: int) -> Array:
    """Room for (rows, LANES) numbers that starts on a cache line, so that no load spans two."""
    room = np.empty(rows * LANES + 8)
    skip = -np.int64(room.ctypes.data) % 64 // 8
    return room[skip : skip + rows * LANES].reshape(rows, LANES)


@njit(inline="always")
def _squared_distance(x: Array, data: Array, i: int) -> Any:
    total = splat(0.0, LANES)
    for j in range(len(x)):
        u = load(x, j * LANES, LANES) - item(data, i * len(x) + j)
        total = fma(u, u, total)
    return total


@njit(inline="always")
def _product_term(x: Array, data: Array, i: int, inverse_square: float, c: Array) -> Any:
    term = splat(1.0, LANES)
    for j in range(len(x)):
        u = load(x, j * LANES, LANES) - item(data, i * len(x) + j)
        parabola = maximum(fma(u * u, -inverse_square, 1.0), 0.0)
        if len(c) == 1:
            term = term * (parabola * item(c, 0))
            continue
        # Clenshaw's recurrence for the sum of c_k T_k(t), where t = 2 u^2 - 1.
        t = fma(parabola, -2.0, 1.0)
        b, previous = splat(item(c, len(c) - 1), LANES), splat(0.0, LANES)
        for k in range(len(c) - 2, 0, -1):
            b, previous = fma(t + t, b, item(c, k) - previous), b
        term = term * (parabola * fma(t, b, item(c, 0) - previous))
    return term


@njit(inline="always")
def _power_of_two(t: Any) -> Any:
    """2^t for t <= 0, to 14 digits, as 2^k 2^(t - k) with k the nearest integer."""
    # Adding this leaves no bits for a fraction, and k + 1023, a float's exponent, in the lowest.
    rounder = 2.0**52 + 1023
    bounded = maximum(t, LEAST_EXPONENT - 1.0)
    shifted = bounded + rounder
    fraction = bounded - (shifted - rounder)
    power = splat(0.0, LANES)
    for coefficient in _TAYLOR:
        power = fma(power, fraction, coefficient)
    return keep(t > float(LEAST_EXPONENT), power * _low_bits_as_exponent(shifted))


@intrinsic
def _low_bits_as_exponent(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), vector.lanes)
        moved = builder.shl(
            builder.bitcast(args[0], words), ir.Constant(words, [52] * vector.lanes)
        )
        return builder.bitcast(moved, args[0].type)

    return vector(vector), generate
