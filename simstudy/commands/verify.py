"""`simstudy verify`: checks a folder's tables against each other, and against new fits."""

import io
import math
import os
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simstudy import files, machine
from simstudy.columns import FIT, LOSS, SETTING, inert, read_table
from simstudy.commands.outputs import errors_table
from simstudy.commands.replay import fresh_task, planned
from simstudy.contracts import Columns
from simstudy.errors import InputError
from simstudy.execute.pool import Supervisor
from simstudy.execute.progress import counted
from simstudy.execute.tasks import Results, Unit
from simstudy.plan.model import NO_MEMBER, Cell, Plan
from simstudy.storage.description import read_study
from simstudy.storage.folder import CHECKSUMS, Folder, versions
from simstudy.storage.index import ResultIndex, part_column
from simstudy.storage.store import Record, Store, decode_columns, encode_columns, runs_of
from simstudy.storage.tables import Tables

FITS, SECONDS = 24, 10.0
"""By default, so many fits are made again, of those that take about so long together."""
ROUNDING = 1e-6
_DERIVED = {*FIT, "status", "selected", "optimisation_error", "message"}
_CELL = [*SETTING, "method"]


@dataclass
class Verdict:
    checked: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


class _Fit(NamedTuple):
    cell: Cell
    unit: Unit
    seconds: float
    exact: bool
    """Whether it was made on this type of processor, with these libraries."""


def verify(folder: Folder, fits: int | None, trust_code: bool) -> Verdict:
    path, errors, verdict = folder.path.resolve(), errors_table(folder), Verdict()
    errors["network"] = errors["network"].fillna(NO_MEMBER).astype(int)
    _check_sums(path, verdict)
    with planned(folder, trust_code) as plan:
        cells = {tuple(plan.keys(cell).values()): cell for cell in plan.cells}
        groups = dict(iter(errors.groupby(_CELL, sort=False)))
        if groups.keys() != cells.keys():
            verdict.faults.append("errors.csv and the config differ in their settings or methods")
            return verdict
        rows = {cells[key]: group for key, group in groups.items()}
        try:
            _check_summaries(path, plan, rows, verdict)
        except (ValueError, TypeError) as error:
            verdict.faults.append(f"errors.csv has a value that does not belong: {error}")
            return verdict
        _check_fits(plan, rows, _choose(path, cells, errors, fits), verdict)
    return verdict


def _check_sums(path: Path, verdict: Verdict) -> None:
    """A sample of fits cannot notice one edited row, but a checksum does."""
    if not (path / CHECKSUMS).exists():
        verdict.checked.append(f"There is no {CHECKSUMS}, so an edit to one row may go unseen.")
        return
    sums = [line.partition("  ") for line in (path / CHECKSUMS).read_text().splitlines()]
    edited = [name for digest, _, name in sums if files.digest(path / name) != digest]
    verdict.faults += [f"{name} is not the file that the run wrote" for name in edited]
    verdict.checked.append(f"{len(sums) - len(edited)} of {len(sums)} files match their checksums.")


def _check_summaries(path: Path, plan: Plan, rows: dict[Cell, Any], verdict: Verdict) -> None:
    """Put the rows into a store in memory, and write the tables from that."""
    store = Store(Path(os.devnull))
    store.remember([record for cell in rows for record in _records(plan, cell, rows[cell])])
    tables = Tables(ResultIndex(plan, store))
    names = ["errors", "summary", *(tables.kind.tables if tables.kind else ())]
    for name, pieces in tables.files():
        if name not in names:
            continue
        if not (file := path / f"{name}.csv").exists():
            verdict.faults.append(f"{file.name} is missing")
        elif fault := _difference(read_table(file), read_table(io.StringIO("".join(pieces)))):
            verdict.faults.append(f"{file.name} does not follow from the fits' results: {fault}")
        elif name != "errors":
            verdict.checked.append(f"{file.name} follows from the rows of errors.csv.")


def _records(plan: Plan, cell: Cell, rows: Any) -> Iterator[Record]:
    part = plan.layout.part
    swept = [name for name in rows if name.startswith(("target.", "method."))]
    names = [name for name in rows if name not in {*_DERIVED, *swept, part}]
    ok = rows[rows["status"] == "ok"]
    trained = ok[ok["network"] >= 0].groupby("replicate")["network"].unique()
    keys = pd.Series(cell.score_key, rows.index)
    for index, replicate in rows["replicate"][rows["network"] < 0].items() if cell.members else ():
        keys[index] = cell.combination_key([*map(int, trained.get(replicate, []))])
    parts = {inert(name): name for name in plan.problems[cell.problem].parts}
    about = ["replicate", "network"]
    for key, fits in ok.groupby(keys):
        units, columns = fits[about].drop_duplicates(), {}
        for name, lines in fits.groupby(part) if part else [(None, fits)]:
            lines = units.merge(lines.drop_duplicates(about), "left")
            for column in names:
                cells = lines[column].astype(object).where(lines[column].notna(), None)
                columns[part_column(parts.get(name, name), column)] = cells.tolist()
        values = {"units": runs_of(units.to_numpy()), "names": list(columns)}
        yield Record(key, values | {"format": plan.format}, encode_columns(columns))
    for (key, message), fits in rows[rows["status"] == "failed"].groupby([keys, "message"]):
        units = runs_of(fits[about].drop_duplicates().to_numpy())
        yield Record(key, {"units": units, "failure": message, "format": plan.format})


def _difference(found: Any, expected: Any) -> str:
    """The first cell in which two tables differ by more than a sum's rounding."""
    if len(found) != len(expected):
        return f"it has {len(found):,} rows, not {len(expected):,}"
    for column in expected.columns.difference(["zero_error"]):
        if column not in found:
            return f"it lacks the column {column}"
        a, b = found[column], expected[column]
        same = (a.astype(str) == b.astype(str)) | (a.isna() & b.isna())
        if a.dtype.kind in "fi" and b.dtype.kind in "fi":
            x, y = (cells.to_numpy(float, na_value=np.nan) for cells in (a, b))
            same = np.isclose(x, y, rtol=1e-9, atol=1e-14, equal_nan=True)
        for row in np.flatnonzero(~np.asarray(same, bool))[:1]:
            return f"line {row + 2} has {column} {a.iloc[row]}, not {b.iloc[row]}"
    return ""


def _choose(path: Path, cells: dict[Any, Cell], errors: Any, count: int | None) -> list[_Fit]:
    """Go round the methods, at random. Without a count, leave out fits that would take too long."""
    fits = errors.loc[errors["status"] == "ok", FIT].drop_duplicates()
    if not (path / "timings.csv").exists():
        raise InputError(f"{path} has no timings.csv, which says where each row was made")
    timings = read_table(path / "timings.csv").fillna({"network": NO_MEMBER})
    fits = fits.merge(timings.astype({"network": int}).drop_duplicates(FIT), "left")
    fits["seconds"] = (fits["fit_seconds"] + fits["score_seconds"]).fillna(0)
    whole = fits.groupby([*_CELL, "replicate"])["seconds"].transform("sum")
    fits["seconds"] = fits["seconds"].where(fits["network"] >= 0, whole)
    study, here = read_study(path), versions()
    seed = random.Random(files.digest(path / "errors.csv")).getrandbits(32)
    queues = []
    for _, own in fits.sample(frac=1, random_state=seed).groupby("method"):
        limit = math.inf if count is not None else max(3 * SECONDS / FITS, own["seconds"].min())
        queues.append(own[own["seconds"] <= limit].head(count or FITS).to_dict("records"))
    chosen, spent = [], 0.0
    for turn, rows in enumerate(zip_longest(*queues)):
        for row in filter(None, rows):
            if count is not None or not turn or spent + row["seconds"] <= SECONDS:
                cell = cells[tuple(row[key] for key in _CELL)]
                own = study.get("environments", {}).get(row.get("versions"), {})
                stated = [*study.get("versions", {}).items(), *own.items()]
                # After a plus comes the hash of an edited library, which is no excuse.
                same = all(here.get(n, v).split("+")[0] == v.split("+")[0] for n, v in stated)
                exact = same and row["machine"] == machine.processor()
                chosen.append(_Fit(cell, (row["replicate"], row["network"]), row["seconds"], exact))
                spent += row["seconds"]
    return sorted(chosen[: FITS if count is None else count], key=lambda fit: fit.cell.problem)


def _check_fits(plan: Plan, rows: dict[Cell, Any], fits: list[_Fit], verdict: Verdict) -> None:
    outcomes: Counter[int] = Counter()
    with closing(Supervisor()) as supervisor:
        for fit in fits:
            peers = rows[fit.cell].query("status == 'ok'")
            ours = peers[peers["replicate"] == fit.unit[0]]
            trained = [int(member) for member in ours["network"].unique() if member >= 0]
            task = fresh_task(plan, fit.cell, fit.unit, trained)
            news = (news for news in supervisor.run(task) if isinstance(news, Results))
            (record,) = [r for results in news for r in results.records if r.key == task.key]
            try:
                if "failure" in record.values:
                    raise _Mismatch(f"now fails: {record.values['failure']}")
                now = {name: x.tolist()[0] for name, x in decode_columns(record.payload).items()}
                stored = ours[ours["network"] == fit.unit[1]].to_dict("records")
                outcomes[max(_compare(plan, fit, row, now, peers) for row in stored)] += 1
            except _Mismatch as mismatch:
                target, dimension, size, method = plan.keys(fit.cell).values()
                where = f"{target}, {plan.layout.dimension_symbol}={dimension}, n={size}"
                network = f", network {fit.unit[1]}" * (fit.unit[1] != NO_MEMBER)
                verdict.faults.append(
                    f"{method} on {where}, replicate {fit.unit[0]}{network} {mismatch}"
                )
        supervisor.release()
    verdict.checked.append(f"{counted(len(fits), 'fit')} made again" + (":" if outcomes else "."))
    verdict.checked += [f"  {n} {_OUTCOMES[which]}" for which, n in sorted(outcomes.items())]


_OUTCOMES = [
    "gave the same row, bit for bit",
    "came from another processor type or other libraries, and agreed up to rounding",
    "came from another processor type or other libraries, and could be checked in distribution "
    "only: the loss lies among those of the same method and setting",
    "came from another processor type or other libraries, and could not be checked: the loss "
    "differs, and there are too few like it to tell whether by chance",
]


class _Mismatch(Exception):
    """A fit did not give its row."""


def _compare(plan: Plan, fit: _Fit, row: Columns, now: Columns, peers: Any) -> int:
    """Give the outcome's place in `_OUTCOMES`."""
    part = None
    if plan.layout.part:
        peers = peers[peers[plan.layout.part] == row[plan.layout.part]]
        parts = plan.problems[fit.cell.problem].parts
        part = next((name for name in parts if inert(name) == row[plan.layout.part]), "")
    pairs = {
        name: (value, now.get(part_column(part, name)))
        for name, value in row.items()
        if name not in _DERIVED and isinstance(value, int | float) and not math.isnan(value)
    }
    if plan.format == 1:  # its scorers had other diagnostics
        pairs = {LOSS: pairs[LOSS]}
    differing = [
        name
        for name, (then, again) in pairs.items()
        if then != again and not name.startswith(("target.", "method."))
    ]
    if not differing:
        return 0
    name = LOSS if LOSS in differing or not fit.exact else differing[0]
    then, again = pairs[name]
    mismatch = _Mismatch(f"has {name} {then!r} in errors.csv, and {again!r} when made again")
    if fit.exact or not isinstance(again, float):
        raise mismatch
    if math.isclose(then, again, rel_tol=ROUNDING):
        return 1
    losses = peers[LOSS][(peers["network"] < 0) == (fit.unit[1] < 0)].to_numpy()
    if len(losses) < 5:
        return 3
    # As far beyond the range as it is wide, on the scale on which such losses are about normal.
    scale: Any = np.log if min(losses.min(), again) > 0 else np.asarray
    low, high = scale([losses.min(), losses.max()])
    if not 2 * low - high <= scale(again) <= 2 * high - low:
        raise mismatch
    return 2
