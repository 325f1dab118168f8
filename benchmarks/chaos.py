"""CPU time and risk of the regression methods on Brownian paths, on one core.

Run as `python -m benchmarks.chaos`. The peers are scikit-learn's ways to a polynomial of degree 2
or 3 in the increments, and its gradient boosting, all untuned.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_table, timed
from simstudy import chaos
from simstudy.chaos.grid import increments

SIZES = [1000, 5000, 25_000, 125_000]
TEST_PATHS = 10_000


def on_increments(*steps: Any) -> Any:
    return make_pipeline(FunctionTransformer(increments), *steps)


# Each method with the largest sample that it gets.
METHODS = {
    "chaos": (chaos.Chaos(), 125_000),
    "chaos, cosine": (chaos.Chaos(selection="cosine"), 125_000),
    "chaos, 4 orders": (chaos.Chaos(orders=4), 25_000),
    "chaos, 5 orders": (chaos.Chaos(orders=5), 1000),
    "knn": (chaos.NearestNeighbours(), 25_000),
    "nadaraya-watson": (chaos.NadarayaWatson(), 25_000),
    "linear": (chaos.Linear(), 125_000),
    "Ridge, degree 2": (on_increments(PolynomialFeatures(2), Ridge()), 25_000),
    "KernelRidge, degree 3": (on_increments(KernelRidge(kernel="poly")), 5000),
    "HistGradientBoosting": (HistGradientBoostingRegressor(random_state=0), 125_000),
}


def best_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """The least CPU time of up to three calls, and the result."""
    seconds, result = timed(work)
    repeats = [timed(work)[0] for _ in range(2 if seconds < 0.25 else 0)]
    return min([seconds, *repeats]), result


def main() -> None:
    rng = np.random.default_rng(0)
    functional = chaos.Asian()
    target = chaos.FunctionalTarget(functional)
    scorer = target.scorer(TEST_PATHS, [], lambda _, block: np.random.default_rng([1, block]))
    new = np.asarray(target.draw(TEST_PATHS, rng)[0])
    rows = []
    for n in SIZES:
        paths, y = target.draw(n, rng)
        fits = {}
        for name, (method, largest) in METHODS.items():
            if n <= largest:
                fits[name], estimate = best_time(partial(method.fit, np.asarray(paths), y))
                seconds, _ = best_time(partial(estimate.predict, new))
                (score,) = scorer.score([estimate])
                if isinstance(score, Exception):
                    raise score
                rows.append(
                    f"{n} | {name} | {fits[name]:.3f} | {fits[name] / fits['chaos']:.2f} | "
                    f"{seconds:.3f} | {float(score['test_error']) / functional.variance:.3f}"
                )
    print_table(
        f"Regression of asian on 32 cells, with predictions on {TEST_PATHS} paths",
        "n | method | fit (s) | fit over chaos | predict (s) | error over Var m",
        rows,
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
