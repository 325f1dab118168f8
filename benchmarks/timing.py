"""What the benchmarks share: a CPU clock and Markdown tables."""

import time
from collections.abc import Callable
from typing import Any


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The CPU seconds of a call, and its result."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def print_table(title: str, header: str, rows: list[str]) -> None:
    rule = "|".join("-" * len(header.split("|")))
    lines = [f"{title}\n", f"| {header} |", f"|{rule}|", *(f"| {row} |" for row in rows), ""]
    print(*lines, sep="\n", flush=True)
