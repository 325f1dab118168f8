"""A vine copula with kernel margins, from pyvinecopulib."""

from importlib.util import find_spec
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from simstudy.contracts import Array, Demand, Scalar, State
from simstudy.densities.methods.base import DensityMethod
from simstudy.numerics.arrays import as_points, inside_cube

Family = Literal[
    "indep", "gaussian", "student", "clayton", "gumbel", "frank", "joe",
    "bb1", "bb6", "bb7", "bb8", "tawn", "tll",
]  # fmt: skip
FEWEST_POINTS = 2


class VineEstimate:
    """f(x) = c(F_1(x_1), ..., F_d(x_d)) f_1(x_1) ... f_d(x_d), built from the library's JSON."""

    def __init__(self, text: str) -> None:
        from pyvinecopulib.core import Vinedist

        self.text = text
        self.model: Any = Vinedist.from_json(text)

    def __reduce__(self) -> tuple[Any, ...]:
        return VineEstimate, (self.text,)

    @property
    def diagnostics(self) -> dict[str, Scalar]:
        return {"trees": int(self.model.vinecop.trunc_lvl)}

    def log_pdf(self, x: Array) -> Array:
        """Map points (n, d) to log densities (n,), which are -inf outside the unit cube."""
        x = as_points(x, self.model.dim)
        logs, inside = np.full(len(x), -np.inf), inside_cube(x)
        if inside.any():
            logs[inside] = self.model.logpdf(x[inside])
        return logs

    def pdf(self, x: Array) -> Array:
        return np.exp(self.log_pdf(x))

    def sample(self, n: int, rng: Generator) -> Array:
        """Draw n points, by the inverse Rosenblatt transform."""
        u = rng.random((n, self.model.dim))
        return self.model.inverse_rosenblatt(u) if n else u

    def dump(self) -> State:
        return {"json": np.array(self.text.encode())}


class Vine(DensityMethod):
    """Vine copula with boundary-corrected kernel margins (pyvinecopulib)."""

    version: ClassVar[int] = 1

    families: tuple[Family, ...] = Field(("indep", "gaussian", "frank", "tll"), min_length=1)
    """The pair copulas to choose from; `tll` is the nonparametric one."""
    trees: int | None = Field(None, ge=1)
    """How many trees to fit; by default as many as improve the vine's modified BIC."""
    criterion: Literal["aic", "bic", "mbicv"] = "aic"
    """What chooses each pair's family."""
    dependence: Literal["tau", "rho", "hoeffd", "mcor"] = "tau"
    """The measure of dependence that chooses each tree."""

    @model_validator(mode="after")
    def _installed(self) -> Self:
        if find_spec("pyvinecopulib") is None:
            raise ValueError("vine needs pyvinecopulib; install the extra `simstudy[vine]`")
        return self

    def fit_mapped(self, u: Array, box: Array, rng: Generator) -> VineEstimate:
        from pyvinecopulib import core, families

        controls = core.FitControlsVinecop(
            family_set=[getattr(families, name) for name in self.families],
            trunc_lvl=self.trees or u.shape[1],
            select_trunc_lvl=self.trees is None,
            selection_criterion=self.criterion,
            tree_criterion=self.dependence,
        )
        model = core.Vinedist.from_data(u, controls, supports=[(0.0, 1.0)] * u.shape[1])
        return VineEstimate(model.to_json())

    def demand(self, dimension: int, sample_size: int) -> Demand:
        if sample_size < FEWEST_POINTS:
            raise ValueError(f"vine needs at least {FEWEST_POINTS} points, not {sample_size}")
        return Demand(
            seconds=dimension * (0.01 + 2e-5 * sample_size),
            memory=8 * sample_size * dimension * (dimension + 8),
            seconds_per_point=1e-7 * dimension,
        )

    def dump(self, estimate: VineEstimate) -> State:
        return estimate.dump()

    def restore_mapped(self, state: State) -> VineEstimate:
        return VineEstimate(bytes(state["json"].item()).decode())
