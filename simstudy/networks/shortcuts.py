"""Finds the parts of a network on which training has no more effect.

The L2 term drives every weight that gets no other gradient to 0, geometrically. A parameter is *at
rest* once its first moment and, if it is penalised, its value are under `tiny`, far below rounding.
It then stays where it is until a gradient reaches it.

- A unit *retires* when all its parameters are at rest and no input can make it fire. No gradient
  can reach them again.
- The lowest matrices *sleep* while all their parameters are at rest. The layer above them is
  constant, so a step can start there. Gradient can return, so each step looks out for it.

A unit takes thousands of steps to come to rest after it last fired. Meanwhile it is *sorted* to the
end of its layer, where the products of a step stop short of it.
"""

from simstudy.contracts import Array
from simstudy.networks.recipe import BATCH
from simstudy.networks.tiles import Tiles, bias, entry, inline, kernel, penalised
from simstudy.numerics.simd import anywhere, load, splat, store


@kernel
def retire_units(net: Tiles, floor: int, low: Array, high: Array, tiny: float) -> None:
    """Move dead units behind the live ones. All inputs lie between `low` and `high`."""
    for layer in range(floor + 1, len(net.widths) - 1):
        for unit in range(net.live[layer] - 1, -1, -1):
            if _is_silent(net, layer, unit, low, high, tiny) and _is_at_rest(
                net, layer, unit, tiny
            ):
                _retire(net, layer, unit)


@kernel
def sort_units(net: Tiles, floor: int) -> None:
    """Put units that gradient reaches first and silent ones last, where steps can skip them.

    The order is a guess at the coming batches. A wrong one costs time, and changes no result.
    """
    for layer in range(floor + 1, len(net.widths) - 1):
        front = 0
        for rank in range(2):  # gather each rank in turn, moving only units that are out of place
            back = net.live[layer] - 1
            while front <= back:
                if _rank(net, layer, front) == rank:
                    front += 1
                elif _rank(net, layer, back) != rank:
                    back -= 1
                else:
                    _exchange(net, layer, front, back)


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
def _rank(net: Tiles, layer: int, unit: int) -> int:
    """0 if gradient reached the unit lately, 1 if it only fired on the last batch, else 2."""
    at = bias(net, layer, unit)
    # Without gradient, the first moment falls far faster than the second.
    if net.first_moments[at] ** 2 > 1e-6 * net.second_moments[at]:
        return 0
    fired = load(net.activations, (net.unit_starts[layer] + unit) * BATCH, BATCH) > 0
    return 1 if anywhere(fired) else 2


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
def _retire(net: Tiles, layer: int, unit: int) -> None:
    for source in range(net.live[layer - 1]):
        _settle(net, layer - 1, entry(net, layer - 1, source, unit))
    for target in range(net.live[layer + 1]):
        _settle(net, layer, entry(net, layer, unit, target))
    net.live[layer] -= 1
    _exchange(net, layer, unit, net.live[layer])
    # Biases are updated 16 at a time, which can reach past the blocks that a step writes.
    at = (net.unit_starts[layer] + net.live[layer]) * BATCH
    store(net.deltas, at, splat(net.deltas.dtype.type(0), BATCH))


@inline
def _exchange(net: Tiles, layer: int, one: int, other: int) -> None:
    """Let two units of a layer change places."""
    if one == other:
        return
    for source in range(net.widths[layer - 1]):
        _swap(net, entry(net, layer - 1, source, one), entry(net, layer - 1, source, other))
    for target in range(net.widths[layer + 1]):
        _swap(net, entry(net, layer, one, target), entry(net, layer, other, target))
    _swap(net, bias(net, layer, one), bias(net, layer, other))
    a, b = net.unit_starts[layer] + one, net.unit_starts[layer] + other
    net.names[a], net.names[b] = net.names[b], net.names[a]
    of_a, of_b = load(net.activations, a * BATCH, BATCH), load(net.activations, b * BATCH, BATCH)
    store(net.activations, a * BATCH, of_b)
    store(net.activations, b * BATCH, of_a)


@inline
def _swap(net: Tiles, a: int, b: int) -> None:
    for array in (net.values, net.first_moments, net.second_moments):
        array[a], array[b] = array[b], array[a]
    net.mask[a], net.mask[b] = net.mask[b], net.mask[a]
