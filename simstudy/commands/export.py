"""`simstudy export`: a study's stored members as Keras files, and its samples as CSV."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.columns import MEMBER, MEMBERS, TRAINING_LOSS, inert
from simstudy.commands.reopen import reopened
from simstudy.commands.row_filter import RowFilter, narrow
from simstudy.config import building
from simstudy.contracts import Exportable, Sample
from simstudy.errors import InputError
from simstudy.execute.cache import build_target
from simstudy.execute.samples import draw
from simstudy.label_stems import stems
from simstudy.plan.model import Cell, Plan, Unit
from simstudy.storage.folder import Folder
from simstudy.storage.records import StoredRecord, decode_state


class Export:
    def __init__(self, folder: Folder, choice: RowFilter, output: Path, trust_code: bool) -> None:
        self.folder, self.output, self.trust_code = folder, output, trust_code
        self.plan = plan = folder.require_plan()
        self.index = folder.open_index(plan)
        self._start = Path.cwd()
        self._target_stems = stems([*dict.fromkeys(problem.label for problem in plan.problems)])
        self._method_stems = stems(list(plan.methods))
        self.counts = {cell: self.index.replicates(cell) for cell in choice.cells(plan)}
        self.replicates = narrow("replicate", choice.replicate, range(max(self.counts.values())))

    def samples(self) -> Iterator[Path]:
        """Draw each sample again from its stream: a store keeps none."""
        for cell in {(cell.problem, cell.sample_size): cell for cell in self.counts}.values():
            problem = self.plan.problems[cell.problem]
            with self._runnable(cell, problem.component.built_in) as plan:
                problem = {(p.label, p.dimension): p for p in plan.problems}[
                    problem.label, problem.dimension
                ]
                target = build_target(problem, plan.scoring).target
                for replicate in sorted(r for r in self.replicates if r < self.counts[cell]):
                    columns = _columns(draw(target, problem, cell.sample_size, replicate))
                    path = self._path(cell, replicate, "sample.csv")
                    with (self._start / path).open("w") as file:
                        csv.writer(file, lineterminator="\n").writerows(zip_longest(*columns))
                    yield path

    def members(self, numbers: Sequence[int] | None) -> Iterator[Path]:
        """Write these members of each replicate: all if None, and if empty the selected one."""
        cells = [cell for cell in self.counts if cell.members]
        if not cells:
            raise InputError(f"none of the chosen methods has {MEMBERS}; --samples exports samples")
        narrow(MEMBER, numbers or (), range(max(cell.members for cell in cells)))
        chosen = {cell: states for cell in cells if (states := self._chosen(cell, numbers))}
        if not chosen:
            raise InputError(f"none of the chosen {MEMBERS} is in the store; see `simstudy status`")
        for cell, states in chosen.items():
            with self._runnable(cell, self.plan.methods[cell.method].built_in) as plan:
                method = building.build(plan.methods[cell.method], plan.scoring.kind.load())
                for unit, state in sorted(states.items()):
                    yield self._save(method.restore(decode_state(state.read())), cell, unit)

    @contextmanager
    def _runnable(self, cell: Cell, is_built_in: bool) -> Iterator[Plan]:
        """A plan whose code can run. The stored one has no plug-in's source."""
        if is_built_in and self.plan.scoring.kind.built_in:
            yield self.plan
        else:
            labels = [self.plan.labels(cell)["target"], cell.method]
            with reopened(self.folder, self.trust_code, labels) as plan:
                yield plan

    def _chosen(self, cell: Cell, numbers: Sequence[int] | None) -> dict[Unit, StoredRecord]:
        best = self.index.read(cell, 0, self.counts[cell], [TRAINING_LOSS]).best_members()

        def is_wanted(replicate: int, member: int) -> bool:
            if replicate not in self.replicates or replicate >= len(best) or member >= cell.members:
                return False
            return numbers is None or (member in numbers if numbers else best[replicate, member])

        return {unit: state for unit, state in self.index.states(cell).items() if is_wanted(*unit)}

    def _save(self, estimate: Any, cell: Cell, unit: Unit) -> Path:
        if not isinstance(estimate, Exportable):
            raise InputError(
                f"{cell.method} has no Keras form, as it is no {MEMBER} or was fitted off the "
                "unit cube; choose others with --method"
            )
        path = self._path(cell, unit[0], f"{self._method_stems[cell.method]}_{unit[1]}.keras")
        try:
            estimate.save_keras(self._start / path)
        except (ValueError, ImportError) as error:
            raise InputError(f"{cell.method}: {error}") from error
        return path

    def _path(self, cell: Cell, replicate: int, ending: str) -> Path:
        """As the user would write it. A plug-in runs in its own study's working directory."""
        problem = self.plan.problems[cell.problem]
        (self._start / self.output).mkdir(parents=True, exist_ok=True)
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
