"""`lindsey` beside its baselines: `python -m benchmarks.lindsey [speed] [unseen] [real]`.

No density or data set here had a part in designing or tuning `lindsey`, but for the paper's in
`speed`. Keep it so: try changes on other ones.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import datasets
from statsmodels import datasets as statsmodels_data
from threadpoolctl import threadpool_limits

import simstudy
from benchmarks.timing import print_table, timed
from simstudy.owndata.fitting import Problem
from simstudy.owndata.methods import Choice
from simstudy.owndata.table import Table

METHODS: dict[str, dict[str, Any]] = {
    "lindsey": {"name": "lindsey"},
    "vine": {"name": "vine"},
    "vine, BIC": {"name": "vine", "criterion": "bic"},
    "gaussian-mixture": {"name": "gaussian-mixture"},
    "boundary-kde": {"name": "boundary-kde"},
}
SPLITS = 5


def blob(means: list[float], sd: float) -> dict[str, Any]:
    margins = [{"name": "normal", "mean": mean, "sd": sd} for mean in means]
    return {"name": "independent", "margins": margins}


OTHER_PATHS: dict[str, dict[str, Any]] = {
    f"{name}, path seed {seed}": {"name": name, "path_seed": seed}
    for seed, name in enumerate(["NBm", "NBs", "BTm", "BTs"], start=1)
}
NOT_TREES: dict[str, dict[str, Any]] = {
    "three-way cliques": {
        "name": "cliques",
        "potentials": {
            "name": "interaction",
            "coordinates": [0, 1, 2],
            "theta": 0.9,
            "power": 2,
            "step": 2,
        },
    },
    "ridges with cycles": {
        "name": "cliques",
        "potentials": [
            {"name": "ridge", "coordinates": [0, 1], "degree": 1, "step": 1},
            {"name": "ridge", "coordinates": [0, 2], "degree": 1, "step": 1},
        ],
    },
    "three-way FGM": {
        "name": "fgm",
        "margins": {"name": "normal", "mean": 0.4, "sd": 0.3},
        "terms": {"coordinates": [0, 1, 2], "theta": 0.25, "step": 3},
    },
    "D-vine of three trees": {"name": "d-vine", "margins": "cusp", "trees": [0.9, -0.8, 0.7]},
    "second-order Markov chain": {
        "name": "markov-chain",
        "order": 2,
        "summary": "max",
        "conditionals": {"name": "shifting", "h": {"name": "normal", "sd": 0.3}, "shift": 0.3},
    },
    "mixture of three blobs": {
        "name": "mixture",
        "components": [blob([0.25], 0.25), blob([0.75, 0.3], 0.25), blob([0.4, 0.8, 0.7], 0.25)],
    },
    "mixture of two trees": {
        "name": "mixture",
        "components": [{"name": "NBs", "path_seed": 5}, "copula"],
    },
}


def speed() -> None:
    names, rows = ["lindsey", "vine", "gaussian-mixture"], []
    for name in names:  # loads libraries and compiled code
        rng = np.random.default_rng(0)
        x = simstudy.density("NBs", dimension=4).sample(500, rng)
        simstudy.estimator(name).fit(x, rng).pdf(x)
    entries = NOT_TREES | {name: {"name": name} for name in ("NBm", "NBs", "copula")}
    for label, d, n in [
        ("NBs", 4, 200),
        ("NBs", 12, 1000),
        ("NBm", 12, 25000),
        ("NBs", 12, 25000),
        ("copula", 12, 25000),
        ("mixture of three blobs", 12, 25000),
        ("D-vine of three trees", 50, 5000),
    ]:
        options, rng = dict(entries[label]), np.random.default_rng(1)
        density = simstudy.density(options.pop("name"), dimension=d, **options)
        x, points = density.sample(n, rng), density.sample(10**5, rng)
        cells = []
        for name in names:
            fitting, estimate = timed(partial(simstudy.estimator(name).fit, x, rng))
            scoring = 10 * timed(partial(estimate.pdf, points))[0]
            cells.append((fitting, scoring))
        seconds = " | ".join(f"{fitting:.2f} + {scoring:.1f}" for fitting, scoring in cells)
        rows.append(f"{label} | {d} | {n} | {seconds} | {cells[0][0] / cells[1][0]:.1f}")
    header = f"density | d | n | {' | '.join(names)} | fit, lindsey / vine"
    print_table("CPU seconds to fit + to evaluate 10^6 points", header, rows)


def unseen() -> None:
    errors = simstudy.run(
        {
            "densities": [{"label": k, **v} for k, v in (OTHER_PATHS | NOT_TREES).items()],
            "dimensions": [4, 12],
            "sample_sizes": [200, 1000, 5000],
            "methods": [{"label": label, **entry} for label, entry in METHODS.items()],
            "test_size": 20_000,
        },
        jobs=1,
        quiet=True,
    )
    if (errors.status != "ok").any():
        raise SystemExit(errors[errors.status != "ok"].to_string())
    settings = ["target", "dimension", "sample_size"]
    risks = errors.pivot(index=settings, columns="method", values="test_error")
    ratios = risks[list(METHODS)[1:]].div(risks["lindsey"], axis=0)
    groups = {label: ratios.loc[[label]] for label in NOT_TREES}
    groups["**all that are not trees**"] = not_trees = ratios.loc[list(NOT_TREES)]
    groups |= {f"those at n = {n}": part for n, part in not_trees.groupby("sample_size")}
    groups["**the paper's networks on other paths**"] = ratios.loc[list(OTHER_PATHS)]
    rows = [
        f"{label} | "
        + " | ".join(f"{gmean(r):.2f} ({(r > 1).sum()}/{len(r)})" for _, r in part.items())
        for label, part in groups.items()
    ]
    title = "Test error over lindsey's: geometric mean (settings that lindsey wins)"
    print_table(title, " | ".join(["density", *ratios.columns]), rows)


def real_data() -> dict[str, pd.DataFrame]:
    def shipped(name: str) -> pd.DataFrame:
        return getattr(statsmodels_data, name).load_pandas().data

    return {
        "iris": datasets.load_iris(as_frame=True).data,
        "wine": datasets.load_wine(as_frame=True).data,
        "diabetes": datasets.load_diabetes(as_frame=True, scaled=False).data,
        "breast cancer": datasets.load_breast_cancer(as_frame=True).data,
        "engel": shipped("engel"),
        "elnino": shipped("elnino").drop(columns="YEAR"),
        "star98": shipped("star98").iloc[:, :13],  # the rest are products of these
        "modechoice": shipped("modechoice")[["ttme", "invc", "invt", "gc", "hinc"]],
        "fair": shipped("fair").drop(columns="affairs"),  # mostly exactly 0, so it has no density
    }


def real() -> None:
    rows = []
    for label, frame in real_data().items():
        table = Table(list(frame.columns), frame.to_numpy(float), np.arange(len(frame)), [])
        problems = [Problem(table, {}, seed) for seed in range(SPLITS)]
        choices = [
            Choice.named(entry["name"], {k: v for k, v in entry.items() if k != "name"})
            for entry in METHODS.values()
        ]
        logs = np.array(
            [np.concatenate([p.held_out(c, 0.2).logs for p in problems]) for c in choices]
        )
        finite = np.isfinite(logs)
        means = logs[:, finite.all(axis=0)].mean(axis=1)
        cells = [
            (f"**{mean:.2f}**" if mean == means.max() else f"{mean:.2f}")
            + (f" ({zeros})" if zeros else "")
            for mean, zeros in zip(means, (~finite).sum(axis=1), strict=True)
        ]
        rows.append(f"{label} | {len(frame)} | {frame.shape[1]} | {' | '.join(cells)}")
    title = "Held-out log-likelihood per row (rows of density 0, which no method's mean includes)"
    print_table(title, " | ".join(["data", "rows", "d", *METHODS]), rows)


if __name__ == "__main__":
    parts = {"speed": speed, "unseen": unseen, "real": real}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
