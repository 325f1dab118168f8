"""Checks on samples of paths, and the guard against taking one process for another."""

from typing import Any, Self

import numpy as np

from simstudy.chaos.assumptions import Assumption
from simstudy.chaos.covariates import Process, refuse_paths
from simstudy.chaos.grid import MAX_CELLS
from simstudy.contracts import Array
from simstudy.numerics.arrays import as_floats


class Paths(np.ndarray):
    """Simulated paths (n, N + 1) that know their process, whose coefficients the model makes known.

    Slices and copies keep `covariate`. Arithmetic gives a plain array, whose law is another.
    """

    covariate: Process | None

    @classmethod
    def of(cls, values: Array, covariate: Process) -> Self:
        paths = values.view(cls)
        paths.covariate = covariate
        return paths

    def __array_finalize__(self, source: Any) -> None:
        self.covariate = getattr(source, "covariate", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else plain


def carried_by(paths: Any) -> Process | None:
    return paths.covariate if isinstance(paths, Paths) else None


def covariate_of(paths: Any, assumed: Process | Assumption | None) -> Process | Assumption | None:
    """The process that the paths carry or that is assumed; ValueError if the two differ."""
    carried = carried_by(paths)
    if carried and assumed and not assumed.admits(carried):
        raise ValueError(f"the paths come from {carried!r}, but the method assumes {assumed!r}")
    return carried or assumed


def _name_broken_path(paths: Any) -> None:
    """Raise ValueError for the first path that is not numbers, or not of the usual length."""
    lengths = []
    for index, path in enumerate(np.asarray(paths, dtype=object).tolist()):
        try:
            lengths.append(as_floats(path).size)
        except (TypeError, ValueError):
            raise ValueError(f"path {index} (counting from 0) has a gap or a non-number") from None
    usual = np.bincount(lengths).argmax()
    for index, length in enumerate(lengths):
        if length != usual:
            raise ValueError(
                f"path {index} (counting from 0) has {length} points where others have {usual}: "
                "all paths must be observed on one grid, without gaps"
            )


def check_cells(cells: int) -> None:
    if not 2 <= cells <= MAX_CELLS:
        raise ValueError(f"paths must have 2 to {MAX_CELLS} cells, not {cells}")


def as_paths(paths: Any, cells: int | None = None) -> Array:
    """Give paths as a finite float array (n, N + 1), on the given number of cells if any."""
    try:
        x = as_floats(paths)
    except (TypeError, ValueError):
        if np.iterable(paths):
            _name_broken_path(paths)
        raise
    if x.ndim != 2:
        raise ValueError(
            f"paths must have shape (n, N + 1), a row of values at t = 0, 1/N, ..., 1 for each "
            f"path, not {x.shape}"
        )
    if cells is not None and x.shape[1] != cells + 1:
        raise ValueError(f"these paths have {x.shape[1]} points, the fitted ones had {cells + 1}")
    check_cells(x.shape[1] - 1)
    refuse_paths(~np.isfinite(x), x, "paths must be finite and have no gaps")
    return x


def recover(x: Array, covariate: Process) -> Array:
    """Map checked paths to the standardised increments of their Brownian paths."""
    covariate.check_cells(x.shape[1] - 1)
    z = covariate.recover(x)
    refuse_paths(
        ~np.isclose(x[:, :1], covariate.start, rtol=1e-6, atol=1e-9),
        x,
        f"paths of {covariate!r} begin with their value at time 0, {covariate.start:g}; "
        "set `covariate` if they follow another process",
    )
    return z


def check_brownian(z: Array, covariate: Process) -> None:
    """Raise ValueError if recovered increments are plainly not those of a Brownian motion.

    Each limit is 6.5 standard errors, so that true paths pass, plus 3% for quadrature.
    """
    end = z.sum(axis=1) / np.sqrt(z.shape[1])

    def far_from_one(mean_square: float, count: int) -> bool:
        # The cube root of a chi-squared variable is close to normal (Wilson and Hilferty).
        variance = 2 / (9 * count)
        return abs(np.cbrt(mean_square) - 1 + variance) > 6.5 * np.sqrt(variance) + 0.01

    if far_from_one(variation := np.vdot(z, z) / z.size, z.size):
        finding = f"quadratic variation {variation:.3g}, not 1"
    elif abs(end.mean()) > 6.5 / np.sqrt(len(z)) + 0.03:
        finding = f"mean {end.mean():.3g} at time 1, not 0"
    elif far_from_one(spread := np.mean(end**2), len(z)):
        finding = f"variance {spread:.3g} at time 1, not 1"
    else:
        return
    raise ValueError(
        f"the paths do not follow {covariate!r} on [0, 1]: the Brownian motion recovered from them "
        f"has {finding}; set `covariate` to their process and its coefficients"
    )
