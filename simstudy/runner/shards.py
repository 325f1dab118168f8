"""Cuts a plan into shares of equal cost. Every shard works out the same cut by itself."""

import heapq
from typing import NamedTuple

from simstudy.runner.plan import Cell, Plan


class Shard(NamedTuple):
    number: int
    """Counts from 1."""
    of: int


def unit_of(cell: Cell, replicate: int, member: int | None) -> str:
    """Name the least piece that a shard takes. Members that are combined stay together."""
    if cell.combination:
        return f"{cell.key}/{replicate}/{cell.combination}"
    return cell.state_key(replicate, member)


def share(plan: Plan, shard: Shard) -> set[str]:
    """The units of one shard: the dearest first, each goes to the shard with the least so far."""
    costs = {}
    for cell, replicate, member in plan.units():
        # Rounded, so that machines whose arithmetic differs in the last bit still agree.
        cost = float(f"{cell.cost.fit + cell.cost.score:.3g}")
        costs[unit_of(cell, replicate, member)] = cost * (cell.members if cell.combination else 1)
    loads = [(0.0, number) for number in range(1, min(shard.of, len(costs)) + 1)]
    mine = set()
    for unit in sorted(costs, key=lambda unit: (-costs[unit], unit)):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + costs[unit], number))
        if number == shard.number:
            mine.add(unit)
    return mine
