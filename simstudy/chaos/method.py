"""The chaos estimator: its options, and the way from a sample to an estimate."""

from math import ceil, floor, log, log2, sqrt
from typing import Annotated, Any, ClassVar, Literal, Self

from numpy import iterable
from numpy.random import Generator
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from simstudy.chaos import selection as rules
from simstudy.chaos.assumptions import Assumed
from simstudy.chaos.cost import MAX_SECONDS, bayes_demand, cheapest_form
from simstudy.chaos.covariates import Brownian
from simstudy.chaos.estimate import Chaoses, ChaosEstimate
from simstudy.chaos.grid import MAX_CELLS, cosine_basis
from simstudy.chaos.kernels import Kernel, SmoothedChaoses
from simstudy.chaos.paths import (
    as_paths,
    carried_by,
    check_brownian,
    check_cells,
    covariate_of,
    recover,
)
from simstudy.chaos.smoothers import WIDEST, Smoother, flat, projection, window
from simstudy.contracts import Array, Demand, Options, Scalar
from simstudy.numerics.arrays import as_responses

RANKS = (1, 2, 3, 4, 6, 8, 12, 16)
MAX_ORDERS = 30


def _listed(value: Any) -> list[Any]:
    values = list(value) if iterable(value) and not isinstance(value, str) else [value]
    if not 1 <= len(values) <= MAX_ORDERS:
        raise ValueError(f"should be one number, or a list of up to {MAX_ORDERS}")
    return values


_LISTED = BeforeValidator(_listed)
_Bandwidths = Annotated[tuple[Annotated[float, Field(ge=1e-6, le=WIDEST)], ...], _LISTED]
_Positives = Annotated[tuple[Annotated[float, Field(ge=1e-3, le=1e6)], ...], _LISTED]

_Selection = Literal["bayes", "fixed", "theory", "paper", "gl", "cv", "refined", "cosine"]

# For each rule, the options that it needs and those that it may take.
_OPTIONS = {
    "bayes": (set(), set()),
    "fixed": ({"bandwidth"}, {"kernel_order"}),
    "theory": ({"smoothness"}, {"kernel_order", "holder_constant", "theorem", "p"}),
    "paper": ({"mu4", "norm_bound"}, {"kernel_order", "min_smoothness"}),
    "gl": (set(), {"kernel_order", "penalty", "min_bandwidth"}),
    "cv": (set(), {"kernel_order", "penalty", "min_bandwidth"}),
    "refined": (set(), {"kernel_order", "penalty", "min_bandwidth"}),
    "cosine": (set(), {"penalty"}),
}
_PER_ORDER = ("bandwidth", "smoothness", "holder_constant")


def _at(values: tuple[float, ...] | None, order: int) -> float:
    """Read an option that holds one value for all orders, or one for each."""
    assert values
    return values[min(order, len(values)) - 1]


class Chaos(Options):
    """The Wiener chaos expansion, by a prior on its kernels or by Bertin and Klutchnikoff."""

    version: ClassVar[int] = 1
    kind: ClassVar[str] = "functional"

    selection: _Selection = "bayes"
    """How the kernels are smoothed; by default bayes, or refined given penalty or kernel_order."""
    orders: int | None = Field(None, ge=1, le=MAX_ORDERS)
    """The highest chaos order L; by default none (bayes), or else 3 or the length of a list."""
    kernel_order: int | None = Field(None, ge=0, le=20)
    """Zero moments of the kernel; by default 0, 0 or 1 (cv, refined), or as smoothness asks."""
    covariate: Assumed | None = None
    """The process; coefficients left out are estimated. By default the paths' own, or brownian."""
    bandwidth: _Bandwidths | None = None
    """fixed: the bandwidth, at most 1/2, or a list with one per order."""
    smoothness: _Positives | None = None
    """theory: the Hoelder exponent of the kernels, or a list with one per order."""
    holder_constant: _Positives = (1.0,)
    """theory: the Hoelder constant of the kernels, or a list with one per order."""
    theorem: Literal[1, 2] = 2
    """theory: 2 for a finite chaos; 1 for an infinite one, with floor(sqrt(log n)) orders."""
    p: float = Field(2.0, ge=2)
    """theory: the L^p risk that Theorem 1's bandwidths are for."""
    mu4: NonNegativeFloat | None = None
    """paper: the fourth root of the noise's fourth moment."""
    norm_bound: PositiveFloat | None = None
    """paper: a number M with |f_l|^2 <= M^2 l! for every order."""
    min_smoothness: PositiveFloat = 0.01
    """paper: the least smoothness s0 to adapt to, which sets the smallest bandwidth."""
    penalty: PositiveFloat | None = None
    """gl: the factor on the standard deviation (0.75). cv, refined, cosine: on the leverage (2)."""
    min_bandwidth: float = Field(1 / 16, ge=1 / MAX_CELLS, le=WIDEST)
    """gl, cv, refined: the bandwidths tried are 1/2, 1/4, ... down to this."""

    @model_validator(mode="before")
    @classmethod
    def _windows_if_their_options_are_given(cls, options: dict[str, Any]) -> dict[str, Any]:
        windows = any(options.get(name) is not None for name in ("penalty", "kernel_order"))
        return {"selection": "refined", **options} if windows else options

    @model_validator(mode="after")
    def _options_suit_the_rule(self) -> Self:
        fields = type(self).model_fields
        given = {name for name, value in self if value != fields[name].default}
        needed, allowed = _OPTIONS[self.selection]
        if missing := needed - given:
            raise ValueError(f"selection {self.selection} needs {' and '.join(sorted(missing))}")
        if unused := given - needed - allowed - {"selection", "orders", "covariate"}:
            name = min(unused)
            users = [rule for rule, (needs, takes) in _OPTIONS.items() if name in needs | takes]
            raise ValueError(
                f"{name} has no effect with selection {self.selection}; "
                f"it is for selection {', '.join(users)}"
            )
        if self.theorem == 2 and "p" in given:
            raise ValueError("p is for theorem 1; to measure an L^p risk, use metrics such as l4")
        if self.theorem == 1 and self.orders:
            raise ValueError("theorem 1 sets the number of orders itself; leave out orders")
        if self.smoothness and max(self.smoothness) > 21:
            raise ValueError("smoothness must be at most 21")
        return self._lists_agree()

    def _lists_agree(self) -> Self:
        lengths = self._list_lengths() | ({"orders": self.orders} if self.orders else {})
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"{name} gives {count}" for name, count in lengths.items())
            raise ValueError(f"the number of orders is in doubt: {counts}")
        return self

    def _list_lengths(self) -> dict[str, int]:
        lengths = {name: len(getattr(self, name) or ()) for name in _PER_ORDER}
        return {name: length for name, length in lengths.items() if length > 1}

    def _highest_order(self, n: int) -> int:
        listed = max(self._list_lengths().values(), default=0)
        if self.theorem == 2:
            return self.orders or listed or 3
        orders = max(floor(sqrt(log(n))), 1)
        if 0 < listed < orders:
            raise ValueError(f"theorem 1 takes {orders} orders at n = {n}, but lists give {listed}")
        return orders

    def _zero_moments(self) -> int:
        if self.kernel_order is None and self.smoothness:
            return ceil(max(self.smoothness)) - 1  # the largest integer below the smoothness
        return self.kernel_order or 0

    def _theorem_bandwidth(self, n: int, order: int) -> float:
        log_c = 0.0
        if self.theorem == 1:
            c_squared = (self._zero_moments() + 1) ** 2 * 6 * (self.p - 1)
            log_c = self._highest_order(n) * log(c_squared)
        smoothness, constant = _at(self.smoothness, order), _at(self.holder_constant, order)
        return rules.theorem_bandwidth(n, order, smoothness, constant, log_c)

    def _candidates(self, cells: int, n: int, order: int) -> list[Smoother]:
        q = self._zero_moments()
        halvings = [0.5**j for j in range(1, floor(-log2(self.min_bandwidth)) + 1)]
        match self.selection:
            case "fixed":
                bandwidths = [_at(self.bandwidth, order)]
            case "theory":
                bandwidths = [self._theorem_bandwidth(n, order)]
            case "paper":
                bandwidths, _ = rules.paper_bandwidths(n, order, self.min_smoothness)
            case "gl":
                bandwidths = halvings
            case "cosine":
                size = min(cells, RANKS[-1])
                return [projection(size, rank) for rank in sorted({min(r, size) for r in RANKS})]
            case _:
                moments = (0, 1) if self.kernel_order is None else (q,)
                return [flat(cells), *(window(cells, h, q) for q in moments for h in halvings)]
        return [window(cells, h, q) for h in bandwidths]

    def _plan(self, cells: int, n: int) -> tuple[dict[int, type[Kernel]], Demand]:
        """Choose each order's form, or raise ValueError if the fit is out of reach."""
        check_cells(cells)
        if n < 2:
            raise ValueError(f"chaos needs at least 2 paths, not {n}")
        if self.covariate:
            self.covariate.given.check_cells(cells)
        if self.selection == "bayes":
            return {}, bayes_demand(cells, n)
        rounds = 2 if self.selection in {"refined", "cosine"} else 1
        forms, seconds, memory, per_point = {}, 1e-3, 0, 5e-9 * cells
        for order in range(1, self._highest_order(n) + 1):
            candidates = self._candidates(cells, n, order)
            size = len(candidates[0].matrix)
            forms[order], part = cheapest_form(size, n, order, len(candidates), rounds)
            seconds += part.seconds + 2e-9 * n * size * len(candidates)
            memory += part.memory + 8 * n * len(candidates)
            per_point += part.seconds_per_point
            if seconds > MAX_SECONDS:
                raise ValueError(
                    f"order {order} on {cells} cells with {n} paths would take over "
                    f"{MAX_SECONDS // 60} minutes a fit; use fewer orders, cells or paths"
                )
        return forms, Demand(seconds, memory + 16 * n * cells, per_point)

    def demand(self, dimension: int, sample_size: int) -> Demand:
        return self._plan(dimension, sample_size)[1]

    def _majorants(
        self, z: Array, weights: Array, order: int, candidates: list[Smoother]
    ) -> list[float]:
        n = len(z)
        if self.selection == "gl":
            factor = self.penalty or 0.75
            return [factor * rules.standard_deviation(z, weights, order, s) for s in candidates]
        if self.mu4 is None or self.norm_bound is None:
            return [0.0]  # fixed and theory have one candidate
        growth = sum(3 ** (j / 2) for j in range(1, self._highest_order(n) + 1))
        bound, q = self.mu4 + self.norm_bound * growth, self._zero_moments()
        bandwidths, _ = rules.paper_bandwidths(n, order, self.min_smoothness)
        return [rules.paper_majorant(n, order, h, q, bound) for h in bandwidths]

    def _select(
        self, z: Array, y: Array, cells: int, forms: dict[int, type[Kernel]]
    ) -> tuple[float, dict[int, rules.Term]]:
        """Give the fitted mean and the kept orders."""
        n, mean = len(y), float(y.mean())
        # The published estimator (9) does not centre the responses.
        weights = y if self.selection in {"fixed", "theory", "paper"} else y - mean
        if self.selection in {"cv", "refined", "cosine"}:
            cv = rules.CrossValidation(z, forms, self._candidates(cells, n, 1), self.penalty or 2.0)
            shift, terms = (
                (0.0, cv.select(weights)) if self.selection == "cv" else cv.refine(weights)
            )
            return mean + shift, terms
        terms = {}
        for order, form in forms.items():
            candidates = self._candidates(cells, n, order)
            majorants = self._majorants(z, weights, order, candidates)
            moment = form.moment(z, weights, order)
            terms[order] = rules.goldenshluger_lepski(moment, candidates, majorants)
        return mean, terms

    def _diagnostics(self, n: int, terms: dict[int, rules.Term]) -> dict[str, Scalar]:
        columns: dict[str, Scalar] = {"orders": " ".join(map(str, terms)) or "none"}
        for order, term in terms.items():
            columns |= {f"{name}_{order}": value for name, value in term.smoother.settings.items()}
            if self.selection == "paper":
                _, empty = rules.paper_bandwidths(n, order, self.min_smoothness)
                columns[f"empty_set_{order}"] = empty
        return columns

    def _expand(
        self, z: Array, y: Array, forms: dict[int, type[Kernel]]
    ) -> tuple[float, Chaoses, dict[str, Scalar]]:
        if self.selection == "bayes":
            from simstudy.chaos.bayes import posterior_mean

            return posterior_mean(z, y, self.orders)
        n, cells = z.shape
        basis = cosine_basis(cells, RANKS[-1]) if self.selection == "cosine" else None
        mean, terms = self._select(z if basis is None else z @ basis, y, cells, forms)
        kernels = {order: term.kernel for order, term in terms.items()}
        return mean, SmoothedChaoses(kernels, basis), self._diagnostics(n, terms)

    def fit(self, paths: Any, y: Any, rng: Generator | None = None) -> ChaosEstimate:
        """Fit responses (n,) to paths (n, N + 1) observed at t = 0, 1/N, ..., 1. Draws nothing."""
        assumed = covariate_of(paths, self.covariate) or Brownian()
        x = as_paths(paths)
        n, cells = len(x), x.shape[1] - 1
        y = as_responses(y, n, "path")
        forms, _ = self._plan(cells, n)
        covariate = (
            self.covariate.estimate(x) if self.covariate else carried_by(paths) or Brownian()
        )
        z = recover(x, covariate)
        check_brownian(z, covariate)
        mean, chaoses, diagnostics = self._expand(z, y, forms)
        for name in self.covariate.unknown if self.covariate else ():
            if name != "start":
                diagnostics[f"covariate_{name}"] = getattr(covariate, name)
        return ChaosEstimate(mean, chaoses, cells, covariate, assumed, diagnostics)
