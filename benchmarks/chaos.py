"""CPU time and risk of the regression methods on Brownian paths, on one core.

Run as `python benchmarks/chaos.py`. The peers are scikit-learn's ways to a polynomial of degree 2
or 3 in the increments, and its gradient boosting, all untuned.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from threadpoolctl import threadpool_limits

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


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Give the result and the least CPU time of up to three calls."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.5:
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return result, min(times)


def main() -> None:
    rng = np.random.default_rng(0)
    functional = chaos.Asian()
    test, truth = chaos.FunctionalTarget(chaos.Asian(noise_ratio=0)).draw(TEST_PATHS, rng)
    print(f"asian on 32 cells; prediction on {TEST_PATHS} paths; error over the variance of m")
    print(f"{'n':>7}  {'method':22}{'fit (s)':>9}{'/ chaos':>9}{'predict (s)':>13}{'error':>8}")
    for n in SIZES:
        paths, y = chaos.FunctionalTarget(functional).draw(n, rng)
        fits = {}
        for name, (method, largest) in METHODS.items():
            if n <= largest:
                estimate, fits[name] = timed(method.fit, np.asarray(paths), y)
                predictions, seconds = timed(estimate.predict, np.asarray(test))
                error = np.mean((predictions - truth) ** 2) / functional.variance
                ratio = fits[name] / fits["chaos"]
                print(f"{n:7}  {name:22}{fits[name]:9.3f}{ratio:9.2f}{seconds:13.3f}{error:8.3f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
