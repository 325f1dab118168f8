"""Some replicates of one cell as arrays, and which of their fits are the method's answers."""

from dataclasses import dataclass

import numpy as np

from simstudy.columns import TRAINING_LOSS
from simstudy.contracts import Array, select

MISSING, OK, FAILED = range(3)
"""Positions in `columns.STATUSES`."""


@dataclass(frozen=True)
class CellResults:
    """Each array has the shape (replicates, cell.rows)."""

    status: Array
    columns: dict[str, Array]
    """Floats with NaN for a gap, or objects with None."""
    combined: bool
    """Whether each replicate's last entry is the combination of the others."""

    def put(self, name: str, where: tuple[Array, Array], cells: Array) -> None:
        column = self.columns.get(name)
        if column is None:
            column = np.full(self.status.shape, None if cells.dtype == object else np.nan)
        elif cells.dtype == object and column.dtype != object:
            column = column.astype(object)
        column[where] = cells
        self.columns[name] = column

    def numbers(self, name: str) -> Array:
        cells = self.columns.get(name)
        if cells is None:
            return np.broadcast_to(np.nan, self.status.shape)
        if cells.dtype == object:
            found = [x if isinstance(x, int | float) else np.nan for x in cells.flat]
            return np.array(found, float).reshape(cells.shape)
        return cells

    def selected(self) -> Array:
        """Marks each replicate's answer."""
        if self.status.shape[1] > 1 and not self.combined:
            return self.best_members()
        marks = self.status == OK
        marks[:, :-1] = False
        return marks

    def best_members(self) -> Array:
        """Marks the member of least training loss on each replicate."""
        losses = self._training_losses()
        chosen = [select(line) for line in np.nan_to_num(losses, nan=np.inf)]
        return (np.arange(losses.shape[1]) == np.array(chosen)[:, None]) & ~np.isnan(losses)

    def excess_training_losses(self) -> Array:
        """How far each member's training loss lies above the least of its replicate."""
        losses = self._training_losses()
        return losses - np.fmin.reduce(losses, axis=1, keepdims=True)

    def _training_losses(self) -> Array:
        """Of the members; NaN for one that failed, and for all while one is missing."""
        width = self.status.shape[1] - self.combined
        waiting = (self.status[:, :width] == MISSING).any(axis=1, keepdims=True)
        losses = np.full(self.status.shape, np.nan)
        losses[:, :width] = np.where(waiting, np.nan, self.numbers(TRAINING_LOSS)[:, :width])
        return losses
