"""Divides a study among the shards of an array job, from the plan alone."""

import heapq
from typing import NamedTuple

from simstudy.plan.model import Cell, Plan


class Shard(NamedTuple):
    number: int
    """Counts from 1."""
    of: int


def share(plan: Plan, shard: Shard) -> dict[Cell, range]:
    """One shard's range of each cell's fits, counted by replicate and then member.

    Every shard works out the same division by itself. Each gets equally many pieces of a cell.
    The pieces left over go, the costliest first, to the shards with the least load.
    """
    cells = {_identity(cell): cell for cell in plan.cells}
    loads = [(0.0, number) for number in range(1, min(shard.of, plan.fits) + 1)]
    ranges = {}
    for identity, cell in sorted(cells.items(), key=lambda item: (-_piece_cost(item[1]), item[0])):
        size = _piece_size(cell)
        each, left_over = divmod(cell.replicates * cell.width // size, shard.of)
        with_one_more = [heapq.heappop(loads) for _ in range(left_over)]
        for load, number in with_one_more:
            heapq.heappush(loads, (load + _piece_cost(cell), number))
        extra = [number for _, number in with_one_more]
        before = each * (shard.number - 1) + sum(number < shard.number for number in extra)
        own = each + extra.count(shard.number)
        ranges[identity] = range(size * before, size * (before + own))
    return {cell: ranges[_identity(cell)] for cell in plan.cells}


def _identity(cell: Cell) -> tuple[str, str]:
    """Equal for two labels of one method."""
    return cell.key, f"{cell.members}/{cell.combination}"


def _piece_size(cell: Cell) -> int:
    """Members that are combined stay together."""
    return cell.width if cell.combination else 1


def _piece_cost(cell: Cell) -> float:
    """Rounded, so that machines whose arithmetic differs in the last bit still agree."""
    return float(f"{cell.cost.fit + cell.cost.score:.3g}") * _piece_size(cell)
