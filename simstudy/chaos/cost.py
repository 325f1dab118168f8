"""What one chaos order costs in each form, and so which form it takes.

The constants are rough times on one core. They are fixed, so that the form, and with it the
rounding of the results, is the same on every machine.
"""

from math import comb

from simstudy.chaos.kernels import GramKernel, Kernel, TensorKernel
from simstudy.contracts import Demand

MAX_ENTRIES = 2**24
"""The largest tensor that is ever built: 128 MiB."""

MAX_SECONDS = 3600

_SECONDS_PER_PRODUCT = 4e-11


def _tensor(cells: int, n: int, order: int, candidates: int, rounds: int) -> Demand:
    high, low = (comb(cells + half - 1, half) for half in (order - order // 2, order // 2))
    per_path = high * (low + 16) * _SECONDS_PER_PRODUCT
    smoothing = cells**order * order * (cells + 32) * _SECONDS_PER_PRODUCT
    seconds = (2 * rounds - 1) * n * per_path + rounds * (candidates + 3) * smoothing
    return Demand(seconds, 8 * 7 * cells**order, per_path)


def _gram(cells: int, n: int, order: int, candidates: int, rounds: int) -> Demand:
    per_pair = ((order + 1) // 2 * cells + 4 * order**2) * _SECONDS_PER_PRODUCT
    # A candidate takes two inner products, and in a second round each kernel has two parts.
    passes = (2 * candidates - 1) * (1 if rounds == 1 else 5)
    per_pass = n**2 * per_pair + 5e-4 + 5e-10 * cells**3  # the last term is an SVD
    return Demand(passes * per_pass, 8 * n * (4 * cells + 2 * order), rounds * n * per_pair)


def cheapest_form(
    cells: int, n: int, order: int, candidates: int, rounds: int
) -> tuple[type[Kernel], Demand]:
    """Choose the tensor if it fits and, above order 2, is also the faster form."""
    gram = _gram(cells, n, order, candidates, rounds)
    if cells**order <= MAX_ENTRIES and order <= 8:
        tensor = _tensor(cells, n, order, candidates, rounds)
        if order <= 2 or tensor.seconds < gram.seconds:
            return TensorKernel, tensor
    return GramKernel, gram


def bayes_demand(cells: int, n: int) -> Demand:
    """Time is linear in n and cubic in the number of features, which stops growing."""
    features = min(420 + 5 * n**0.5, 1050) + min(cells, 128)
    per_path = (1e-5 if n < 2000 else 3e-5) + 3e-8 * cells
    seconds = 0.02 + n * (per_path + 2e-11 * features**2) + 5e-10 * features**3
    return Demand(
        seconds, int(64 * features * (features + 1000)) + 8 * n * (2 * cells + 300), per_path
    )
