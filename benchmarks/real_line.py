"""`lindsey` on R^d beside a flow and a mixture: `python -m benchmarks.real_line [design]`.

It needs the extra `bench`. The flows take minutes, so the peers' divergences are kept in the file
that the variable PEERS names, if it is set.
"""

import copy
import json
import os
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.random import Generator, default_rng
from scipy.stats import gmean, iqr
from threadpoolctl import threadpool_limits

import simstudy
from benchmarks.real_line_truths import DESIGN, HELD_OUT
from benchmarks.timing import print_table
from simstudy.contracts import Array
from simstudy.densities.methods.gaussian_mixture import Covariance, best_mixture

LogDensity = Callable[[Array], Array]
SAMPLES = {500: 3, 4000: 1}
"""The number of samples of each size."""
TEST_SIZE = 20_000
FLOOR = 0.005
BATCH, PATIENCE, MOST_EPOCHS = 128, 10, 500


def flow(x: Array, rng: Generator) -> LogDensity:
    """zuko's neural spline flow, at its best epoch on a fifth of the sample.

    It starts as the identity, which does far better on small samples than zuko's random start.
    When progress stops, training goes on from the best epoch with a fifth of the step size.
    """
    import torch
    import zuko

    torch.set_num_threads(1)
    torch.manual_seed(int(rng.integers(2**32)))
    model = zuko.flows.NSF(x.shape[1], transforms=3, hidden_features=(64, 64))
    for layer in model.transform.transforms:
        for weights in layer.phi if x.shape[1] == 1 else layer.hyper[-1].parameters():
            torch.nn.init.zeros_(weights)
    data = torch.tensor(x, dtype=torch.float32)
    validation, training = data[: len(x) // 5], data[len(x) // 5 :]
    best, kept = -np.inf, model.state_dict()
    first = 3e-2 if x.shape[1] == 1 else 3e-3  # one column's splines have no network before them
    for rate in (first, first / 5):
        optimiser, waited = torch.optim.Adam(model.parameters(), rate, fused=True), 0
        for _ in range(MOST_EPOCHS):
            for batch in training[torch.randperm(len(training))].split(max(BATCH, len(x) // 10)):
                optimiser.zero_grad()
                (-model().log_prob(batch).mean()).backward()
                optimiser.step()
            with torch.no_grad():
                score = float(model().log_prob(validation).mean())
            waited += 1
            if score > best + 1e-4:
                best, kept, waited = score, copy.deepcopy(model.state_dict()), 0
            if waited == PATIENCE:
                break
        model.load_state_dict(kept)
    model.requires_grad_(False)
    return lambda points: model().log_prob(torch.tensor(points, dtype=torch.float32)).numpy()


def mixture(x: Array, rng: Generator) -> LogDensity:
    return best_mixture(x, 40, get_args(Covariance), int(rng.integers(2**32))).score_samples


def on_asinh_scale(fit: Callable[..., LogDensity], x: Array, rng: Generator) -> LogDensity:
    """Fit to asinh((x - median) / interquartile range), standardised."""
    centre, scale = np.median(x, axis=0), iqr(x, axis=0)
    z = np.arcsinh((x - centre) / scale)
    mean, sd = z.mean(axis=0), z.std(axis=0)
    fitted = fit((z - mean) / sd, rng)

    def log_pdf(points: Array) -> Array:
        slopes = 1 / (np.hypot(points - centre, scale) * sd)
        return fitted((np.arcsinh((points - centre) / scale) - mean) / sd) + np.log(slopes).sum(1)

    return log_pdf


def lindsey(x: Array, rng: Generator) -> LogDensity:
    """Like its peers, it is told of no bound, even where the truth has one."""
    return simstudy.estimator("lindsey").with_support((-np.inf, np.inf)).fit(x, rng).log_pdf


METHODS: dict[str, Callable[[Array, Generator], LogDensity]] = {
    "lindsey": lindsey,
    "flow": lambda x, rng: on_asinh_scale(flow, x, rng),
    "mixture": lambda x, rng: on_asinh_scale(mixture, x, rng),
}


def divergence(name: str, truth: Any, n: int, method: str) -> float:
    """KL of a method's estimates from the truth, as a mean over samples; infinite at any zero."""
    seed = zlib.crc32(name.encode())
    points = truth.sample(TEST_SIZE, default_rng(seed))
    logs = []
    for replicate in range(SAMPLES[n]):
        rng = default_rng([seed, n, replicate])
        logs.append(METHODS[method](truth.sample(n, rng), rng)(points))
    return float(np.mean(truth.log_pdf(points) - logs))


def peers(name: str, truth: Any, n: int) -> list[float]:
    file = Path(os.environ["PEERS"]) if "PEERS" in os.environ else None
    kept = json.loads(file.read_text()) if file and file.exists() else {}
    key = f"{name}, {n}"
    if key not in kept:
        kept[key] = [divergence(name, truth, n, method) for method in ("flow", "mixture")]
        if file:
            file.write_text(json.dumps(kept))
    return kept[key]


def compare(truths: dict[str, Any]) -> None:
    rows, ratios = [], []
    for name, truth in truths.items():
        cells = [name, str(truth.dimension)]
        for n in SAMPLES:
            own, others = divergence(name, truth, n, "lindsey"), peers(name, truth, n)
            ratios.append(max(min(others), FLOOR) / max(own, FLOOR))
            cells += [*(f"{kl:.3f}" for kl in (own, *others)), f"**{ratios[-1]:.2f}**"]
        rows.append(" | ".join(cells))
    columns = [f"n = {n}: {' | '.join(METHODS)} | ratio" for n in SAMPLES]
    print_table("KL divergence", " | ".join(["truth", "d", *columns]), rows)
    print(f"Better peer over lindsey: geometric mean {gmean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        compare(DESIGN if sys.argv[1:] == ["design"] else HELD_OUT)
