"""The recipe in compiled code, on one core, skipping what training can no longer change."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from simstudy.contracts import Array
from simstudy.networks.masks import update_masks
from simstudy.networks.network import negligible
from simstudy.networks.recipe import BATCH, BETA_2, Parameters, Recipe, Schedule, step_sizes
from simstudy.networks.shortcuts import raise_floor, retire_units, sort_units
from simstudy.networks.steps import run_steps
from simstudy.networks.tiles import Tiles

STRETCH = 100
"""The most steps between two searches for shortcuts."""
TABLE_STEPS = 4096
"""About how many batches are laid out at a time."""


def fit(
    recipe: Recipe, x: Array, y: Array, initial: Parameters, orders: Iterator[Array]
) -> Parameters:
    """Train from these parameters, in these orders."""
    return Trainer(recipe, x, y, initial).fit(orders)


class Trainer:
    """One network in training. Without `shortcuts`, no unit is sorted, retires or sleeps."""

    def __init__(
        self, recipe: Recipe, x: Array, y: Array, initial: Parameters, shortcuts: bool = True
    ) -> None:
        self.recipe, self.shortcuts = recipe, shortcuts
        self.x, self.y = np.ascontiguousarray(x), np.ascontiguousarray(y)
        self.box = x.min(axis=0), x.max(axis=0)
        self.tiny = negligible(recipe.dtype)
        self.net = Tiles.pack(initial)
        self.floor = 0
        """The lowest layer worked on; the matrices under it sleep."""
        self.slept = np.zeros(recipe.depth + 1, int)
        """Per matrix: the steps that it has missed."""
        sizes = np.empty(np.diff(self.net.matrix_starts).max(), recipe.dtype)
        self.scratch = sizes, sizes.view(f"i{sizes.itemsize}")

    def fit(self, orders: Iterator[Array]) -> Parameters:
        self.run(islice(orders, 1), None)
        self.net.first_moments[:] = self.net.second_moments[:] = 0
        self.run(orders, self.recipe.schedule)
        return self.net.unpack()

    def run(self, orders: Iterator[Array], schedule: Schedule | None) -> None:
        """Train an epoch for each order, counting steps from 1."""
        recipe = self.recipe
        kept: dict[int, Array] = {}
        if schedule is not None:
            updates = schedule.updates(recipe.steps)
            kept = dict(zip(updates.tolist(), schedule.kept(updates, recipe.sizes), strict=True))
        stretch = STRETCH if schedule is None else schedule.frequency
        step = 1
        for table in self._tables(orders):
            first, end = step, step + len(table)
            rates = step_sizes(np.arange(first, end)).astype(recipe.dtype)
            while step < end:
                if step in kept:
                    update_masks(self.net, kept[step], self.floor, *self.scratch)
                stop = min(end, step - step % stretch + stretch)
                # A mask update sees pruned weights one Adam step from 0, unless an epoch has just
                # ended: that applies the masks.
                mask_last = stop not in kept or (stop - 1) % recipe.batches == 0
                part = slice(step - first, stop - first)
                self._steps(table[part], rates[part], mask_last)
                step = stop

    def _tables(self, orders: Iterator[Array]) -> Iterator[Array]:
        """Whole epochs of batches, a row each, with -1 where a short one has no point."""
        batches, points = self.recipe.batches, self.recipe.points
        while epochs := list(islice(orders, -(-TABLE_STEPS // batches))):
            table = np.full((len(epochs), batches * BATCH), -1)
            table[:, :points] = epochs
            yield table.reshape(-1, BATCH)

    def _steps(self, batches: Array, rates: Array, mask_last: bool) -> None:
        net, options = self.net, (self.tiny, self.recipe.bounded_weights, mask_last)
        while True:
            done = run_steps(net, self.x, self.y, batches, rates, self.floor, *options)
            if self.floor:
                self.slept[: self.floor] += done
            if done == len(batches):
                break
            self._wake()
            batches, rates = batches[done:], rates[done:]
        if self.shortcuts:
            retire_units(net, self.floor, *self.box, self.tiny)
            self.floor = raise_floor(net, self.floor, self.tiny)
            sort_units(net, self.floor)

    def _wake(self) -> None:
        """Lower the floor. All that a sleeping parameter missed is its second moment's decay."""
        net, woken = self.net, [self.floor - 1] if self.floor > 2 else [0, 1]
        for layer in woken:
            for places in net.matrix_places(layer), net.bias_places(layer + 1):
                net.second_moments[places] *= BETA_2 ** self.slept[layer]
        self.slept[woken] = 0
        self.floor = woken[0]
