"""`simstudy export`: a study's networks as Keras files, and its samples as CSV."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.columns import inert
from simstudy.commands.freshness.survey import changed_since
from simstudy.commands.outputs import require_plan
from simstudy.config import catalog
from simstudy.contracts import Sample
from simstudy.errors import InputError
from simstudy.execute.cache import StaleCodeError, WorkerCache, draw
from simstudy.filenames import stems
from simstudy.plan.model import Cell, Plan
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.source import require_trust
from simstudy.storage.store import decode_state


@dataclass(frozen=True)
class Choice:
    """The values wanted in each column of errors.csv. None at all means any."""

    target: Sequence[str] = ()
    dimension: Sequence[int] = ()
    sample_size: Sequence[int] = ()
    method: Sequence[str] = ()
    replicate: Sequence[int] = ()

    def cells(self, plan: Plan) -> list[Cell]:
        cells = plan.cells
        for column in ("target", "dimension", "sample_size", "method"):
            values = [plan.keys(cell)[column] for cell in cells]
            kept = narrow(column, getattr(self, column), values)
            cells = [cell for cell, value in zip(cells, values, strict=True) if value in kept]
        return cells


def narrow(column: str, wanted: Sequence[Any], present: Sequence[Any]) -> set[Any]:
    """The values asked for; a label matches in any letter case unless it matches exactly."""
    choices = present if isinstance(present, range) else list(dict.fromkeys(present))
    kept = set() if wanted else set(choices)
    for value in wanted:
        if value in choices:
            kept.add(value)
        elif isinstance(value, str) and (
            like := [c for c in choices if str(c).lower() == value.lower()]
        ):
            kept.update(like)
        else:
            shown = ", ".join(map(str, choices[:20])) + (", ..." if len(choices) > 20 else "")
            raise InputError(f"no fit has the {column} {value}; the choices are {shown or 'none'}")
    return kept


class Export:
    def __init__(self, folder: Folder, choice: Choice, output: Path, trust_code: bool) -> None:
        self.folder, self.output, self.trust_code = folder, output, trust_code
        self.plan = plan = require_plan(folder)
        self.ledger = ResultIndex(plan, folder.open_store())
        self._target_stems = stems([*dict.fromkeys(problem.label for problem in plan.problems)])
        self._method_stems = stems(list(plan.methods))
        self.counts = {cell: self.ledger.replicates(cell) for cell in choice.cells(plan)}
        most = max(self.counts.values())
        self.replicates = sorted(narrow("replicate", choice.replicate, range(most)))

    def samples(self) -> Iterator[Path]:
        """Draw each sample again from its stream: a store keeps none."""
        bench, scoring = WorkerCache(), self.plan.scoring
        for cell in {(cell.problem, cell.sample_size): cell for cell in self.counts}.values():
            problem = self.plan.problems[cell.problem]
            require_trust(self.folder.path, self.trust_code, scoring.kind, problem.component)
            try:
                target = bench.target(problem, scoring).target
            except StaleCodeError as error:
                raise InputError(f"{error}, so it would draw other samples") from None
            for replicate in (r for r in self.replicates if r < self.counts[cell]):
                columns = _columns(draw(target, problem, cell.sample_size, replicate))
                if changed := changed_since(self.ledger.judge, problem.component):
                    raise InputError(f"{changed} changed, so it would draw other samples")
                with (path := self._path(cell, replicate, "sample.csv")).open("w") as file:
                    csv.writer(file, lineterminator="\n").writerows(zip_longest(*columns))
                yield path

    def networks(self, numbers: Sequence[int] | None) -> Iterator[Path]:
        """Write these networks of each replicate: all if None, and if empty the selected one."""
        cells = [cell for cell in self.counts if cell.members]
        if not cells:
            raise InputError("none of the chosen methods has networks; --samples exports samples")
        narrow("network", numbers or (), range(max(cell.members for cell in cells)))
        chosen = [found for cell in cells for found in self._chosen(cell, numbers)]
        if not chosen:
            raise InputError("none of the chosen networks is in the store; see `simstudy status`")
        kind = self.plan.scoring.kind
        for cell, (replicate, member), record in chosen:
            component = self.plan.methods[cell.method]
            require_trust(self.folder.path, self.trust_code, kind, component)
            estimate = catalog.build(component, kind.load()).restore(decode_state(record.read()))
            if not hasattr(estimate, "save_keras"):
                raise InputError(
                    f"{cell.method} has no Keras form, as it is no network or was fitted off the "
                    "unit cube; choose others with --method"
                )
            path = self._path(cell, replicate, f"{self._method_stems[cell.method]}_{member}.keras")
            try:
                estimate.save_keras(path)
            except (ValueError, ImportError) as error:
                raise InputError(f"{cell.method}: {error}") from error
            yield path

    def _chosen(self, cell: Cell, numbers: Sequence[int] | None) -> Iterator[Any]:
        best = self.ledger.fits(cell, 0, self.counts[cell], ["train_error"]).best_members()
        wanted = set(self.replicates)
        for unit, record in sorted(self.ledger.states(cell).items(), key=lambda item: item[0]):
            present = unit[0] in wanted and unit[0] < len(best) and unit[1] < cell.members
            if present and (numbers is None or (unit[1] in numbers if numbers else best[unit])):
                yield cell, unit, record

    def _path(self, cell: Cell, replicate: int, ending: str) -> Path:
        problem = self.plan.problems[cell.problem]
        self.output.mkdir(parents=True, exist_ok=True)
        setting = f"{self._target_stems[problem.label]}_d{problem.dimension}_n{cell.sample_size}"
        return self.output / f"{setting}_r{replicate}_{ending}"


def _columns(sample: Sample | Any, stem: str = "") -> list[list[Any]]:
    """Data of any usual form as columns, each with its name on top."""
    if isinstance(sample, tuple):
        if len(sample) == 1:
            return _columns(sample[0], stem or "x")
        names = "xyz" if len(sample) <= 3 else [f"part{i}_" for i in range(len(sample))]
        sample = dict(zip(getattr(sample, "_fields", names), sample, strict=False))
    if isinstance(sample, Mapping) or hasattr(sample, "columns"):
        return [column for name in sample for column in _columns(sample[name], str(name))]
    try:
        cells = np.atleast_1d(np.asarray(sample))
    except ValueError:  # groups of unequal size
        return _columns(tuple(sample))
    names = [stem] if cells.ndim == 1 else [f"{stem}{j}" for j in range(cells[0].size)]
    columns = (
        [name, *x] for name, x in zip(names, cells.reshape(len(cells), -1).T.tolist(), strict=True)
    )
    return [[*map(inert, column)] for column in columns]
