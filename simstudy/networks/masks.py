"""The compiled mask update: each matrix keeps its k weights of largest magnitude, and all ties."""

from simstudy.contracts import Array
from simstudy.networks.tiles import TILE, Tiles, blocks, inline, kernel, penalised
from simstudy.numerics.simd import absolute, load, store


@kernel
def update_masks(net: Tiles, kept: Array, floor: int, sizes: Array, bits: Array) -> None:
    """Choose and apply new masks. `sizes` is scratch for one matrix, and `bits` its integer view.

    k counts the whole matrix. Retired units have only zeros in a penalised matrix, and so has a
    sleeping one; zeros rank last, so they need no visit. The other two matrices are ranked whole.
    """
    for layer in range(len(kept)):
        if penalised(net, layer) and layer < floor:
            continue
        units = net.live if penalised(net, layer) else net.widths
        length, targets = blocks(units[layer]) * TILE, blocks(units[layer + 1])
        start, row = net.matrix_starts[layer], blocks(net.widths[layer]) * TILE
        for j in range(targets):
            for i in range(0, length, TILE):
                store(sizes, length * j + i, absolute(load(net.values, start + row * j + i, TILE)))
        threshold = _threshold(bits[: length * targets], kept[layer])
        for j in range(targets):
            at, ranks = start + row * j, bits[length * j :]
            mask, values = net.mask[at:], net.values[at:]
            for i in range(length):
                mask[i] = ranks[i] >= threshold
                values[i] = values[i] if ranks[i] >= threshold else 0


@inline
def _threshold(bits: Array, k: int) -> int:
    """A value that the k largest and their ties reach, and no other; 0 if fewer are positive.

    Non-negative floats are ordered as their bit patterns are, so it is found bit by bit, from the
    top, by counts that vectorise.
    """
    threshold = 0
    if len(bits) < k or _reaching(bits, 1) < k:
        return threshold
    for bit in range(8 * bits.itemsize - 2, -1, -1):
        reaching = _reaching(bits, threshold | 1 << bit)
        if reaching >= k:
            threshold |= 1 << bit
        if reaching == k:
            break
    return threshold


@inline
def _reaching(bits: Array, threshold: int) -> int:
    least, total = bits.dtype.type(threshold), 0
    for i in range(len(bits)):
        total += bits[i] >= least
    return total
