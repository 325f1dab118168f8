"""Commands on output folders that exist. They run no method, so old folders go on opening."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.report import write as write_report
from simstudy.runner.folder import Folder
from simstudy.runner.plan import Plan
from simstudy.runner.progress import counted
from simstudy.runner.runner import publish
from simstudy.runner.tables import Tables

STATUSES = ("ok", "failed", "missing")
MOST_MESSAGES = 10


def errors_table(folder: Folder) -> Any:
    from simstudy.tablefiles import read_table

    folder.require_study()
    path = folder.path / "errors.csv"
    if not path.exists():
        raise InputError(f"{path} does not exist yet; `simstudy report {folder.path}` writes it")
    try:
        table = read_table(path)
    except ValueError as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if absent := {"method", "status", "message"} - set(table.columns):
        raise InputError(f"{path} is not a table of simstudy's: it has no column '{min(absent)}'")
    return table


def status(folder: Folder) -> str:
    """Count the fits by method and status, and list the commonest failures."""
    folder.require_study()
    if plan := folder.stored_plan():
        rows = list(Tables(plan, folder.open_store()).rows)
    else:
        rows = errors_table(folder).to_dict("records")
    by_method: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        by_method[row["method"]][row["status"]] += 1
    total = sum(by_method.values(), Counter())
    width = max(map(len, ["method", *by_method]))
    lines = [f"{folder.path}: {summary_line(total)}", ""]
    lines.append(f"{'method':<{width}}{'done':>10}{'failed':>10}{'missing':>10}")
    for method, counts in by_method.items():
        lines.append(f"{method:<{width}}" + "".join(f"{counts[s]:>10,}" for s in STATUSES))
    messages = Counter((r["method"], r["message"]) for r in rows if r["status"] == "failed")
    lines += [""] if messages else []
    for (method, message), count in messages.most_common(MOST_MESSAGES):
        lines.append(f"{method}, {counted(count, 'fit')}: {message}")
    return "\n".join(lines)


def summary_line(counts: Counter[str]) -> str:
    return (
        f"{counts['ok']:,} of {counted(counts.total(), 'fit')} done, "
        f"{counts['failed']:,} failed, {counts['missing']:,} missing"
    )


def report(folder: Folder) -> None:
    """Write tables and report from the store as it is now; with no store, from the tables."""
    folder.require_study()
    if plan := folder.stored_plan():
        with folder.claim(plan) as store:
            publish(folder, plan, store, report=True)
    else:
        errors_table(folder)
        try:
            write_report(folder.path)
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
    with output.claim(plan) as store:
        for source in sources:
            store.absorb(source.packs)
        for path in store.damaged:
            output.warn(f"{path} is damaged and is left out; a run computes what it held.")
        if own is None and (first / "study.json").exists():
            shutil.copyfile(first / "study.json", output.path / "study.json")
        return publish(output, plan, store, with_report)
