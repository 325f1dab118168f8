"""A Gaussian mixture from scikit-learn, chosen by BIC and cut to the unit cube."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field
from threadpoolctl import threadpool_limits

from simstudy.arrays import as_points, as_sample, inside_cube, require_cube
from simstudy.contracts import Array, Demand, Options, Scalar, State

Covariance = Literal["full", "tied", "diag", "spherical"]
FEWEST_POINTS = 2
PATIENCE = 3  # sizes in a row that do not improve BIC before the search ends
MASS_DRAWS = 2**18  # a relative standard error of 0.3% where a third of the mass is inside
BLOCK = 4096


@dataclass(frozen=True)
class MixtureEstimate:
    """f(x) = sum_k w_k N(x; mean_k, covariance_k) / mass on the unit cube, and 0 outside it."""

    weights: Array
    means: Array
    whiteners: Array
    """Shape (k, d, d): (x - mean_k) @ whiteners[k] is standard normal under component k."""
    mass: Array
    """The mixture's mass inside the cube."""

    @property
    def diagnostics(self) -> dict[str, Scalar]:
        return {"components": len(self.weights)}

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to densities (n,)."""
        dimension = self.means.shape[1]
        x = as_points(x, dimension)
        log_peaks = np.log(self.weights / self.mass) + np.linalg.slogdet(self.whiteners)[1]
        log_peaks -= dimension / 2 * np.log(2 * np.pi)
        density = np.zeros(len(x))
        for start in range(0, len(x), BLOCK):
            rows = slice(start, start + BLOCK)
            for log_peak, mean, whitener in zip(log_peaks, self.means, self.whiteners, strict=True):
                # einsum, unlike BLAS, rounds a point the same way wherever it stands in a batch.
                z = np.einsum("nd,de->ne", x[rows] - mean, whitener)
                density[rows] += np.exp(log_peak - np.einsum("ne,ne->n", z, z) / 2)
        return np.where(inside_cube(x), density, 0.0)


class GaussianMixture(Options):
    """Gaussian mixture (scikit-learn) chosen by BIC and rescaled to mass 1 on the unit cube."""

    version: ClassVar[int] = 1
    kind: ClassVar[str] = "density"

    max_components: int = Field(32, ge=1, le=1000)
    """The most components to try."""
    covariances: tuple[Covariance, ...] = Field(("full", "tied", "diag", "spherical"), min_length=1)
    """The forms of covariance to try."""

    def fit(self, x: Array, rng: Generator | int) -> MixtureEstimate:
        """Fit to a sample (n, d) in the unit cube. `rng` may be a seed."""
        x = as_sample(x)
        require_cube(x)
        self.demand(x.shape[1], len(x))
        seed = int(np.random.default_rng(rng).integers(2**32))
        with threadpool_limits(1):
            best = best_mixture(x, self.max_components, self.covariances, seed)
            mass = max(inside_cube(best.sample(MASS_DRAWS)[0]).mean(), 1 / MASS_DRAWS)
        return MixtureEstimate(best.weights_, best.means_, _whiteners(best), np.array(mass))

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < FEWEST_POINTS:
            raise ValueError(
                f"gaussian-mixture needs at least {FEWEST_POINTS} points, not {sample_size}"
            )
        return Demand(
            seconds=0.2 + 2e-5 * sample_size * (dimension + 4),
            memory=8
            * (sample_size * (6 * self.max_components + dimension) + 3 * MASS_DRAWS * dimension),
            seconds_per_point=4e-8 * dimension,
        )

    def dump(self, estimate: MixtureEstimate) -> State:
        return {field.name: getattr(estimate, field.name) for field in fields(estimate)}

    def restore(self, state: State) -> MixtureEstimate:
        return MixtureEstimate(**state)


def best_mixture(x: Array, most: int, forms: Iterable[Covariance], seed: int) -> Any:
    """Return scikit-learn's mixture of least BIC, over the sizes 1, 2, ..., 8, 10, 12, 15, ..."""
    from sklearn import exceptions, mixture

    fits = []
    for form in sorted(forms):
        scores, size = [], 1
        while size <= min(most, len(x) // 2):
            model = mixture.GaussianMixture(size, covariance_type=form, random_state=seed)
            with warnings.catch_warnings():
                # An unconverged fit is still a mixture, and BIC judges it like any other.
                warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
                scores.append(model.fit(x).bic(x))
            fits.append((scores[-1], model))
            if len(scores) - np.argmin(scores) > PATIENCE:
                break
            size += max(1, size // 4)
    return min(fits, key=lambda fit: fit[0])[1]


def _whiteners(model: Any) -> Array:
    """Write scikit-learn's precision factors, whatever their form, as one matrix per component."""
    size, dimension = model.means_.shape
    factors = model.precisions_cholesky_
    if model.covariance_type in ("diag", "spherical"):
        factors = factors.reshape(size, -1, 1) * np.eye(dimension)
    return np.broadcast_to(factors, (size, dimension, dimension)).copy()
