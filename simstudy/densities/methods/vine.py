"""A vine copula with kernel margins, from pyvinecopulib."""

from importlib.util import find_spec
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from simstudy.arrays import as_points, as_sample, inside_cube, require_cube
from simstudy.contracts import Array, Demand, Options, Scalar, State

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

    @property
    def diagnostics(self) -> dict[str, Scalar]:
        return {"trees": int(self.model.vinecop.trunc_lvl)}

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to densities (n,), which are 0 outside the unit cube."""
        x = as_points(x, self.model.dim)
        density, inside = np.zeros(len(x)), inside_cube(x)
        if inside.any():
            density[inside] = self.model.pdf(x[inside])
        return density


class Vine(Options):
    """Vine copula with boundary-corrected kernel margins (pyvinecopulib)."""

    version: ClassVar[int] = 1
    kind: ClassVar[str] = "density"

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

    def fit(self, x: Array, rng: Generator | None = None) -> VineEstimate:
        """Fit to a sample (n, d) in the unit cube. The result does not depend on rng."""
        from pyvinecopulib import core, families

        x = as_sample(x)
        require_cube(x)
        self.demand(x.shape[1], len(x))
        controls = core.FitControlsVinecop(
            family_set=[getattr(families, name) for name in self.families],
            trunc_lvl=self.trees or x.shape[1],
            select_trunc_lvl=self.trees is None,
            selection_criterion=self.criterion,
            tree_criterion=self.dependence,
        )
        model = core.Vinedist.from_data(x, controls, supports=[(0.0, 1.0)] * x.shape[1])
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
        return {"json": np.array(estimate.text.encode())}

    def restore(self, state: State) -> VineEstimate:
        return VineEstimate(bytes(state["json"].item()).decode())
