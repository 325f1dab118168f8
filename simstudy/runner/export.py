"""`simstudy export`: a study's networks as Keras files, and its samples as CSV."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.config import catalog
from simstudy.config.catalog import Component
from simstudy.contracts import Sample
from simstudy.errors import InputError
from simstudy.report.files import stems
from simstudy.runner import seeds
from simstudy.runner.folder import Folder
from simstudy.runner.outputs import require_plan
from simstudy.runner.plan import Cell
from simstudy.runner.rebuild import StaleCodeError, build_target
from simstudy.runner.store import Store, decode_state


@dataclass(frozen=True)
class Choice:
    """The values wanted in each column of errors.csv. None at all means any."""

    target: Sequence[str] = ()
    dimension: Sequence[int] = ()
    sample_size: Sequence[int] = ()
    method: Sequence[str] = ()
    replicate: Sequence[int] = ()


class Export:
    def __init__(self, folder: Folder, choice: Choice, output: Path, trust_code: bool) -> None:
        self.folder, self.output, self.trust_code = folder, output, trust_code
        self.plan = plan = require_plan(folder)
        self._target_stems = stems([*dict.fromkeys(truth.label for truth in plan.truths)])
        self._method_stems = stems(list(plan.methods))
        self.cells = plan.cells
        for column in ("target", "dimension", "sample_size", "method"):
            values = [self._column(cell, column) for cell in self.cells]
            kept = _narrow(column, getattr(choice, column), values)
            self.cells = [cell for cell, v in zip(self.cells, values, strict=True) if v in kept]
        self.replicates = sorted(_narrow("replicate", choice.replicate, range(plan.replicates)))

    def samples(self) -> Iterator[Path]:
        """Draw each sample again from its stream: a store keeps none."""
        settings = {(cell.truth, cell.sample_size): cell for cell in self.cells}
        for cell in settings.values():
            truth = self.plan.truths[cell.truth]
            self._require_trust(truth.component)
            try:
                target = build_target(truth)
            except StaleCodeError as error:
                raise InputError(f"{error}, so it would draw other samples") from None
            for replicate in self.replicates:
                rng = seeds.sample_stream(truth.root, cell.sample_size, replicate)
                path = self._path(cell, replicate, "sample.csv")
                _write_sample(target.draw(cell.sample_size, rng), path)
                yield path

    def networks(self, numbers: Sequence[int] | None) -> Iterator[Path]:
        """Write these networks of each replicate: all if None, and if empty the selected one."""
        cells = [cell for cell in self.cells if cell.members]
        if not cells:
            raise InputError("none of the chosen methods has networks; --samples exports samples")
        _narrow("network", numbers or (), range(max(cell.members for cell in cells)))
        store = self.folder.open_store()
        chosen = [
            (cell, replicate, member)
            for cell in cells
            for replicate in self.replicates
            for member in _members(store, cell, replicate, numbers)
        ]
        if not chosen:
            raise InputError("none of the chosen networks is in the store; see `simstudy status`")
        for cell, replicate, member in chosen:
            component = self.plan.methods[cell.method]
            self._require_trust(component)
            record = store.record(cell.state_key(replicate, member))
            assert record is not None
            estimate = catalog.build(component).restore(decode_state(record.state))
            if not hasattr(estimate, "save_keras"):
                raise InputError(f"{cell.method} has no Keras form; choose others with --method")
            path = self._path(cell, replicate, f"{self._method_stems[cell.method]}_{member}.keras")
            estimate.save_keras(path)
            yield path

    def _column(self, cell: Cell, column: str) -> Any:
        truth = self.plan.truths[cell.truth]
        own = {"target": truth.label, "dimension": truth.dimension}
        return own[column] if column in own else getattr(cell, column)

    def _path(self, cell: Cell, replicate: int, ending: str) -> Path:
        truth = self.plan.truths[cell.truth]
        self.output.mkdir(parents=True, exist_ok=True)
        setting = f"{self._target_stems[truth.label]}_d{truth.dimension}_n{cell.sample_size}"
        return self.output / f"{setting}_r{replicate}_{ending}"

    def _require_trust(self, component: Component) -> None:
        """A folder may come from anyone, so the code that it names runs only when asked for."""
        for part in component.family():
            reference = f"{part.code.module}:{part.code.attribute}"
            shipped = not part.code.files and reference in catalog.built_ins(part.kind).values()
            if not shipped and not self.trust_code:
                raise InputError(
                    f"this export would run {part.name}, which {self.folder.path} names; "
                    "add --trust-code if the folder is your own"
                )
            if part.code.module == "__main__":
                raise InputError(f"{part.name} came from a notebook or script, and was not stored")


def _narrow(column: str, wanted: Sequence[Any], present: Sequence[Any]) -> set[Any]:
    """The values asked for; a label matches in any letter case unless it matches exactly."""
    choices = list(dict.fromkeys(present))
    kept = set() if wanted else set(choices)
    for value in wanted:
        like = [choice for choice in choices if str(choice).lower() == str(value).lower()]
        if not like:
            shown = ", ".join(map(str, choices[:20])) + (", ..." if len(choices) > 20 else "")
            raise InputError(f"no fit has the {column} {value}; the choices are {shown}")
        kept.update([value] if value in like else like)
    return kept


def _members(store: Store, cell: Cell, replicate: int, numbers: Sequence[int] | None) -> list[int]:
    errors = {
        member: values["columns"]["train_error"]
        for member in range(cell.members)
        if (values := store.get(cell.state_key(replicate, member)))
    }
    if numbers is None or numbers:
        return [member for member in errors if numbers is None or member in numbers]
    # As in errors.csv, none is selected while any is missing.
    if any(store.get(cell.score_key(replicate, m)) is None for m in range(cell.members)):
        return []
    scored = [member for member in errors if store.has(cell.score_key(replicate, member))]
    return sorted(scored, key=errors.__getitem__)[:1]


def _write_sample(sample: Sample, path: Path) -> None:
    header = [
        name if array.ndim == 1 else f"{name}{column}"
        for name, array in zip("xyz", sample, strict=False)
        for column in range(array[0].size)
    ]
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(row.tolist() for row in np.column_stack([*map(np.asarray, sample)]))
