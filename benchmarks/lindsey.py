"""`lindsey` beside its baselines: `python -m benchmarks.lindsey [paper] [speed] [unseen] [real]`.

No density or data set in `unseen` or `real` had a part in designing or tuning `lindsey`. Keep it
so: try changes on other ones.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import datasets
from sklearn.model_selection import train_test_split
from statsmodels import datasets as statsmodels_data
from threadpoolctl import threadpool_limits

import simstudy
from benchmarks.real_line_truths import DESIGN
from benchmarks.timing import print_table, timed

RESULTS = Path(__file__).parents[1] / "results"
SETTING = ["target", "dimension", "sample_size"]


def blob(means: list[float], sd: float) -> dict[str, Any]:
    margins = [{"name": "normal", "mean": mean, "sd": sd} for mean in means]
    return {"name": "independent", "margins": margins}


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


def paper() -> None:
    """Join the kept tables of the shoot-out and of the paper's study, which share their samples."""
    own, networks = (pd.read_csv(RESULTS / name / "summary.csv") for name in ("shootout", "paper"))
    both = pd.concat([own, networks[networks.method != "KDE"]])
    risks = both.pivot(index=SETTING, columns="method", values="risk")
    risks["KDE or FD"] = risks[["KDE", "FD"]].min(axis=1)
    others = ["vine", "boundary-kde", "KDE or FD", "FD", "KDE", "SD", "gaussian-mixture"]
    ratios = risks[others].div(risks["lindsey"], axis=0)
    mean = partial(gmean, nan_policy="omit")
    lines = {f"{d} | {n}": gmean(part) for (d, n), part in ratios.groupby(SETTING[1:])}
    lines |= {"**all** |": mean(ratios), "least |": ratios.min()}
    rows = [
        " | ".join([label, *("" if np.isnan(ratio) else f"{ratio:.3g}" for ratio in line)])
        for label, line in lines.items()
    ]
    print_table("Test error over lindsey's: geometric mean", " | ".join(["d", "n", *others]), rows)
    print(f"lindsey is best in {(ratios.min(axis=1) > 1).sum()} of {len(ratios)} settings\n")


def speed() -> None:
    cube = [("NBs", 4), ("BTm", 4), ("copula", 12), ("NBs", 12)]
    cases = [(name, simstudy.density(name, dimension=d)) for name, d in cube]
    cases += [(f"{name}, on R^d", DESIGN[name]) for name in ("lognormal chain", "four normals")]
    methods, rows = [simstudy.estimator(name) for name in ("lindsey", "vine")], []
    for label, truth in cases:
        rng = np.random.default_rng(1)
        points, cells = truth.sample(10**5, rng), []
        for method in methods:  # loads libraries and compiled code
            method.fit(points[:100], rng).pdf(points[:100])
        for n in (200, 1000, 25000):
            x = truth.sample(n, rng)
            own, vine = (timed(partial(_use, method, x, points))[0] for method in methods)
            cells.append(f"{own:.2f} / {vine:.2f} = **{own / vine:.2f}**")
        rows.append(" | ".join([label, str(points.shape[1]), *cells]))
    title = "CPU seconds to fit and to evaluate 10^5 points: lindsey / vine"
    print_table(title, "density | d | n = 200 | n = 1000 | n = 25000", rows)


def _use(method: Any, x: Any, points: Any) -> None:
    method.fit(x, 0).pdf(points)


def unseen() -> None:
    errors = simstudy.run(
        {
            "densities": [{"label": k, **v} for k, v in NOT_TREES.items()],
            "dimensions": [4, 12],
            "sample_sizes": [200, 1000, 5000],
            "methods": ["lindsey", "vine"],
            "test_size": 20_000,
        },
        jobs=1,
        quiet=True,
    )
    if (errors.status != "ok").any():
        raise SystemExit(errors[errors.status != "ok"].to_string())
    risks = errors.pivot(index=SETTING, columns="method", values="test_error")
    ratios = (risks["vine"] / risks["lindsey"]).unstack("sample_size")
    groups = {label: ratios.loc[label] for label in NOT_TREES} | {"**all**": ratios}
    rows = [
        " | ".join([label, *(f"{gmean(part[n]):.2f}" for n in part)])
        + f" | {(part > 1).sum().sum()} of {part.size}"
        for label, part in groups.items()
    ]
    header = " | ".join(["density", *(f"n = {n}" for n in ratios), "lindsey wins"])
    print_table("Test error of vine over lindsey's: geometric mean over d", header, rows)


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
    names, rows = ["lindsey", "vine", "gaussian-mixture"], []
    for label, frame in real_data().items():
        train, test = train_test_split(frame, test_size=0.25, random_state=0)
        fits = [simstudy.DensityEstimator(name, random_state=0).fit(train) for name in names]
        means = [fit.score_samples(test).mean() for fit in fits]
        cells = [f"**{mean:.2f}**" if mean == max(means) else f"{mean:.2f}" for mean in means]
        rows.append(f"{label} | {len(frame)} | {frame.shape[1]} | {' | '.join(cells)}")
    print_table("Held-out log-likelihood per row", " | ".join(["data", "rows", "d", *names]), rows)


if __name__ == "__main__":
    parts = {"paper": paper, "speed": speed, "unseen": unseen, "real": real}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            parts[part]()
