"""A network in training, laid out for the compiled kernels.

Units come in blocks of 4, and the weights between two blocks form a tile of 16: one AVX-512
register. A unit's values on a batch are 32 adjacent numbers. Layer 0 is the input, and matrix l
leads from layer l to layer l + 1. Padding has weight and bias 0, so it never takes part.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit

from simstudy.contracts import Array
from simstudy.networks.recipe import BATCH, Parameters
from simstudy.numerics import compiled
from simstudy.numerics.simd import aligned

BLOCK = 4
TILE = BLOCK * BLOCK

# The kernels allocate nothing, and counting references to arrays would cost more than small layers.
_PLAIN: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
kernel: Any = compiled.kernel(**_PLAIN)
inline: Any = njit(forceinline=True, **_PLAIN)


class Tiles(NamedTuple):
    """All that training changes, in flat arrays."""

    values: Array
    """The weights, then the biases."""
    first_moments: Array
    second_moments: Array
    mask: Array
    """0 at a pruned weight."""
    activations: Array
    deltas: Array
    """The loss's derivatives by the units' inputs."""
    widths: Array
    """Per layer: its units."""
    live: Array
    """Per layer: how many units are worked on. They come first."""
    fired: Array
    """Per layer: the blocks up to the last that has a non-zero activation on this batch."""
    heard: Array
    """Per layer: the blocks up to the last that has a non-zero delta on this batch."""
    names: Array
    """Per unit: its place in its layer at the start."""
    unit_starts: Array
    """Per layer: its first unit's number in `names`, among the biases and in the batch arrays."""
    matrix_starts: Array
    """Per matrix: where it starts in `values`. One more entry says where the biases start."""

    @classmethod
    def pack(cls, parameters: Parameters) -> Self:
        dtype = parameters.weights[0].dtype
        widths = np.array([*map(len, parameters.weights), 1])
        padded = -(-widths // TILE) * TILE  # biases are updated 16 at a time
        unit_starts = np.cumsum([0, *padded])
        sides = -(-widths // BLOCK)
        matrix_starts = np.cumsum([0, *(sides[:-1] * sides[1:] * TILE)])
        size = matrix_starts[-1] + unit_starts[-1]
        net = cls(
            aligned(size, dtype),
            aligned(size, dtype),
            aligned(size, dtype),
            np.ones(size, np.uint8),
            aligned(unit_starts[-1] * BATCH, dtype),
            aligned(unit_starts[-1] * BATCH, dtype),
            widths,
            widths.copy(),
            sides.copy(),
            sides.copy(),
            np.concatenate([np.arange(count) for count in padded]),
            unit_starts,
            matrix_starts,
        )
        for layer, matrix in enumerate(parameters.weights):
            net.values[net.matrix_places(layer)] = matrix
        for layer, bias in enumerate(parameters.biases, start=1):
            net.values[net.bias_places(layer)] = bias
        return net

    def unpack(self) -> Parameters:
        matrices = [self.matrix_places(layer) for layer in range(len(self.widths) - 1)]
        return Parameters(
            [self.values[places] for places in matrices],
            [self.values[self.bias_places(layer)] for layer in range(1, len(matrices))],
            [self.mask[places] != 0 for places in matrices],
        )

    def matrix_places(self, layer: int) -> Array:
        """Where a matrix's entries lie, by the units' original order."""
        sources, targets = self._places(layer), self._places(layer + 1)
        return entry.py_func(self, layer, sources[:, None], targets)

    def bias_places(self, layer: int) -> Array:
        return bias.py_func(self, layer, self._places(layer))

    def _places(self, layer: int) -> Array:
        return np.argsort(self.names[self.unit_starts[layer] :][: self.widths[layer]])


@inline
def blocks(units: int) -> int:
    return (units + BLOCK - 1) // BLOCK


@inline
def entry(net: Tiles, layer: int, source: int, target: int) -> int:
    """Where the weight from a unit of this layer to a unit of the next one lies."""
    row = (net.widths[layer] + BLOCK - 1) // BLOCK * TILE
    of_target = net.matrix_starts[layer] + target // BLOCK * row + target % BLOCK * BLOCK
    return of_target + (source // BLOCK * TILE + source % BLOCK)


@inline
def bias(net: Tiles, layer: int, unit: int) -> int:
    """Where a unit's bias lies."""
    return net.matrix_starts[-1] + net.unit_starts[layer] + unit


@inline
def penalised(net: Tiles, layer: int) -> bool:
    """Whether a matrix is hidden-to-hidden, so that the L2 term pulls it to 0."""
    return 0 < layer < len(net.widths) - 2
