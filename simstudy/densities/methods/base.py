"""How a density method is told a support, and how it then works on it."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import PrivateAttr

from simstudy.contracts import Array, Demand, Options, State
from simstudy.densities.cube import CubeMap, is_unit, unit_box
from simstudy.densities.methods.mapped import Mapped
from simstudy.numerics.arrays import as_sample, inside, part


class Supported(Options):
    """Options that can be told where the data lie. The support is no option, and enters no key."""

    _support: tuple[tuple[float, ...], ...] | None = PrivateAttr(default=None)

    def with_support(self, box: ArrayLike | None) -> Self:
        """Return a copy for data between the ends (low, high), each a number or a list of d."""
        copy = self.model_copy()
        if box is None:
            copy._support = None
            return copy
        low, high = np.broadcast_arrays(*(np.array(end, float, ndmin=1) for end in box))  # type: ignore[union-attr]
        if low.ndim > 1 or not (low < high).all():
            raise ValueError("a support is (low, high) with low < high, each a number or a list")
        copy._support = tuple(low.tolist()), tuple(high.tolist())
        return copy

    def support_of(self, x: Array) -> Array:
        """The support (2, d) that was told; else the unit cube if it holds x, and otherwise R^d."""
        d = x.shape[1]
        if self._support is None:
            cube = unit_box(d)
            return cube if inside(x, cube).all() else np.repeat([[-np.inf], [np.inf]], d, axis=1)
        if len(self._support[0]) not in (1, d):
            raise ValueError(f"the support has {len(self._support[0])} coordinates, the data {d}")
        box = np.broadcast_to(self._support, (2, d)).copy()
        if outside := np.count_nonzero(~inside(x, box)):
            raise ValueError(f"{outside} of {len(x)} points lie outside the support")
        return box


class DensityMethod(Supported):
    """Base of the built-in methods. Each fits in the cube's units, and this class does the rest."""

    kind: ClassVar[str] = "density"
    open_ends: ClassVar[bool] = False
    """Whether `fit_mapped` takes a box with infinite ends; otherwise it gets the unit cube."""

    def fit(self, x: Array, rng: Generator | int | None = None) -> Any:
        """Fit to a sample (n, d). `rng` may be a seed."""
        x = as_sample(x)
        self.demand(x.shape[1], len(x))
        return self.fit_through(self.map_of(x), x, np.random.default_rng(rng))

    def fit_density(self, x: Array, rng: Generator) -> Any:
        """Fit an estimate that has mass 1 on the support, with `log_pdf` and `sample`."""
        return self.fit(x, rng)

    def map_of(self, x: Array) -> CubeMap | None:
        """The map that is fitted to a sample; None if the method takes the sample as it is."""
        box = self.support_of(x)
        return None if is_unit(box) else CubeMap.fit(x, box, self.open_ends)

    def fit_through(self, cube: CubeMap | None, x: Array, rng: Generator) -> Any:
        if cube is None:
            return self.fit_mapped(x, unit_box(x.shape[1]), rng)
        return Mapped.around(self.fit_mapped(cube.to_cube(x)[0], cube.image, rng), cube, len(x))

    def fit_mapped(self, u: Array, box: Array, rng: Generator) -> Any:
        """Fit to a sample in the cube's units that lies in a box (2, d)."""
        raise NotImplementedError

    def demand(self, dimension: int, sample_size: int) -> Demand:
        raise NotImplementedError

    def restore(self, state: State) -> Any:
        """Rebuild an estimate from its `dump()`."""
        if "map.box" not in state:
            return self.restore_mapped(state)
        estimate, cube = self.restore_mapped(part("mapped", state)), part("map", state)
        return Mapped(estimate, CubeMap.restore(cube), *state["constants"].tolist())

    def restore_mapped(self, state: State) -> Any:
        """Rebuild what `fit_mapped` returned."""
        raise NotImplementedError
