"""Finds the parts of a network on which training has no more effect.

The L2 term drives every weight that gets no other gradient to 0, geometrically. A parameter is *at
rest* once its first moment and, if it is penalised, its value are under `tiny`, far below rounding.
It then stays where it is until a gradient reaches it.

- A unit *retires* when all its parameters are at rest and no input can make it fire. No gradient
  can reach them again.
- The lowest matrices *sleep* while all their parameters are at rest. The layer above them is
  constant, so a step can start there. Gradient can return, so each step looks out for it.
"""

from simstudy.contracts import Array
from simstudy.networks.recipe import BATCH
from simstudy.networks.tiles import Tiles, bias, entry, inline, kernel, penalised
from simstudy.simd import splat, store


@kernel
def retire_units(net: Tiles, floor: int, low: Array, high: Array, tiny: float) -> None:
    """Move dead units behind the live ones. All inputs lie between `low` and `high`."""
    for layer in range(floor + 1, len(net.widths) - 1):
        for unit in range(net.live[layer] - 1, -1, -1):
            if _is_silent(net, layer, unit, low, high, tiny) and _is_at_rest(
                net, layer, unit, tiny
            ):
                net.live[layer] -= 1
                _exchange(net, layer, unit, net.live[layer])


@kernel
def raise_floor(net: Tiles, floor: int, tiny: float) -> int:
    """Put more matrices to sleep if they are at rest; return the lowest layer still worked on."""
    for layer in range(floor, len(net.widths) - 2):
        for target in range(net.live[layer + 1]):
            if not abs(net.first_moments[bias(net, layer + 1, target)]) < tiny:
                return floor
        for target in range(net.live[layer + 1]):
            for source in range(net.live[layer]):
                if not _rests(net, layer, entry(net, layer, source, target), tiny):
                    return floor
        if layer > 0:  # the first matrix is not 0 at rest, so it only sleeps with the second
            floor = layer + 1
            for at in range(net.matrix_starts[layer], net.matrix_starts[floor]):
                _settle(net, layer, at)
    return floor


@inline
def _is_silent(net: Tiles, layer: int, unit: int, low: Array, high: Array, tiny: float) -> bool:
    """Whether a unit with its weights at rest is 0 on every input, whichever of them are pruned."""
    at = bias(net, layer, unit)
    if not abs(net.first_moments[at]) < tiny:
        return False
    peak = net.values[at]
    if layer == 1:
        for axis in range(len(low)):
            weight = net.values[entry(net, 0, axis, unit)]
            peak += max(weight * low[axis], weight * high[axis], 0)
    return peak <= 0


@inline
def _is_at_rest(net: Tiles, layer: int, unit: int, tiny: float) -> bool:
    for source in range(net.live[layer - 1]):
        if not _rests(net, layer - 1, entry(net, layer - 1, source, unit), tiny):
            return False
    for target in range(net.live[layer + 1]):
        if not _rests(net, layer, entry(net, layer, unit, target), tiny):
            return False
    return True


@inline
def _rests(net: Tiles, layer: int, at: int, tiny: float) -> bool:
    decayed = abs(net.values[at]) < tiny or not penalised(net, layer)
    return decayed and abs(net.first_moments[at]) < tiny


@inline
def _settle(net: Tiles, layer: int, at: int) -> None:
    """Finish the decay of a weight at rest. No threshold of 0 prunes it, so it is unmasked."""
    net.first_moments[at] = 0
    if penalised(net, layer):
        net.values[at], net.mask[at] = 0, 1


@inline
def _exchange(net: Tiles, layer: int, dead: int, last: int) -> None:
    """Let a dead unit and the last live one change places."""
    for side in range(layer - 1, layer + 1):
        for other in range(net.widths[layer - 1 if side < layer else layer + 1]):
            if side < layer:
                here, there = entry(net, side, other, dead), entry(net, side, other, last)
            else:
                here, there = entry(net, side, dead, other), entry(net, side, last, other)
            _settle(net, side, here)
            _swap(net, here, there)
    _swap(net, bias(net, layer, dead), bias(net, layer, last))
    here, there = net.unit_starts[layer] + dead, net.unit_starts[layer] + last
    net.names[here], net.names[there] = net.names[there], net.names[here]
    # Biases are updated 16 at a time, which can reach past the blocks that a step writes.
    store(net.deltas, there * BATCH, splat(net.deltas.dtype.type(0), BATCH))


@inline
def _swap(net: Tiles, a: int, b: int) -> None:
    for array in (net.values, net.first_moments, net.second_moments):
        array[a], array[b] = array[b], array[a]
    net.mask[a], net.mask[b] = net.mask[b], net.mask[a]
