"""How often `heavy_tail` is true, over study seeds, for sound risks and for unsound ones.

Each case fits one estimate to 200 points, and scores it on new test points in every replicate.
"""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import special

import simstudy
from benchmarks.timing import print_table
from simstudy import chaos
from simstudy.densities.kind import DensityTarget
from simstudy.regressions import methods, truths
from simstudy.regressions.kind import RegressionTarget
from simstudy.scoring import is_heavy

SEEDS = 20
DESIGNS = [(10_000, 1), (2000, 10), (200, 50)]
"""Test points and replicates."""
RHO = 0.7


def copula_pdf(x):
    a, b = special.ndtri(x.clip(1e-300, 1 - 1e-16)).T
    exponent = (2 * RHO * a * b - RHO**2 * (a * a + b * b)) / (2 - 2 * RHO**2)
    return np.exp(exponent) / np.sqrt(1 - RHO**2)


def copula_sample(n, rng):
    return special.ndtr(rng.multivariate_normal([0, 0], [[1, RHO], [RHO, 1]], n))


def cases():
    """Each has a target, a method, and metrics by whether their risks are unsound."""
    beta = SimpleNamespace(
        pdf=lambda x: x[:, 0] ** -0.5 / 2, sample=lambda n, rng: rng.random((n, 1)) ** 2
    )
    copula = SimpleNamespace(pdf=copula_pdf, sample=copula_sample)
    kde = simstudy.estimator("KDE")
    yield "Beta(1/2, 1)", DensityTarget(beta, 1), kde, {"mse": True, "ise": True, "l1": False}
    yield "Gaussian copula, 0.7", DensityTarget(copula, 2), kde, {"mse": True, "l1": False}
    yield "`copula`, d = 12", DensityTarget(simstudy.density("copula", 12), 12), kde, {"mse": False}
    exp = chaos.FunctionalTarget(chaos.Exp())
    yield "`exp`", exp, chaos.Linear(), {"l8": True, "l16": True, "mse": False}
    bumps = RegressionTarget(truths.Bumps(dimension=1), 1)
    yield "`bumps`", bumps, methods.NadarayaWatson(), {"mse": False}


def flags(target, estimate, metrics, test_size, replicates, seed):
    rng = np.random.default_rng([seed, test_size])
    rows = [
        target.scorer(test_size, metrics, lambda *_: rng).score([estimate])[0]
        for _ in range(replicates)
    ]
    for metric in metrics:
        column = "test_error" if metric == "mse" else metric
        ends = "", "_se", "_tail"
        yield is_heavy(*(np.array([row.get(column + end, np.nan) for row in rows]) for end in ends))


def main():
    rows = []
    for name, target, method, unsound in cases():
        rng = np.random.default_rng(0)
        estimate = method.fit(*target.draw(200, rng), rng)
        found = [
            [[*flags(target, estimate, [*unsound], *design, seed)] for seed in range(SEEDS)]
            for design in DESIGNS
        ]
        for metric, shares in zip(unsound, np.mean(found, axis=1).T, strict=True):
            cells = " | ".join(f"{share:.0%}" for share in shares)
            rows.append(f"{name} | `{metric}` | {'no' if unsound[metric] else 'yes'} | {cells}")
    designs = " | ".join(f"{replicates} x {size:,}" for size, replicates in DESIGNS)
    title = f"Share of {SEEDS} seeds with heavy_tail, by replicates x test points"
    print_table(title, f"truth | loss | sound | {designs}", rows)

    paper = pd.read_csv(Path(__file__).parents[1] / "results/paper/errors.csv")
    worst = (paper.test_error_se / paper.test_error).max()
    print(f"The greatest test_error_se / test_error in results/paper is {worst:.2%}.")


if __name__ == "__main__":
    main()
