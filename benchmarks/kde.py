"""KDE and calibration beside scikit-learn, in CPU time on one core: `python -m benchmarks.kde`."""

import tracemalloc
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

import simstudy
from benchmarks.timing import print_table, timed
from simstudy.densities.methods.calibration import FOLDS, CrossValidation, bandwidth_grid

SETTINGS = [(name, d) for d in (4, 12) for name in ("NBs", "BTm", "copula")]
POINTS = 2**16
"""As many as a study evaluates in one call."""
GRID_STRIDE = 15


def fitted(name: str, d: int, n: int) -> tuple[Any, np.ndarray]:
    density, rng = simstudy.density(name, dimension=d), np.random.default_rng(0)
    return simstudy.estimator("KDE").fit(density.sample(n, rng), rng), density.sample(POINTS, rng)


def fastest_peer(estimate: Any, trial: np.ndarray) -> KernelDensity:
    """The exact KernelDensity, of sixteen ways to set up its tree, that is quickest on a trial."""
    peers = [
        KernelDensity(
            kernel="epanechnikov",
            bandwidth=estimate.bandwidth,
            algorithm=tree,
            leaf_size=leaf,
            breadth_first=breadth,
        ).fit(estimate.data)
        for tree in ("kd_tree", "ball_tree")
        for leaf in (10, 40, 160, 640)
        for breadth in (True, False)
    ]
    return min(peers, key=lambda peer: timed(partial(peer.score_samples, trial))[0])


def evaluation(name: str, d: int) -> str:
    estimate, x = fitted(name, d, 25_000)
    ours, values = timed(lambda: estimate.pdf(x))
    subset = x[: 10_000 if d == 4 else 1000]
    peer = fastest_peer(estimate, subset[: len(subset) // 20])
    theirs, logs = timed(lambda: peer.score_samples(subset))
    gap = abs(np.exp(logs) - values[: len(subset)]).max()
    ours, theirs = 1e6 * ours / len(x), 1e6 * theirs / len(subset)
    return f"{name} | {d} | {ours:.2f} | {theirs:.1f} | {theirs / ours:.0f} | {gap:.0e}"


def calibration(name: str, d: int) -> str:
    x = simstudy.density(name, dimension=d).sample(200, np.random.default_rng(0))
    ours = timed(lambda: CrossValidation()([(x,)] * 20))[0] / 20
    grid = {"bandwidth": bandwidth_grid(d)[GRID_STRIDE // 2 :: GRID_STRIDE]}
    search = GridSearchCV(KernelDensity(kernel="epanechnikov"), grid, cv=FOLDS, refit=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the scores of -inf at small bandwidths
        theirs = timed(lambda: search.fit(x))[0] * GRID_STRIDE
    return f"{name} | {d} | {ours:.4f} | {theirs:.1f} | {theirs / ours:.0f}"


def scaling(d: int) -> str:
    seconds, peaks = [], []
    for n in (25_000, 250_000):
        estimate, x = fitted("BTm", d, n)
        tracemalloc.start()
        seconds.append(timed(partial(estimate.pdf, x if d == 4 else x[:16_384]))[0])
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    return f"{d} | {seconds[1] / seconds[0]:.1f} | {peaks[0]:.0f} | {peaks[1]:.0f}"


def main() -> None:
    estimate, x = fitted("copula", 4, 200)
    estimate.pdf(x)  # compiles, or loads the compiled code
    print_table(
        "KDE at n = 25000, microseconds per point. scikit-learn has the fastest of 16 exact "
        "settings, and is timed on a subset of the points.",
        "density | d | simstudy | scikit-learn | ratio | largest difference",
        [evaluation(*setting) for setting in SETTINGS],
    )
    print_table(
        "Calibration on one sample of 200, seconds. GridSearchCV is timed on every "
        f"{GRID_STRIDE}th bandwidth, and its time multiplied by {GRID_STRIDE}.",
        "density | d | simstudy | GridSearchCV | ratio",
        [calibration(*setting) for setting in SETTINGS],
    )
    print_table(
        "KDE on BTm with ten times the sample, at the same points.",
        "d | time at n = 250000 / at 25000 | peak MiB at 25000 | peak MiB at 250000",
        [scaling(d) for d in (4, 12)],
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
