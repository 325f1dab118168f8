"""Rules that choose a smoother for each chaos order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import ceil, exp, factorial, floor, log, sqrt

import numpy as np

from simstudy.chaos.kernels import Kernel
from simstudy.chaos.smoothers import WIDEST, Smoother
from simstudy.contracts import Array


@dataclass(frozen=True)
class Term:
    """One order of an estimate: its kernel, and the smoother that made it."""

    kernel: Kernel
    smoother: Smoother


def theorem_bandwidth(
    n: int, order: int, smoothness: float, constant: float, log_c: float
) -> float:
    """h = (C / (Lambda^2 n))^(1 / (2s + l)), with C = 1 in Theorem 2."""
    log_h = (log_c - 2 * log(constant) - log(n)) / (2 * smoothness + order)
    return WIDEST if log_h >= log(WIDEST) else exp(log_h)


def paper_bandwidths(n: int, order: int, min_smoothness: float) -> tuple[list[float], bool]:
    """Give the set H_l, widest first, and whether it was empty.

    H_l holds the e^-j from n^(-1 / (2 s0 + l)) to 1 / log n. In place of an empty set stands the
    largest e^-j under the upper limit.
    """
    first = max(ceil(log(log(n))), 1)
    last = floor(log(n) / (2 * min_smoothness + order))
    return [exp(-j) for j in range(first, max(first, last) + 1)], last < first


def paper_majorant(
    n: int, order: int, bandwidth: float, kernel_order: int, moment_bound: float
) -> float:
    """M(l, h), where `moment_bound` is mu4 + M0 sum_j 3^(j/2)."""
    b = 6**order * factorial(order) * (kernel_order + 1) ** (2 * order)
    nu = moment_bound * sqrt(b) / 2
    return nu * (1 + 4 * sqrt(order * log(1 / bandwidth))) / sqrt(n * bandwidth**order)


def standard_deviation(z: Array, weights: Array, order: int, smoother: Smoother) -> float:
    """Estimate the L2 norm of the noise in A * T_l(w)."""
    squared_norms = factorial(order) * smoother.squared.diagonal(z, order)[-1]
    return sqrt(weights**2 @ squared_norms) / len(z)


def goldenshluger_lepski(
    moment: Kernel, smoothers: Sequence[Smoother], majorants: Sequence[float]
) -> Term:
    """Minimise B + M, the paper's (12), over smoothers that are sorted from widest to narrowest.

    B(h) = max over h' of (|f_h' - f_max(h, h')| - M(h') - M(max(h, h')))+.
    """
    kernels = [moment.smooth(smoother.matrix) for smoother in smoothers]
    if len(kernels) == 1:
        return Term(kernels[0], smoothers[0])
    inner = np.zeros((len(kernels), len(kernels)))
    for i, j in combinations_with_replacement(range(len(kernels)), 2):
        inner[i, j] = kernels[i].inner(kernels[j])
    norms, m = inner.diagonal(), np.asarray(majorants)
    distances = np.sqrt(np.maximum(np.add.outer(norms, norms) - 2 * inner, 0))
    # Only a narrower h' counts: for any other, max(h, h') = h' and the distance is 0.
    bias = np.triu(distances - np.add.outer(m, m), 1).max(axis=1)
    best = int(np.argmin(bias + m))
    return Term(kernels[best], smoothers[best])


class CrossValidation:
    """Chooses smoothers, and which orders to keep, by a penalised leave-one-out criterion."""

    def __init__(
        self,
        z: Array,
        forms: dict[int, type[Kernel]],
        smoothers: Sequence[Smoother],
        penalty: float,
    ) -> None:
        self.z, self.forms, self.penalty = z, forms, penalty
        # g_l(Z_i, Z_i; A) / n is the weight of path i in its own prediction.
        self.leverage = {s: s.mehler.diagonal(z, len(forms)) / len(z) for s in smoothers}

    def _best(self, moment: Kernel, weights: Array, order: int) -> Term | None:
        """Minimise (|A*T|^2 - 2 <T, A*T>) / l! + 2 penalty mean_i w_i^2 leverage_i.

        Dropping the order scores 0.
        """
        best, least, squares = None, 0.0, weights**2 / len(weights)
        for smoother, leverage in self.leverage.items():
            kernel = moment.smooth(smoother.matrix)
            fit = (kernel.inner(kernel) - 2 * moment.inner(kernel)) / factorial(order)
            criterion = fit + 2 * self.penalty * (squares @ leverage[order - 1])
            if not np.isfinite(criterion):
                raise FloatingPointError(f"the criterion of order {order} overflows; rescale y")
            if criterion < least:
                best, least = Term(kernel, smoother), criterion
        return best

    def select(self, weights: Array, pilot: dict[int, Term] | None = None) -> dict[int, Term]:
        """Smooth T_l(weights), added to the pilot's kernel where it has one."""
        terms = {}
        for order, form in self.forms.items():
            moment = form.moment(self.z, weights, order)
            if pilot and order in pilot:
                moment = moment.plus(pilot[order].kernel)
            if term := self._best(moment, weights, order):
                terms[order] = term
        return terms

    def refine(self, weights: Array) -> tuple[float, dict[int, Term]]:
        """Select twice, the second time on residuals. Give the shift in the mean, and the terms.

        T_l(Y) is noisy mostly because m(W) varies, and the residuals are nearly free of m(W).
        """
        pilot = self.select(weights)
        residuals = weights.copy()
        for order, term in pilot.items():
            own = weights * self.leverage[term.smoother][order - 1]
            residuals -= term.kernel.integral(self.z) - own
        shift = float(residuals.mean())
        return shift, self.select(residuals - shift, pilot)
