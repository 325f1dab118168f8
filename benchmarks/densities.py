"""Samplers, pdfs and scoring, in CPU time on one core: `python -m benchmarks.densities`."""

import tracemalloc
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import yaml
from scipy.stats import Mixture, Normal, multivariate_t, rv_histogram
from sklearn.metrics import mean_squared_error
from threadpoolctl import threadpool_limits

import simstudy
from benchmarks.timing import print_table, timed
from simstudy.densities.kind import DensityTarget
from simstudy.densities.metrics import INTEGRALS
from simstudy.densities.truths.margins import PATH_STEPS

N = 10**6
FAMILIES = yaml.safe_load((Path(__file__).parents[1] / "configs/families.yaml").read_text())
ENTRIES = [{"name": name} for name in ("NBm", "NBs", "BTm", "BTs", "copula")]
FREE = SimpleNamespace(pdf=lambda x: np.ones(len(x), np.float32))
"""An estimate that costs next to nothing, so that the scorer's own time is what remains."""


def best(work: Callable[[], Any]) -> float:
    return min(timed(work)[0] for _ in range(2))


def streams(purpose: str, block: int) -> np.random.Generator:
    return np.random.default_rng([len(purpose), block])


def speed(name: str, **options: Any) -> str:
    density = simstudy.density(name, dimension=12, **options)
    x = density.sample(N // 4, 0)
    sample, pdf = best(lambda: density.sample(len(x), 0)), best(lambda: density.pdf(x))
    uniform = best(lambda: np.random.default_rng(0).random(x.shape))
    return f"{name} | {4 * sample:.2f} | {4 * pdf:.2f} | {sample / uniform:.0f}"


def peers() -> list[str]:
    rough = simstudy.density("independent", dimension=1, margins="rough")
    edges = np.linspace(0, 1, PATH_STEPS + 1)
    histogram = rv_histogram((rough.pdf(edges[1:, None]), edges))
    x = rough.sample(N, 0)
    truth, values = rough.pdf(x), FREE.pdf(x)
    scorer = DensityTarget(rough, 1).scorer(N, [], streams)
    scorer.facts()
    claw = simstudy.density("marron-wand", dimension=1, number=10)
    spikes = [Normal(mu=k / 2, sigma=0.1) for k in range(-2, 3)]
    their_claw = Mixture([Normal(), *spikes], weights=[0.5] + [0.1] * 5)
    student = simstudy.density("student", dimension=12, df=3)
    their_student = multivariate_t(np.zeros(12), df=3, seed=0)
    line, space = claw.sample(N, 0), student.sample(N, 0)
    jobs = {
        "draw from the claw | SciPy `Mixture`": (
            lambda: claw.sample(N, 0),
            lambda: their_claw.sample(N, rng=np.random.default_rng(0)),
        ),
        "its log density | SciPy `Mixture`": (
            lambda: claw.log_pdf(line),
            lambda: their_claw.logpdf(line[:, 0]),
        ),
        "draw from `student`, d = 12 | SciPy `multivariate_t`": (
            lambda: student.sample(N, 0),
            lambda: their_student.rvs(N),
        ),
        "its log density | SciPy `multivariate_t`": (
            lambda: student.log_pdf(space),
            lambda: their_student.logpdf(space),
        ),
        "draw from `rough` | SciPy `rv_histogram`": (
            lambda: rough.sample(N, 0),
            lambda: histogram.rvs(size=N, random_state=np.random.default_rng(0)),
        ),
        "evaluate `rough` | SciPy `rv_histogram`": (
            lambda: rough.pdf(x),
            lambda: histogram.pdf(x[:, 0]),
        ),
        "score one estimate | scikit-learn `mean_squared_error`": (
            lambda: scorer.score([FREE]),
            lambda: mean_squared_error(truth, values),
        ),
    }
    times = {job: (best(ours), best(theirs)) for job, (ours, theirs) in jobs.items()}
    return [f"{job} | {1e3 * a:.1f} | {1e3 * b:.1f} | {b / a:.1f}" for job, (a, b) in times.items()]


def scaling(test_size: int, metrics: list[str]) -> str:
    target = DensityTarget(simstudy.density("NBs", dimension=12), 12)
    target.draw(1, np.random.default_rng(0))
    scorer = target.scorer(test_size, metrics, streams)
    tracemalloc.start()
    first = timed(lambda: scorer.score([FREE] * 50))[0]
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    later = timed(lambda: scorer.score([FREE] * 50))[0]
    return f"{test_size:,} | {len(metrics)} | {first:.2f} | {later:.2f} | {peak:.0f}"


def main() -> None:
    print_table(
        "Seconds per 10^6 points at d = 12.",
        "density | sample | pdf | sample / uniform draws",
        [speed(**entry) for entry in ENTRIES + FAMILIES["densities"]],
    )
    print_table("Milliseconds per 10^6 points.", "job | peer | simstudy | peer | ratio", peers())
    print_table(
        "Scoring 50 estimates against NBs at d = 12, without the estimates' own time.",
        "test points | metrics | first call, s | later calls, s | peak MiB",
        [scaling(N, []), scaling(N, list(INTEGRALS)), scaling(10 * N, [])],
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
