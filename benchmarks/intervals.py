"""How often the report's 95% intervals hold the truth: python -m benchmarks.intervals [SEEDS]

The first table has invented errors, whose risks are known. The second has a tiny real study of
each kind, run with each of SEEDS seeds; its long-run values are the means over all of them.
"""

import sys
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.timing import print_table
from simstudy.config.resolve import load_study
from simstudy.contracts import Array
from simstudy.execute.cache import WorkerCache
from simstudy.execute.outbox import Outbox
from simstudy.execute.tasks.fits import FitTask
from simstudy.plan.model import NO_MEMBER
from simstudy.plan.planner import make_plan
from simstudy.results import inference
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import part_column
from simstudy.storage.store import Store

REPLICATES = 10, 50
INVENTED = 10_000
HEADER = "Replicates | Risk | Difference | Ratio | Slope | Geometric mean"


class Exponential:
    def __init__(self) -> None:
        self.estimands = {"mean": 1.0}

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return rng.exponential(1.0, n)


def mean(data: Array, rng: np.random.Generator) -> dict[str, float]:
    return {"estimate": data.mean()}


def median(data: Array, rng: np.random.Generator) -> dict[str, float]:
    return {"estimate": np.sort(data)[len(data) // 2] / np.log(2)}


SIZES = [20, 60]
STUDIES: dict[str, dict[str, Any]] = {
    "density": {
        "densities": "BTs",
        "dimensions": 2,
        "methods": {"name": "KDE", "vary": {"bandwidth": [0.25, 0.5]}},
        "test_size": 100,
    },
    "regression": {
        "regressions": "friedman1",
        "dimensions": 5,
        "methods": ["linear", {"name": "knn", "k": 3}],
        "test_size": 100,
    },
    "functional": {
        "functionals": "sine",
        "dimensions": 4,
        "methods": ["linear", {"name": "knn", "k": 3}],
        "test_size": 100,
    },
    "scenario": {"scenarios": Exponential, "methods": [mean, median]},
}


def intervals(losses: Array, risks: Array, sizes: Array) -> Iterator[tuple[Any, Array]]:
    """Each kind with its truth, from losses by method, study, size and replicate."""
    n = np.array(losses.shape[-1])
    summary = losses.mean(-1), losses.std(-1, ddof=1) / np.sqrt(n), n, losses.min(-1)
    paired, (a, b) = inference.Paired.of(*losses), risks
    yield inference.mean_interval(*summary), risks[:, None]
    yield paired.difference(), a - b
    yield paired.ratio(), a / b
    yield (
        inference.slope(sizes, *summary),
        np.polyfit(np.log(sizes), np.log(risks.T), 1)[0, :, None],
    )
    yield inference.geometric_mean_ratio(paired), np.exp(np.log(a / b).mean())


def coverage(*study: Array) -> str:
    shares = (np.mean((x.low <= truth) & (truth <= x.high)) for x, truth in intervals(*study))
    return " | ".join(f"{100 * share:.1f}" for share in shares)


def widening(*study: Array) -> float:
    """The most, over the kinds of interval, by which the median one exceeds the t interval."""
    ours = [np.median(x.high - x.low) for x, _ in intervals(*study)]
    with patch.object(inference, "stretch", lambda mean, *_: np.zeros_like(mean)):
        return max(np.divide(ours, [np.median(x.high - x.low) for x, _ in intervals(*study)])) - 1


def invented(n: int, sizes: int) -> Iterator[tuple[str, Array]]:
    """Errors of mean 1 of two methods, by method, study, size and replicate."""
    rng, shape = np.random.default_rng(n), (2, INVENTED, sizes, n)

    def lognormal(shared: float, *own: float) -> Array:
        sigmas = np.array([shared, *own])[:, None, None, None]
        factors = rng.lognormal(-(sigmas**2) / 2, sigmas, (3, *shape[1:]))
        return factors[0] * factors[1:]

    z = rng.standard_normal(shape)
    yield "normal, standard deviation 0.25", np.abs(1 + 0.25 * z)
    yield "lognormal, sigma 0.3", lognormal(0.2, 0.224, 0.224)
    yield "lognormal, sigma 1, against 0.3", lognormal(0.2, 0.98, 0.224)
    yield "lognormal, sigma 1, independent", lognormal(0, 1, 1)
    yield "lognormal, sigma 1, nearly all shared", lognormal(0.995, 0.1, 0.1)
    yield "gamma, shape 2", rng.gamma(2, 0.5, shape)
    yield "squares of correlated normals", np.stack([z[0], 0.8 * z[0] + 0.6 * z[1]]) ** 2


def run(config: dict[str, Any], seed: int) -> Array:
    """One study's losses by method, size and replicate, from the runner's own tasks."""
    count = max(REPLICATES)
    plan = make_plan(
        load_study(config | {"sample_sizes": SIZES, "replicates": count, "seed": seed})
    )
    units, cache = np.column_stack([np.arange(count), np.full(count, NO_MEMBER)]), WorkerCache()
    column = part_column(next(iter(plan.problems[0].parts), None), "test_error")
    cells = sorted(plan.cells, key=lambda cell: (cell.method, cell.sample_size))
    index, sent = ResultIndex(plan, Store()), []
    for cell in cells:
        task = FitTask.of(index, cell, units)
        task.run(cache, outbox := Outbox(task, sent.append, cold=False))
        outbox.flush()
    index.store.remember(record for output in sent for record in output.records)
    losses = [index.read(cell, 0, count, [column]).numbers(column) for cell in cells]
    return np.reshape(losses, (2, len(SIZES), count))


def main(seeds: int = 200) -> None:
    sizes = np.array([200, 1000, 5000, 25000])
    risks = np.outer([1, 0.7], sizes**-0.5 + 0.01)
    rows = []
    for n in REPLICATES:
        for name, errors in invented(n, len(sizes)):
            study = errors * risks[:, None, :, None], risks, sizes
            rows.append(f"{name} | {n} | {coverage(*study)} | {widening(*study):.0%}")
    rows = [row for pair in zip(rows, rows[len(rows) // 2 :], strict=False) for row in pair]
    print_table(f"Percent of {INVENTED:,} studies", f"Errors | {HEADER} | Wider than t", rows)

    rows = []
    for kind, config in STUDIES.items():
        losses = np.stack([run(config, seed) for seed in range(seeds)], axis=1)
        assert np.isfinite(losses).all()
        # The first replicates of a study are the whole of one that has fewer.
        study = losses.mean(axis=(1, 3)), np.array(SIZES)
        rows += [f"{kind} | {n} | {coverage(losses[..., :n], *study)}" for n in REPLICATES]
    print_table(f"Percent of {seeds} seeds", f"Kind | {HEADER}", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
