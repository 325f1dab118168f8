"""`simstudy verify`: checks a folder's files against each other, and against new fits."""

import io
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import chdir, closing
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from simstudy import files
from simstudy.columns import read_table
from simstudy.commands.reopen import locate, reopened
from simstudy.errors import ChangedError, InputError
from simstudy.execute.agreement import AGREEMENT_WORDS, Agreement, compare_with_tables
from simstudy.execute.messages import TaskOutput
from simstudy.execute.progress import counted
from simstudy.execute.spot_sample import StoredFits, stored_fits
from simstudy.execute.supervisor import Supervisor
from simstudy.plan.model import Plan
from simstudy.storage import checksums, description, report_files, source, table_records
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.tables import Tables

FITS, SECONDS = 24, 10.0
"""By default, so many fits are made again, of those that take about so long together."""


@dataclass
class Verification:
    checked: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def verify(folder: Folder, fits: int | None, trust_code: bool) -> Verification:
    errors, path, found = folder.errors(), folder.path.resolve(), Verification()
    if not (path / "timings.csv").exists():
        raise InputError(f"{folder.path} has no timings.csv, which says where each row was made")
    _check_digests(path, found)
    try:
        with reopened(folder, trust_code) as plan:
            pass  # the fits are made in a worker, which imports the plug-ins for itself
        directory = locate(folder).working_directory if source.config_path(path) else Path.cwd()
    except ChangedError as error:
        found.faults.append(str(error))
        return found
    _check_description(path, plan, found)
    try:
        index = table_records.index_of_tables(path, plan, plan.cells)
        _check_tables(path, index, errors, found)
    except (ValueError, TypeError) as error:
        found.faults.append(f"errors.csv has a value that does not belong: {error}")
        return found
    with chdir(directory), closing(Supervisor()) as supervisor:
        _check_fits(path, index, fits, supervisor, found)
        supervisor.release()
    return found


def _check_digests(path: Path, found: Verification) -> None:
    """A sample of fits cannot notice one edited row, but a checksum does."""
    if not (listed := checksums.read(path)):
        found.checked.append(f"There is no {checksums.NAME}, so an edit to one row may go unseen.")
    of_report = report_files.edited(path)
    edited = [*checksums.edited(path), *(name for name in of_report if of_report[name])]
    for name in edited:
        fault = "is not the file that the run wrote" if (path / name).exists() else "is missing"
        found.faults.append(f"{name} {fault}")
    if total := len(listed) + len(of_report):
        found.checked.append(f"{total - len(edited)} of {total} files match their checksums.")
    if (path / "report.html").exists() and "report.html" not in of_report:
        found.faults.append(f"report.html is not listed in {report_files.RECORD}")


def _check_description(path: Path, plan: Plan, found: Verification) -> None:
    """For folders whose checksums leave study.json out. Defaults of entries may have been added."""
    described = description.read_study(path)["config"]
    for key in sorted(described.keys() - {"name", "targets", "methods"}):
        if described[key] != plan.config.get(key):
            found.faults.append(f"study.json and the config differ in {key}")


def _check_tables(path: Path, index: ResultIndex, errors: Any, found: Verification) -> None:
    """Write the tables again from the rows that errors.csv has, and compare."""
    tables = Tables(index)
    for name, pieces in chain(islice(tables.files(), 1), tables.summary_files()):
        if not (file := path / f"{name}.csv").exists():
            found.faults.append(f"{file.name} is missing")
            continue
        expected = read_table(io.StringIO("".join(pieces)))
        if fault := _difference(errors if name == "errors" else read_table(file), expected):
            found.faults.append(f"{file.name} does not follow from the fits' results: {fault}")
        elif name != "errors":
            found.checked.append(f"{file.name} follows from the rows of errors.csv.")


def _difference(found: Any, expected: Any) -> str:
    """The first cell in which two tables differ by more than a sum's rounding."""
    if len(found) != len(expected):
        return f"it has {len(found):,} rows, not {len(expected):,}"
    for column in expected.columns.intersection(found.columns):
        a, b = found[column], expected[column]
        same = (a.astype(str) == b.astype(str)) | (a.isna() & b.isna())
        if a.dtype.kind in "fi" and b.dtype.kind in "fi":
            x, y = (cells.to_numpy(float, na_value=np.nan) for cells in (a, b))
            same = np.isclose(x, y, rtol=1e-9, atol=1e-14, equal_nan=True)
        for row in np.flatnonzero(~np.asarray(same, bool))[:1]:
            return f"line {row + 2} has {column} {a.iloc[row]}, not {b.iloc[row]}"
    return ""


def _check_fits(
    path: Path, index: ResultIndex, count: int | None, supervisor: Supervisor, found: Verification
) -> None:
    study = description.read_study(path)
    chosen = _choose(index, count, random.Random(files.digest(path / "errors.csv")))
    outcomes: Counter[Agreement] = Counter()
    for fits, position in sorted(chosen, key=lambda fit: fit[0].cell.problem):
        (task,) = fits.tasks(index, fits.units[position : position + 1])
        outputs = (found for found in supervisor.run(task) if isinstance(found, TaskOutput))
        (record,) = [r for output in outputs for r in output.records if r.key == task.key]
        comparison = compare_with_tables(index, study, fits.cell, record)
        outcomes[Agreement(comparison.agreements[0])] += 1
        for unit in comparison.differing:
            found.faults.append(
                f"{index.plan.describe_fit(fits.cell, unit)} {comparison.difference}"
            )
    found.checked.append(f"{counted(len(chosen), 'fit')} made again" + (":" if chosen else "."))
    found.checked += [f"  {n} {AGREEMENT_WORDS[which]}" for which, n in sorted(outcomes.items())]
    if outcomes.keys() <= {Agreement.UNKNOWN}:
        found.faults.append(
            "no fit was made again and judged, so nothing shows that the rows are right"
        )


def _choose(
    index: ResultIndex, count: int | None, rng: random.Random
) -> list[tuple[StoredFits, int]]:
    """Go round the methods, at random. Without a count, leave out fits that would take too long."""
    by_method: dict[str, list[StoredFits]] = defaultdict(list)
    for cell in index.plan.cells:
        by_method[cell.method] += stored_fits(index, cell)
    queues = []
    for own in filter(None, by_method.values()):
        if count is None:
            limit = max(3 * SECONDS / FITS, min(fits.seconds for fits in own))
            own = [fits for fits in own if fits.seconds <= limit]
        queues.append(list(_shuffled(own, FITS if count is None else count, rng)))
    chosen, spent = [], 0.0
    for turn, fits_of_turn in enumerate(zip_longest(*queues)):
        for fits, position in filter(None, fits_of_turn):
            if count is not None or turn == 0 or spent + fits.seconds <= SECONDS:
                chosen.append((fits, position))
                spent += fits.seconds
    return chosen[: max(FITS, len(queues)) if count is None else count]


def _shuffled(
    own: list[StoredFits], most: int, rng: random.Random
) -> Iterator[tuple[StoredFits, int]]:
    ends = np.cumsum([len(fits.units) for fits in own])
    for number in rng.sample(range(ends[-1]), min(most, ends[-1])):
        which = int(np.searchsorted(ends, number, side="right"))
        yield own[which], int(number - ends[which] + len(own[which].units))
