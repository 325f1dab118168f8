"""The rows of a study that a command's options pick."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from simstudy.errors import InputError
from simstudy.plan.model import Cell, Plan


@dataclass(frozen=True)
class RowFilter:
    """The values wanted in each column of errors.csv. An empty sequence matches all."""

    target: Sequence[str] = ()
    dimension: Sequence[int] = ()
    sample_size: Sequence[int] = ()
    method: Sequence[str] = ()
    replicate: Sequence[int] = ()

    @classmethod
    def of_one(cls, **values: Any) -> Self:
        """One value for each column, or None for any."""
        return cls(**{column: [value] for column, value in values.items() if value is not None})

    def cells(self, plan: Plan) -> list[Cell]:
        cells = plan.cells
        for column in ("target", "dimension", "sample_size", "method"):
            values = [plan.labels(cell)[column] for cell in cells]
            kept = narrow(column, getattr(self, column), values)
            cells = [cell for cell, value in zip(cells, values, strict=True) if value in kept]
        return cells


def narrow(column: str, wanted: Sequence[Any], present: Sequence[Any]) -> set[Any]:
    """The values asked for; a label matches in any letter case unless it matches exactly."""
    choices = present if isinstance(present, range) else list(dict.fromkeys(present))
    if not wanted:
        return set(choices)
    kept = set()
    for value in wanted:
        matches = [value] if value in choices else []
        if not matches and isinstance(value, str):
            matches = [choice for choice in choices if str(choice).lower() == value.lower()]
        if not matches:
            raise InputError(f"no fit has the {column} {value}; the choices are {_listed(choices)}")
        kept.update(matches)
    return kept


def only_one(column: str, wanted: Sequence[Any], present: Sequence[Any]) -> Any:
    """An option may be left out where the study has one value for it."""
    found = sorted(narrow(column, wanted, present if wanted else present[:10_000]))
    if len(found) > 1:
        option = column.replace("_", "-")
        raise InputError(f"choose one {column} with --{option}: {_listed(found)}")
    return found[0]


def _listed(values: Sequence[Any]) -> str:
    shown = ", ".join(map(str, values[:20])) or "none"
    return f"{shown}, ..." if len(values) > 20 else shown
