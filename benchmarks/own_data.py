"""Densities of one's own data beside the kernel estimates of SciPy and scikit-learn.

In CPU time on one core: `python -m benchmarks.own_data [python] [commands]`.
"""

import os
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import stats
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_table, timed
from simstudy import DensityEstimator

SIZES = [(500, 2), (50_000, 4)]
METHODS = ["lindsey", "gaussian-mixture", "boundary-kde", "KDE"]
POINTS = 20_000
PEER_TERMS = 2 * 10**7
"""The peers are timed on as many of the points as give this many kernel terms."""
MARGINS = [stats.gamma(3), stats.t(4), stats.norm(), stats.lognorm(0.5)]

SCRIPT = """
import sys, pandas, scipy.stats
kde = scipy.stats.gaussian_kde(pandas.read_csv("data.csv").to_numpy().T)
if sys.argv[1] == "predict":
    new = pandas.read_csv("new.csv")
    new.assign(density=kde(new.to_numpy().T)).to_csv(sys.stdout, index=False)
if sys.argv[1] == "sample":
    pandas.DataFrame(kde.resample(int(sys.argv[2])).T).to_csv(sys.stdout, index=False)
"""


def draw(n: int, d: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and their log densities: skewed and heavy margins, in a Gaussian copula."""
    normal = stats.multivariate_normal(cov=(1 + np.eye(d)) / 2, seed=seed)
    z = normal.rvs(n)
    x = np.column_stack([MARGINS[j].ppf(stats.norm.cdf(z[:, j])) for j in range(d)])
    margins = sum(MARGINS[j].logpdf(x[:, j]) for j in range(d))
    return x, normal.logpdf(z) - stats.norm.logpdf(z).sum(axis=1) + margins


class SciPy:
    """`gaussian_kde` behind scikit-learn's names."""

    def fit(self, x: np.ndarray) -> None:
        self.kde = stats.gaussian_kde(x.T)

    def score_samples(self, x: np.ndarray) -> np.ndarray:
        return np.log(self.kde(x.T).clip(min=1e-300))  # quicker than its logpdf

    def sample(self, n: int) -> np.ndarray:
        return self.kde.resample(n).T


def in_python(n: int, d: int) -> list[str]:
    x, (new, truth) = draw(n, d, 0)[0], draw(POINTS, d, 1)
    few = min(POINTS, max(1000, PEER_TERMS // n))
    estimators: dict[str, Any] = {
        f"`{name}`": DensityEstimator(name, random_state=0) for name in METHODS
    }
    estimators["SciPy"] = SciPy()
    estimators["scikit-learn"] = KernelDensity(bandwidth="scott", rtol=1e-4)
    rows = []
    for name, estimator in estimators.items():
        points = new if isinstance(estimator, DensityEstimator) else new[:few]
        fit = timed(partial(estimator.fit, x))[0]
        score, logs = timed(partial(estimator.score_samples, points))
        sample = timed(partial(estimator.sample, POINTS))[0]
        rows.append(
            f"{n} x {d} | {name} | {fit:.3f} | {1e6 * score / len(points):.2f} | "
            f"{1e6 * sample / POINTS:.2f} | {(truth[:few] - logs[:few]).mean():.3f}"
        )
    return rows


def cpu_seconds(folder: str, *arguments: str) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, quiet = used(), subprocess.DEVNULL
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=quiet, check=True
    )
    return used() - before


def as_commands(n: int, d: int) -> list[str]:
    with TemporaryDirectory() as folder:
        for name, rows, seed in ("data", n, 0), ("new", min(n, POINTS), 1):
            path, header = Path(folder, f"{name}.csv"), ",".join("abcd"[:d])
            np.savetxt(path, draw(rows, d, seed)[0], "%.8g", ",", header=header, comments="")
        ours, theirs = partial(cpu_seconds, folder, "-m", "simstudy"), partial(cpu_seconds, folder)
        seconds = {
            f"`{name}`": [
                ours("fit", "data.csv", "-m", name, "--holdout", "0"),
                ours("predict", "data.model", "new.csv"),
                ours("sample", "data.model", "-n", str(10 * n)),
            ]
            for name in ("lindsey", "KDE")
        }
        steps = ("fit", "predict", "sample")
        seconds["pandas and SciPy"] = [theirs("-c", SCRIPT, step, str(10 * n)) for step in steps]
    return [
        f"{n} x {d} | {name} | " + " | ".join(f"{s:.2f}" for s in row)
        for name, row in seconds.items()
    ]


def main(parts: list[str]) -> None:
    for name in METHODS:  # compiles, or loads the compiled code
        x = draw(200, 2, 2)[0]
        DensityEstimator(name).fit(x).score_samples(x)
    if "python" in parts:
        print_table(
            "Seconds to fit, and microseconds a row to score and sample. Peers use Scott's rule.",
            "rows x columns | estimator | fit | score | sample | KL",
            [row for size in SIZES for row in in_python(*size)],
        )
    if "commands" in parts:
        print_table(
            f"Whole commands, seconds. predict takes up to {POINTS} rows, and sample draws ten "
            "times as many as were fitted.",
            "rows x columns | method | fit | predict | sample",
            [row for size in SIZES for row in as_commands(*size)],
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:] or ["python", "commands"])
