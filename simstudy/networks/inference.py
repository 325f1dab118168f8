"""Evaluates a trained network at many points, on its non-zero weights alone."""

from typing import Any, NamedTuple, Self

import numpy as np

from simstudy.contracts import Array
from simstudy.networks.recipe import Parameters
from simstudy.numerics.compiled import kernel
from simstudy.numerics.simd import (
    aligned,
    flush_denormals,
    fma,
    item,
    load,
    maximum,
    restore_mode,
    splat,
    store,
)

POINTS = 128
"""Points evaluated together: a unit's values at them stay in registers while its sum is formed."""


class Program(NamedTuple):
    """Units in the order of evaluation, the output last; the inputs are the first slots.

    Unit u is `biases[u]` plus `weights[e]` times the slot that starts at `sources[e]`, over e from
    `starts[u]` to `starts[u + 1]`.
    """

    starts: Array
    sources: Array
    weights: Array
    biases: Array

    @classmethod
    def compile(cls, parameters: Parameters) -> Self:
        """Leave out the units that are constant, or that have no path to the output."""
        matrices = parameters.weights
        biases = [*parameters.biases, np.zeros(1, matrices[0].dtype)]
        varies: list[Any] = [np.ones(len(matrices[0]), bool)]
        for layer, matrix in enumerate(matrices):
            varies.append(matrix[varies[-1]].any(axis=0))
            if layer > 0:
                constants = np.where(varies[layer], 0, np.maximum(biases[layer - 1], 0))
                biases[layer] = biases[layer] + (constants[:, None] * matrix).sum(axis=0)
        used: list[Any] = [np.ones(1, bool)]
        for layer in range(len(matrices) - 1, 0, -1):
            used.insert(0, varies[layer] & matrices[layer][:, used[0]].any(axis=1))

        counts, sources, weights, slots = [], [], [], 0
        for matrix, rows, columns in zip(matrices, [varies[0], *used], used, strict=False):
            block = matrix[rows][:, columns].T
            counts.append(np.count_nonzero(block, axis=1))
            sources.append((slots + np.nonzero(block)[1]) * POINTS)
            weights.append(block[block != 0])
            slots += rows.sum()
        return cls(
            np.cumsum(np.concatenate([[0], *counts])),
            np.concatenate(sources),
            np.concatenate(weights),
            np.concatenate([bias[units] for bias, units in zip(biases, used, strict=True)]),
        )

    def run(self, x: Array, bound: float) -> Array:
        """Map contiguous points (n, d) to outputs (n,), clipped to the bound."""
        if len(self.weights) == 0:
            out = np.full(len(x), self.biases[-1], float)
        else:
            out = np.empty(len(x))
            slots = aligned((x.shape[1] + len(self.biases)) * POINTS, self.weights.dtype)
            _evaluate(*self, x, slots, out)
        return out if bound == np.inf else np.clip(out, -bound, bound, out=out)


@kernel
def _evaluate(
    starts: Array, sources: Array, weights: Array, biases: Array, x: Array, slots: Array, out: Array
) -> None:
    mode = flush_denormals()
    dimension, units = x.shape[1], len(biases)
    for first in range(0, len(x), POINTS):
        size = min(POINTS, len(x) - first)
        for axis in range(dimension):
            slot = slots[axis * POINTS :]
            for point in range(size):
                slot[point] = item(x, (first + point) * dimension + axis)
        for unit in range(units):
            total = splat(biases[unit], POINTS)
            for entry in range(starts[unit], starts[unit + 1]):
                total = fma(load(slots, item(sources, entry), POINTS), item(weights, entry), total)
            if unit < units - 1:
                total = maximum(total, 0)
            store(slots, (dimension + unit) * POINTS, total)
        source, target = slots[-POINTS:], out[first:]
        for point in range(size):
            target[point] = source[point]
    restore_mode(mode)
