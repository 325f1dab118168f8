"""The paper's calibration: a reference bandwidth, cross-validated on a few small samples."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from simstudy.contracts import Array, Sample, Scalar
from simstudy.densities.cube import CubeMap
from simstudy.densities.methods.base import Supported
from simstudy.densities.methods.kernel_estimate import log_kernel_sums
from simstudy.densities.methods.kernels import Kernel, Shape

FOLDS = 50
LOG_OF_ZERO = -1e10


def bandwidth_grid(dimension: int) -> Array:
    """0.05, 0.055, ..., 1.095; stretched beyond d = 12, as distances in the cube grow."""
    return np.arange(10, 220) / 200 * math.sqrt(max(dimension, 12) / 12)


def best_on_grid(x: Array, kernel: Kernel, grid: Array) -> int | None:
    """The index of the first bandwidth with the best mean held-out log density.

    None if every held-out density is 0 at every bandwidth.
    """
    parts = np.array_split(np.arange(len(x)), min(FOLDS, len(x)))
    folds = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    _, first, rows = np.unique(x, axis=0, return_index=True, return_inverse=True)
    if len(np.unique(folds[first])) > 1:
        folds = folds[first][rows.ravel()]  # a row's copies would otherwise vouch for it
    logs = log_kernel_sums(x, x, kernel, grid, folds)
    if not np.isfinite(logs).any():
        return None
    logs -= np.log(len(x) - np.bincount(folds)[folds])
    return int(np.maximum(logs, LOG_OF_ZERO).mean(axis=1).argmax())


class CrossValidation(Supported):
    """Finds the mean of the best bandwidths of five samples of 200 points."""

    kernel: Shape = "radial"
    """The kernel's shape."""
    order: int = 1
    """The kernel's order."""

    version: ClassVar[int] = 1

    @property
    def samples(self) -> int:
        return 5

    @property
    def size(self) -> int:
        return 200

    def __call__(self, samples: Sequence[Sample]) -> dict[str, Scalar]:
        """Give the reference bandwidth, the size that it is for, and the optima on an edge."""
        maps = (CubeMap.fit(x, self.support_of(x), open_ends=True) for (x,) in samples)
        return self._on_mapped(
            [cube.to_cube(x)[0] for cube, (x,) in zip(maps, samples, strict=True)]
        )

    def _on_mapped(self, samples: Sequence[Array]) -> dict[str, Scalar]:
        size, dimension = samples[0].shape
        grid, kernel = bandwidth_grid(dimension), Kernel(self.kernel, self.order)
        while None in (best := [best_on_grid(u, kernel, grid) for u in samples]):
            grid = 2 * grid  # in some hundred dimensions, no two points are within its reach
        return {
            "bandwidth": float(grid[np.array(best)].mean()),
            "size": size,
            "edge_optima": sum(index in (0, len(grid) - 1) for index in best),
        }

    def on_subsamples(self, x: Array) -> dict[str, Scalar]:
        """Calibrate on subsamples of x, which is in the cube's units already."""
        if len(x) < 2:
            raise ValueError("calibration on the sample needs at least 2 points")
        # A fixed stream: all networks of one sample must see the same bandwidth.
        rng = np.random.default_rng(0)
        return self._on_mapped(
            [x[rng.permutation(len(x))[: self.size]] for _ in range(self.samples)]
        )
