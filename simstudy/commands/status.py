"""`simstudy status`: counts a study's fits. It runs no method, so old folders go on opening."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from simstudy.columns import FIT, STATUSES
from simstudy.execute.progress import counted
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import without_part

MOST_MESSAGES = 10

_ValueCounts = Iterator[tuple[str, str, dict[str, int]]]
"""A method, a column, and how many fits have each value there."""


def status(folder: Folder) -> str:
    """Count the fits by method and status, and list the commonest failures and warnings."""
    folder.require_study()
    plan = folder.stored_plan()
    by_method: dict[str, Counter[str]] = defaultdict(Counter)
    texts: dict[str, Counter[tuple[str, str]]] = {"message": Counter(), "warnings": Counter()}
    for method, column, counts in _in_store(folder.open_index(plan)) if plan else _in_table(folder):
        if column == "status":
            by_method[method].update(counts)
        else:
            texts[column].update({(method, text): count for text, count in counts.items()})
            by_method[method][column] += sum(counts.values())
    titles = {"ok": "done", "failed": "failed", "missing": "missing"}
    total = Counter({name: sum(counts[name] for counts in by_method.values()) for name in titles})
    if texts["warnings"]:
        titles["warnings"] = "warned"
    width = max(map(len, ["method", *by_method]))
    lines = [f"{folder.path}: {summary_line(total)}", ""]
    lines.append(f"{'method':<{width}}" + "".join(f"{title:>12}" for title in titles.values()))
    for method, counts in by_method.items():
        lines.append(f"{method:<{width}}" + "".join(f"{counts[name]:>12,}" for name in titles))
    for column, verb in ("message", ""), ("warnings", " warned"):
        lines += [""] if texts[column] else []
        for (method, text), count in texts[column].most_common(MOST_MESSAGES):
            lines.append(f"{method}, {counted(count, 'fit')}{verb}: {text}")
    return "\n".join(lines)


def summary_line(counts: Counter[str]) -> str:
    return (
        f"{counts['ok']:,} of {counted(counts.total(), 'fit')} done, "
        f"{counts['failed']:,} failed, {counts['missing']:,} missing"
    )


def _in_store(index: ResultIndex) -> _ValueCounts:
    for cell in index.plan.cells:
        warned = [name for name in index.names(cell) if without_part(name) == "warnings"]
        results = index.read(cell, 0, index.replicates(cell), ["message", *warned[:1]])
        counts = np.bincount(results.status.ravel(), minlength=len(STATUSES)).tolist()
        yield cell.method, "status", dict(zip(STATUSES, counts, strict=True))
        for name, cells in results.columns.items():
            texts = Counter(text for text in cells.flat if isinstance(text, str))
            yield cell.method, without_part(name), texts


def _in_table(folder: Folder) -> _ValueCounts:
    for method, rows in folder.errors().drop_duplicates(FIT).groupby("method", sort=False):
        for column in rows.columns.intersection(["status", "message", "warnings"]):
            yield method, column, rows[column].value_counts().to_dict()
