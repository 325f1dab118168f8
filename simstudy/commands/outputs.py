"""Commands on output folders that exist. They run no method, so old folders go on opening."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.columns import FIT, STATUSES, read_table
from simstudy.commands.freshness.footprints import Judge
from simstudy.errors import InputError
from simstudy.execute.progress import counted
from simstudy.plan.model import Plan
from simstudy.report import write as write_report
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.store import Store

MOST_MESSAGES = 10


def errors_table(folder: Folder) -> Any:
    folder.require_study()
    path = folder.path / "errors.csv"
    if not path.exists():
        raise InputError(f"{path} does not exist yet; `simstudy report {folder.path}` writes it")
    try:
        table = read_table(path)
    except ValueError as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if absent := {*FIT, "status", "message"} - set(table.columns):
        raise InputError(f"{path} is not a table of simstudy's: it has no column '{min(absent)}'")
    return table


def status(folder: Folder) -> str:
    """Count the fits by method and status, and list the commonest failures and warnings."""
    folder.require_study()
    plan = folder.stored_plan()
    by_method: dict[str, Counter[str]] = defaultdict(Counter)
    texts: dict[str, Counter[tuple[str, str]]] = {"message": Counter(), "warnings": Counter()}
    for method, column, counts in _in_store(folder, plan) if plan else _in_table(folder):
        if column == "status":
            by_method[method].update(counts)
            continue
        texts[column].update({(method, text): count for text, count in counts.items()})
        by_method[method][column] += sum(counts.values())
    titles = {"ok": "done", "failed": "failed", "missing": "missing"}
    total = Counter({name: sum(counts[name] for counts in by_method.values()) for name in titles})
    titles |= {"warnings": "warned"} if texts["warnings"] else {}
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


_Counts = Iterator[tuple[str, str, dict[str, int]]]
"""A method, a column, and how many fits have each value there."""


def _in_store(folder: Folder, plan: Plan) -> _Counts:
    ledger = ResultIndex(plan, folder.open_store())
    for cell in plan.cells:
        warned = [name for name in ledger.names(cell) if name.rpartition("\0")[2] == "warnings"]
        fits = ledger.fits(cell, 0, ledger.replicates(cell), ["message", *warned[:1]])
        counts = np.bincount(fits.status.ravel(), minlength=len(STATUSES)).tolist()
        yield cell.method, "status", dict(zip(STATUSES, counts, strict=True))
        for name, cells in fits.columns.items():
            texts = Counter(text for text in cells.flat if isinstance(text, str))
            yield cell.method, name.rpartition("\0")[2], texts


def _in_table(folder: Folder) -> _Counts:
    for method, rows in errors_table(folder).drop_duplicates(FIT).groupby("method", sort=False):
        for column in rows.columns.intersection(["status", "message", "warnings"]):
            yield method, column, rows[column].value_counts().to_dict()


def summary_line(counts: Counter[str]) -> str:
    return (
        f"{counts['ok']:,} of {counted(counts.total(), 'fit')} done, "
        f"{counts['failed']:,} failed, {counts['missing']:,} missing"
    )


def report(folder: Folder, **lead: Any) -> None:
    """Write tables and report from the store as it is now; with no store, from the tables."""
    folder.require_study()
    if plan := folder.stored_plan():
        with folder.visit():
            folder.publish(
                ResultIndex(folder.stored_plan() or plan, folder.open_store()), True, **lead
            )
    else:
        try:
            write_report(folder.path, warn=folder.warn, **lead)
        except (ValueError, FileNotFoundError) as error:
            raise InputError(str(error)) from error


def require_plan(folder: Folder) -> Plan:
    folder.require_study()
    if plan := folder.stored_plan():
        return plan
    raise InputError(f"{folder.path} has tables but no store; run its study to make one")


def merge(output: Folder, sources: Sequence[Folder], with_report: bool) -> Counter[str]:
    """Join the stores of one study's shards, and write the tables of the whole."""
    plans: dict[Path, Plan] = {source.path: require_plan(source) for source in sources}
    output.require_usable()
    if own := output.stored_plan():
        plans[output.path] = own
    first, plan = next(iter(plans.items()))
    for path, other in plans.items():
        if other.identity != plan.identity:
            differing = [
                k for k, v in plan.config.items() if k != "name" and other.config.get(k) != v
            ]
            raise InputError(
                f"{first} and {path} hold different studies (they differ in "
                f"{', '.join(differing) or 'their code'}); only shards of one study can be merged"
            )
    folders = {folder.path: folder for folder in (*sources, output)}
    plan = _agreed(plan, {path: Judge(plans[path], Store(folders[path].packs)) for path in plans})
    with output.claim(plan, store := output.open_store()):
        for source in sources:
            store.absorb(source.packs)
        for path in store.damaged:
            output.warn(f"{path} is damaged and is left out; a run computes what it held.")
        if own is None:
            output.keep_source(sources[0].source())
        if own is None and (first / "study.json").exists():
            shutil.copyfile(first / "study.json", output.path / "study.json")
        return output.publish(ResultIndex(plan, store), with_report)


def _agreed(plan: Plan, judges: dict[Path, Judge]) -> Plan:
    """The plan with all the code and data that the shards saw, if they saw the same."""
    for (first, one), (second, other) in combinations(judges.items(), 2):
        if differing := one.conflicts(other):
            raise InputError(
                f"{first} and {second} were run with different versions of {differing}; "
                "run each again with the same, which fits only what has changed"
            )
    seen = {item: then for judge in judges.values() for item, then in judge.seen.items()}
    return replace(plan, seen=replace(plan.seen, digests=seen))
