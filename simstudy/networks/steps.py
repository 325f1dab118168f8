"""The compiled training step: forward pass, backward pass and Adam, on the live units.

The products stop at a layer's last block with a non-zero value on the batch: the rest would add 0.
"""

from typing import Any

from simstudy.contracts import Array
from simstudy.networks.recipe import BATCH, BETA_1, BETA_2, EPSILON, L2
from simstudy.networks.tiles import BLOCK, TILE, Tiles, bias, blocks, inline, kernel, penalised
from simstudy.numerics.simd import (
    absolute,
    anywhere,
    flush_denormals,
    fma,
    item,
    join,
    keep,
    load,
    maximum,
    minimum,
    restore_mode,
    splat,
    sqrt,
    store,
    sums,
)

SPAN = BLOCK * BATCH
"""The numbers that a block of units has on a batch."""

Vector = Any
Block = tuple[Vector, Vector, Vector, Vector]
"""Four units on a batch."""


@kernel
def run_steps(
    net: Tiles,
    x: Array,
    y: Array,
    batches: Array,
    rates: Array,
    floor: int,
    tiny: float,
    bounded: bool,
    mask_last: bool,
) -> int:
    """Take a step for each row of `batches` (point numbers, padded with -1); say how many.

    The matrices under layer `floor` sleep. The run ends early, before the step in question has
    changed anything, if a gradient above `tiny` reaches them. Without `mask_last`, the last step
    leaves pruned weights where Adam put them, for a mask update to judge.
    """
    mode = flush_denormals()
    top = len(net.widths) - 1
    if floor > 0:
        _load_constants(net, floor)
    done = 0
    while done < len(batches):
        if floor == 0:
            _load_points(net, x, batches[done])
        for layer in range(floor, top):
            _forward(net, layer)
        _load_residuals(net, y, batches[done])
        for layer in range(top - 1, max(floor, 1) - 1, -1):
            _backward(net, layer)
        if floor > 0 and _has_gradient(net, floor, tiny):
            break
        masked = mask_last or done < len(batches) - 1
        for layer in range(floor, top):
            _update_weights(net, layer, rates[done], bounded, masked)
        for layer in range(floor + 1, top):
            _update_biases(net, layer, rates[done], bounded)
        done += 1
    restore_mode(mode)
    return done


@inline
def _load_points(net: Tiles, x: Array, batch: Array) -> None:
    dimension = x.shape[1]
    for lane in range(BATCH):
        start = max(batch[lane], 0) * dimension
        for axis in range(dimension):
            net.activations[axis * BATCH + lane] = item(x, start + axis)


@inline
def _load_constants(net: Tiles, layer: int) -> None:
    """Set the activations of a layer whose incoming weights are all 0."""
    net.fired[layer] = blocks(net.live[layer])
    for unit in range(net.widths[layer]):
        value = splat(net.values[bias(net, layer, unit)], BATCH)
        store(net.activations, (net.unit_starts[layer] + unit) * BATCH, maximum(value, 0))


@inline
def _load_residuals(net: Tiles, y: Array, batch: Array) -> None:
    """Set the derivative of the mean squared error; 0 in the lanes that pad a short batch."""
    size = BATCH
    while batch[size - 1] < 0:
        size -= 1
    at = net.unit_starts[-2] * BATCH
    outputs, deltas, scale = net.activations[at:], net.deltas[at:], y.dtype.type(2 / size)
    for lane in range(size):
        deltas[lane] = (outputs[lane] - item(y, batch[lane])) * scale
    for lane in range(size, BATCH):
        deltas[lane] = 0


@inline
def _has_gradient(net: Tiles, layer: int, tiny: float) -> bool:
    for unit in range(net.unit_starts[layer], net.unit_starts[layer] + net.live[layer]):
        if anywhere(absolute(load(net.deltas, unit * BATCH, BATCH)) > tiny):
            return True
    return False


@inline
def _load_block(array: Array, at: int) -> Block:
    return (
        load(array, at, BATCH),
        load(array, at + BATCH, BATCH),
        load(array, at + 2 * BATCH, BATCH),
        load(array, at + 3 * BATCH, BATCH),
    )


@inline
def _mix(total: Vector, units: Block, weights: Array, at: int, stride: int) -> Vector:
    """Add the four units, each times its weight."""
    total = fma(units[0], item(weights, at), total)
    total = fma(units[1], item(weights, at + stride), total)
    total = fma(units[2], item(weights, at + 2 * stride), total)
    return fma(units[3], item(weights, at + 3 * stride), total)


@inline
def _multiply(totals: Block, units: Block, weights: Array, tile: int, transposed: bool) -> Block:
    """Add a tile, or its transpose, times a block."""
    outer, inner = (1, BLOCK) if transposed else (BLOCK, 1)
    return (
        _mix(totals[0], units, weights, tile, inner),
        _mix(totals[1], units, weights, tile + outer, inner),
        _mix(totals[2], units, weights, tile + 2 * outer, inner),
        _mix(totals[3], units, weights, tile + 3 * outer, inner),
    )


@inline
def _starts(net: Tiles, layer: int) -> tuple[int, int, int, int]:
    """Where this layer and the next start in the batch arrays, where the matrix between them
    starts, and how far apart the tiles of neighbouring target blocks lie."""
    below, above = item(net.unit_starts, layer) * BATCH, item(net.unit_starts, layer + 1) * BATCH
    return below, above, item(net.matrix_starts, layer), blocks(item(net.widths, layer)) * TILE


@inline
def _forward(net: Tiles, layer: int) -> None:
    """Compute the next layer's activations."""
    below, above, start, row = _starts(net, layer)
    values, biases = net.values, bias(net, layer + 1, 0)
    least = values.dtype.type(0 if layer < len(net.widths) - 2 else -float("inf"))
    sources, fired = item(net.fired, layer), 0
    for j in range(blocks(item(net.live, layer + 1))):
        at = biases + BLOCK * j
        totals = (
            splat(item(values, at), BATCH),
            splat(item(values, at + 1), BATCH),
            splat(item(values, at + 2), BATCH),
            splat(item(values, at + 3), BATCH),
        )
        for i in range(sources):
            inputs = _load_block(net.activations, below + SPAN * i)
            totals = _multiply(totals, inputs, values, start + row * j + TILE * i, False)
        activations = maximum(join(totals), least)
        store(net.activations, above + SPAN * j, activations)
        fired = j + 1 if anywhere(activations != 0) else fired
    net.fired[layer + 1] = fired


@inline
def _backward(net: Tiles, layer: int) -> None:
    """Compute this layer's deltas from the next one's."""
    below, above, start, row = _starts(net, layer)
    zero = splat(net.values.dtype.type(0), BATCH)
    sources, targets, heard = item(net.fired, layer), item(net.heard, layer + 1), 0
    for i in range(sources):
        totals = (zero, zero, zero, zero)
        for j in range(targets):
            deltas = _load_block(net.deltas, above + SPAN * j)
            totals = _multiply(totals, deltas, net.values, start + row * j + TILE * i, True)
        own = keep(load(net.activations, below + SPAN * i, SPAN) > 0, join(totals))
        store(net.deltas, below + SPAN * i, own)
        heard = i + 1 if anywhere(own != 0) else heard
    for i in range(sources, blocks(item(net.live, layer))):
        store(net.deltas, below + SPAN * i, join((zero, zero, zero, zero)))
    net.heard[layer] = heard


@inline
def _interleave(array: Array, at: int) -> Vector:
    """The same 4 points of each of a block's 4 units."""
    return join(
        (
            load(array, at, 4),
            load(array, at + BATCH, 4),
            load(array, at + 2 * BATCH, 4),
            load(array, at + 3 * BATCH, 4),
        )
    )


@inline
def _repeat(array: Array, at: int) -> Vector:
    """4 points of one unit, 4 times: a single load on x86."""
    points = load(array, at, 4)
    return join((points, points, points, points))


@inline
def _products(deltas: tuple[Vector, ...], activations: Array, at: int) -> Vector:
    """For one source and 4 targets: the sum of delta times activation, in 4 parts each."""
    total = deltas[0] * _repeat(activations, at)
    for part in range(1, BATCH // 4):
        total = fma(deltas[part], _repeat(activations, at + 4 * part), total)
    return total


@inline
def _update_weights(net: Tiles, layer: int, rate: float, bounded: bool, masked: bool) -> None:
    """Form each tile's gradient in a register and hand it straight to Adam."""
    below, above, start, row = _starts(net, layer)
    sources, targets = item(net.fired, layer), item(net.heard, layer + 1)
    decay = net.values.dtype.type(2 * L2 if penalised(net, layer) else 0)
    for j in range(targets):
        at = above + SPAN * j
        deltas = (
            _interleave(net.deltas, at),
            _interleave(net.deltas, at + 4),
            _interleave(net.deltas, at + 8),
            _interleave(net.deltas, at + 12),
            _interleave(net.deltas, at + 16),
            _interleave(net.deltas, at + 20),
            _interleave(net.deltas, at + 24),
            _interleave(net.deltas, at + 28),
        )
        for i in range(sources):
            at, tile = below + SPAN * i, start + row * j + TILE * i
            parts = (
                _products(deltas, net.activations, at),
                _products(deltas, net.activations, at + BATCH),
                _products(deltas, net.activations, at + 2 * BATCH),
                _products(deltas, net.activations, at + 3 * BATCH),
            )
            gradient = fma(load(net.values, tile, TILE), decay, sums(parts))
            _adam(net, tile, gradient, rate, bounded, masked)
    # Where all activations or all deltas are 0, only the penalty has a gradient.
    for j in range(blocks(item(net.live, layer + 1))):
        for i in range(sources if j < targets else 0, blocks(item(net.live, layer))):
            tile = start + row * j + TILE * i
            _adam(net, tile, load(net.values, tile, TILE) * decay, rate, bounded, masked)


@inline
def _fold(deltas: Array, at: int) -> Vector:
    """The deltas of one unit, summed down to 16 lanes."""
    return load(deltas, at, TILE) + load(deltas, at + TILE, TILE)


@inline
def _fold_block(deltas: Array, at: int) -> Block:
    return (
        _fold(deltas, at),
        _fold(deltas, at + BATCH),
        _fold(deltas, at + 2 * BATCH),
        _fold(deltas, at + 3 * BATCH),
    )


@inline
def _update_biases(net: Tiles, layer: int, rate: float, bounded: bool) -> None:
    for unit in range(0, net.live[layer], TILE):
        at = (net.unit_starts[layer] + unit) * BATCH
        low = _fold_block(net.deltas, at) + _fold_block(net.deltas, at + SPAN)
        high = _fold_block(net.deltas, at + 2 * SPAN) + _fold_block(net.deltas, at + 3 * SPAN)
        _adam(net, bias(net, layer, unit), sums(low + high), rate, bounded, False)


@inline
def _adam(net: Tiles, at: int, gradient: Vector, rate: float, bounded: bool, masked: bool) -> None:
    """Update 16 parameters. Pruned ones keep their moments up to date, as they can come back."""
    first = fma(load(net.first_moments, at, TILE), BETA_1, gradient * (1 - BETA_1))
    second = fma(load(net.second_moments, at, TILE), BETA_2, gradient * gradient * (1 - BETA_2))
    store(net.first_moments, at, first)
    store(net.second_moments, at, second)
    values = load(net.values, at, TILE) - first * rate / (sqrt(second) + EPSILON)
    if bounded:
        values = minimum(maximum(values, -1), 1)
    if masked:
        values = keep(load(net.mask, at, TILE) != 0, values)
    store(net.values, at, values)
