"""CPU time and error of the regression methods on Brownian paths, on one core.

Run as `python -m benchmarks.chaos`. The functional is `maximum`, on which the default needs most of
its parts and so is slowest. The last two rows are scikit-learn's, untuned.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_table, timed
from simstudy import chaos
from simstudy.chaos.grid import increments

SIZES = [200, 1000, 5000, 25_000]
TEST_PATHS = 5000

METHODS = {
    "`chaos`": chaos.Chaos(),
    "`chaos`, `selection: refined`": chaos.Chaos(selection="refined"),
    "`chaos`, `selection: cosine`": chaos.Chaos(selection="cosine"),
    "`signature`": chaos.Signature(),
    "`gaussian-process`": chaos.GaussianProcess(),
    "`knn`": chaos.NearestNeighbours(),
    "`nadaraya-watson`": chaos.NadarayaWatson(),
    "`Ridge` on monomials of degree 2": make_pipeline(
        FunctionTransformer(increments), PolynomialFeatures(2), Ridge()
    ),
    "`HistGradientBoostingRegressor`": HistGradientBoostingRegressor(random_state=0),
}


def best_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """The least CPU time of up to three calls, and the result."""
    seconds, result = timed(work)
    repeats = [timed(work)[0] for _ in range(2 if seconds < 0.25 else 0)]
    return min([seconds, *repeats]), result


def main() -> None:
    rng = np.random.default_rng(0)
    target = chaos.FunctionalTarget(chaos.Maximum())
    samples = [target.draw(n, rng) for n in SIZES]
    new, truth = target.noiseless(TEST_PATHS, rng)
    rows = []
    for name, method in METHODS.items():
        method.fit(np.asarray(new[:100]), truth[:100])  # loads its libraries
        fits = [best_time(partial(method.fit, np.asarray(paths), y)) for paths, y in samples]
        seconds, predictions = timed(partial(fits[-1][1].predict, np.asarray(new)))
        error = np.mean((predictions - truth) ** 2) / truth.var()
        times = " | ".join(f"{fit:.3f}" for fit, _ in fits)
        rows.append(f"{name} | {times} | {1e6 * seconds / TEST_PATHS:.1f} | {error:.3f}")
    print_table(
        "CPU seconds for a fit of maximum on 32 cells; the last two columns at the largest n",
        f"Method | n = {' | '.join(map(str, SIZES))} | Prediction (µs) | Error",
        rows,
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
