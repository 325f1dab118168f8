"""A Gaussian mixture from scikit-learn, chosen by BIC and cut to the support."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field
from threadpoolctl import threadpool_limits

from simstudy.contracts import Array, Demand, Scalar, State
from simstudy.densities.cube import CubeMap, is_unit, unit_box
from simstudy.densities.methods.base import DensityMethod
from simstudy.densities.methods.draws import log_positive, reject_outside
from simstudy.numerics.arrays import as_points, inside

Covariance = Literal["full", "tied", "diag", "spherical"]
FEWEST_POINTS = 2
SPARE_POINTS = 3
PATIENCE = 3  # sizes in a row that do not improve BIC before the search ends
MASS_DRAWS = 2**18  # a relative standard error of 0.3% where a third of the mass is inside
PILOT = 2500
"""For a sample over twice as large, so many points choose the map and the forms of covariance."""
BLOCK = 4096


@dataclass(frozen=True)
class MixtureEstimate:
    """f(x) = sum_k w_k N(x; mean_k, covariance_k) / mass on a box, and 0 outside it."""

    weights: Array
    means: Array
    whiteners: Array
    """Shape (k, d, d): (x - mean_k) @ whiteners[k] is standard normal under component k."""
    mass: Array
    """The mixture's mass inside the box."""
    box: Array
    parameters: int = 0
    """How many free parameters BIC counted."""

    @property
    def diagnostics(self) -> dict[str, Scalar]:
        return {"components": len(self.weights)}

    def log_pdf(self, x: Array) -> Array:
        """Map points (n, d) to log densities (n,)."""
        dimension = self.means.shape[1]
        x = as_points(x, dimension)
        log_peaks = np.log(self.weights / self.mass) + np.linalg.slogdet(self.whiteners)[1]
        log_peaks -= dimension / 2 * np.log(2 * np.pi)
        logs = np.empty(len(x))
        for start in range(0, len(x), BLOCK):
            block = x[start : start + BLOCK]
            terms = np.empty((len(block), len(log_peaks)))
            for k, (mean, whitener) in enumerate(zip(self.means, self.whiteners, strict=True)):
                # einsum, unlike BLAS, rounds a point the same way wherever it stands in a batch.
                z = np.einsum("nd,de->ne", block - mean, whitener)
                terms[:, k] = log_peaks[k] - np.einsum("ne,ne->n", z, z) / 2
            top = terms.max(axis=1, keepdims=True, initial=np.finfo(np.float64).min)
            logs[start : start + BLOCK] = top[:, 0] + log_positive(np.exp(terms - top).sum(axis=1))
        return np.where(inside(x, self.box), logs, -np.inf)

    def pdf(self, x: Array) -> Array:
        return np.exp(self.log_pdf(x))

    def sample(self, n: int, rng: Generator) -> Array:
        """Draw n points, shape (n, d)."""
        return reject_outside(self.sample_uncut, self.box, n, rng)

    def sample_uncut(self, n: int, rng: Generator) -> Array:
        labels = rng.choice(len(self.weights), n, p=self.weights)
        x = rng.standard_normal((n, self.means.shape[1]))
        for k, colourer in enumerate(np.linalg.inv(self.whiteners)):
            x[labels == k] = self.means[k] + x[labels == k] @ colourer
        return x

    def dump(self) -> State:
        names = "weights", "means", "whiteners", "mass", "box"
        return {name: getattr(self, name) for name in names}


class GaussianMixture(DensityMethod):
    """Gaussian mixture (scikit-learn) chosen by BIC and rescaled to mass 1 on the support."""

    version: ClassVar[int] = 2
    open_ends: ClassVar[bool] = True

    max_components: int = Field(32, ge=1, le=1000)
    """The most components to try."""
    covariances: tuple[Covariance, ...] = Field(("full", "tied", "diag", "spherical"), min_length=1)
    """The forms of covariance to try."""

    def fit_through(self, cube: CubeMap | None, x: Array, rng: Generator) -> Any:
        """Let BIC choose between the map and a straight one, under which a mixture stays one."""
        straight = cube and CubeMap.fit(x, cube.box, open_ends=True, straight=True)
        if cube is None or straight is None or np.array_equal(straight.shapes, cube.shapes):
            return super().fit_through(cube, x, rng)
        pilot = _pilot(x, rng)
        bent, plain = (
            super().fit_through(cube, pilot, rng),
            super().fit_through(straight, pilot, rng),
        )
        bends = np.count_nonzero((straight.shapes != cube.shapes).any(axis=0))
        extra = bent.estimate.parameters + 2 * bends - plain.estimate.parameters
        gain = bent.log_pdf(pilot).sum() - plain.log_pdf(pilot).sum()
        best = bent if gain > extra / 2 * np.log(len(pilot)) else plain
        return best if pilot is x else super().fit_through(best.cube, x, rng)

    def fit_mapped(self, u: Array, box: Array, rng: Generator) -> MixtureEstimate:
        seed, mass = int(rng.integers(2**32)), 1.0
        # The map shrinks clusters that lie far apart to well under scikit-learn's least variance.
        ridge = 1e-6 if is_unit(box) else 1e-11
        search = partial(best_mixture, most=self.max_components, seed=seed, ridge=ridge)
        with threadpool_limits(1):
            forms = set(self.covariances)
            if len(forms) > 1 and (pilot := _pilot(u, rng)) is not u:
                # More points speak for more parameters, so `full` may yet overtake the winner.
                winner = search(pilot, forms=forms).covariance_type
                forms &= {winner, "full"}
            best = search(u, forms=forms)
            if np.isfinite(box).any():
                mass = max(inside(best.sample(MASS_DRAWS)[0], box).mean(), 1 / MASS_DRAWS)
        parameters = round((best.bic(u) + 2 * len(u) * best.score(u)) / np.log(len(u)))
        return MixtureEstimate(
            best.weights_, best.means_, _whiteners(best), np.array(mass), box, parameters
        )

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
        return estimate.dump()

    def restore_mapped(self, state: State) -> MixtureEstimate:
        arrays: dict[str, Any] = {"box": unit_box(state["means"].shape[1])} | state
        return MixtureEstimate(**arrays)


def _pilot(x: Array, rng: Generator) -> Array:
    return rng.choice(x, PILOT, replace=False) if len(x) > 2 * PILOT else x


def best_mixture(
    x: Array, most: int, forms: Iterable[Covariance], seed: int, ridge: float = 1e-6
) -> Any:
    """Return scikit-learn's mixture of least BIC, over the sizes 1, 2, ..., 8, 10, 12, 15, ...

    The likelihood is unbounded where a covariance rests on too few points, so such fits are out.
    """
    from sklearn import exceptions, mixture

    distinct, fits = np.unique(x, axis=0), []
    for form in sorted(forms):
        scores, size = [], 1
        while size <= min(most, max(len(distinct) // 2, 1)):
            model = mixture.GaussianMixture(
                size, covariance_type=form, reg_covar=ridge, random_state=seed
            )
            with warnings.catch_warnings():
                # An unconverged fit is still a mixture, and BIC judges it like any other.
                warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
                model.fit(x)
            scores.append(model.bic(x) if _is_determined(model, distinct) else np.inf)
            fits.append((scores[-1], model))
            if len(scores) - np.argmin(scores) > PATIENCE:
                break
            size += max(1, size // 4)
    return min(fits, key=lambda fit: fit[0])[1]


def _is_determined(model: Any, points: Array) -> bool:
    """Whether every covariance has some points more than it needs to be regular."""
    size, dimension = model.means_.shape
    if model.covariance_type == "tied":
        return bool(len(points) >= size + dimension + SPARE_POINTS)
    least = (dimension if model.covariance_type == "full" else 1) + 1 + SPARE_POINTS
    return bool(np.bincount(model.predict(points), minlength=size).min() >= least)


def _whiteners(model: Any) -> Array:
    """Write scikit-learn's precision factors, whatever their form, as one matrix per component."""
    size, dimension = model.means_.shape
    factors = model.precisions_cholesky_
    if model.covariance_type in ("diag", "spherical"):
        factors = factors.reshape(size, -1, 1) * np.eye(dimension)
    return np.broadcast_to(factors, (size, dimension, dimension)).copy()
