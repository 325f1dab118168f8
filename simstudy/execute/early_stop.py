"""Stops a method whose first fits all fail alike, as they do after a typing error.

Until a method has one success, only the first few fits of each of its settings are handed out. So
whether it stops does not depend on the order in which fits happen to finish.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from simstudy.execute.work import WorkItem
from simstudy.storage.records import Record, count_of, succeeded

FIRST_FITS = 50
"""A method gets at least so many in all, and at least two in each setting."""


class EarlyStop:
    def __init__(self, items: Iterable[WorkItem]) -> None:
        """`items` are those that fit a method with no success in the store."""
        self._items: dict[str, list[WorkItem]] = defaultdict(list)
        for item in items:
            assert item.cell is not None
            self._items[item.cell.method].append(item)
        self._awaited: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._messages: dict[WorkItem, str] = {}
        for method, own in self._items.items():
            first = max(2, math.ceil(FIRST_FITS / len(own)))
            for item in own:
                item.held_back = max(0, len(item.units) - first)
                self._awaited[method] += item.available

    def observe(self, item: WorkItem, record: Record) -> list[tuple[WorkItem, str]]:
        """Take note of an item's record. If its method stops now, return each item that has fits
        held back, with the message that they are to fail with."""
        method = item.cell.method if item.cell else ""
        if item not in self._items.get(method, ()):
            return []
        message = record.values.get("failure", "")
        if succeeded(record.values) or self._messages.setdefault(item, message) != message:
            for own in self._items.pop(method):
                own.held_back = 0
            return []
        self._failed[method] += count_of(record.values)
        if self._failed[method] < self._awaited[method]:
            return []
        reason = f"not run: the method stopped early, since its first {self._failed[method]:,} fits"
        stopped = [own for own in self._items.pop(method) if own.held_back]
        return [(own, f"{reason} all failed; {self._messages[own]}") for own in stopped]
