"""Output folders with invented errors, so that the report is tested without running a study."""

import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml

from simstudy.plan.model import FORMAT
from simstudy.report import write

SETTING = ["target", "dimension", "sample_size"]


def invent_errors(
    methods=None,
    targets=("NBm",),
    dimensions=(4,),
    sizes=(200, 1000),
    replicates=1,
    networks=None,
    averaged=(),
    noise=0.15,
    seed=0,
):
    """Errors near level * (n / 200)^exponent; `methods` maps labels to (level, exponent)."""
    methods = methods or {"KDE": (1.0, -0.25), "SD": (1.3, -0.2), "FD": (0.7, -0.3)}
    networks = networks or {}
    rng = np.random.default_rng(seed)
    rows = []
    for target, d, n, replicate in itertools.product(targets, dimensions, sizes, range(replicates)):
        shared = rng.lognormal(0, noise)
        for method, (level, exponent) in methods.items():
            error = level * (n / 200) ** exponent * shared * rng.lognormal(0, noise / 2)
            row = dict(zip(SETTING, (target, d, n), strict=True))
            row |= {"replicate": replicate, "method": method, "status": "ok", "selected": False}
            members = []
            for network in range(networks.get(method, 0)):
                collapsed = rng.random() < 0.15
                test = 2.3 if collapsed else error * rng.lognormal(0.1, 0.12)
                members.append(
                    row
                    | {"network": network, "test_error": test, "collapsed": collapsed}
                    | {"train_error": 0.3 * test + 0.03 * rng.random()}
                    | {"nonzero_weights": n * 3 // 4, "weight_budget": 2 * n**0.5 * np.log(n)}
                )
            if members and method not in averaged:
                min(members, key=lambda member: member["train_error"])["selected"] = True
            else:
                members.append(row | {"network": None, "test_error": error, "selected": True})
            rows += members
    return pd.DataFrame(rows).astype({"network": "Int64"}).assign(message="")


def spoil(errors, where, status="failed", message="ValueError: no estimate"):
    """The errors with some fits failed or missing."""
    errors = errors.copy()
    errors.loc[where, ["status", "selected", "test_error"]] = [status, False, np.nan]
    errors.loc[where, "message"] = message if status == "failed" else ""
    return errors


METRICS = {
    "mse": ("mean squared error", "lower"),
    "l1": ("L1 distance", "lower"),
    "kl": ("Kullback-Leibler divergence", "lower"),
    "mass": ("mass", None),
    "accuracy": ("accuracy", "higher"),
}


def describe(errors, metrics, kind, part, config):
    """study.json. A label such as `KDE(order=2)` stands for a sweep."""

    def entry(label):
        sweep = re.fullmatch(r"(\w+)\((\w+)=(.*)\)", label)
        stem, swept = (sweep[1], {sweep[2]: yaml.safe_load(sweep[3])}) if sweep else (label, {})
        dimensions = errors["dimension"].unique().tolist()
        keys = {"name": stem, "options": swept, "dimensions": dimensions}
        return {"label": label, **keys, "stem": stem, "swept": swept}

    entries = {f"{key}s": [*map(entry, errors[key].unique())] for key in ("target", "method")}
    return {
        "format": FORMAT,
        "config": {"seed": 0, "kind": kind, "metrics": list(metrics), **entries}
        | {"report": {"metric": None, "reference": None}, **config},
        "kind": {"name": kind, "dimension_name": "dimension", "dimension_symbol": "d", "part": part}
        | {
            "metrics": [
                dict(zip(("name", "label", "better"), (name, *METRICS[name]), strict=True))
                for name in ("mse", *metrics)
            ]
        },
        "versions": {"numpy": "2.0"},
        "hardware": {"cores": 2},
    }


def save_study(
    folder,
    errors,
    metrics=(),
    kind="density",
    constant=0.8,
    facts=True,
    part=None,
    heavy=None,
    config=(),
    **study,
):
    """`heavy` is a query for the rows of summary.csv that have a heavy tail."""
    folder.mkdir(parents=True, exist_ok=True)
    errors.to_csv(folder / "errors.csv", index=False)
    summaries = []
    for metric in ("mse", *metrics):
        values = errors["test_error" if metric == "mse" else metric].where(errors["selected"])
        groups = errors.assign(value=values).groupby([*SETTING, "method", *[part] * bool(part)])
        summary = groups["value"].agg(risk="mean", risk_se="sem", replicates_ok="count")
        summaries.append(summary.assign(metric=metric, replicates=groups["replicate"].nunique()))
    summary = pd.concat(summaries).reset_index()
    summary["heavy_tail"] = summary.eval(heavy) if heavy else False
    summary.to_csv(folder / "summary.csv", index=False)
    study = describe(errors, metrics, kind, part, dict(config)) | study
    (folder / "study.json").write_text(json.dumps(study))
    if not facts:
        return folder

    done = errors[errors["status"] == "ok"]
    timings = done[[*SETTING, "replicate", "method", "network"]]
    timings.assign(fit_seconds=done["sample_size"] / 1000).to_csv(
        folder / "timings.csv", index=False
    )
    problems = errors[SETTING[:2]].drop_duplicates()
    x = np.linspace(0, 1, 101)
    for name, table in {
        "baselines": {"baseline": ["zero", "constant"], "error": [2.3, constant]},
        "rates": {"label": ["structure (formula 3.4)", "kernel step"], "exponent": [-0.5, -0.25]},
    }.items():
        problems.merge(pd.DataFrame(table), how="cross").to_csv(folder / f"{name}.csv", index=False)
    curves = problems[problems["target"] == problems["target"].iloc[-1]]
    curves = curves.merge(pd.DataFrame({"curve": "marginal density", "x": x}), how="cross")
    curves["y"] = 1 + np.sin(2 * np.pi * curves["x"]) / curves["dimension"]
    curves.to_csv(folder / "curves.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def invent():
    return invent_errors


@pytest.fixture(scope="session")
def spoiled():
    return spoil


@pytest.fixture(scope="session")
def save():
    return save_study


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are built, but their files stay empty. For tests that do not open those files."""
    monkeypatch.setattr("simstudy.report.figures.grid.to_png", lambda figure: (b"", (1, 1)))
    monkeypatch.setattr("simstudy.report.figures.grid.to_pdf", lambda figure: b"")


@pytest.fixture(scope="session")
def awkward_labels():
    return [
        "../<b>_&5%$x",
        "../up",
        "NA",
        r"[*] \end{x} ~^#|`--$β é 核$",
        "</script><img src=x>",
    ]


@pytest.fixture(scope="session")
def awkward(tmp_path_factory, awkward_labels):
    """A written report with labels that mean something in HTML, LaTeX, Markdown or a path."""
    methods = {label: (1 + i, -0.3) for i, label in enumerate(awkward_labels)}
    dimensions, sizes = (4, 5, 6, 7), (100, 800, 12800)  # Comparisons for two pages.
    errors = invent_errors(methods, awkward_labels[:1], dimensions, sizes, 3, {"../up": 2})
    failed = (errors["method"] == "NA") & (errors["replicate"] == 0)
    errors = spoil(errors, failed, message="\n".join(awkward_labels * 3))
    setting = {"target": awkward_labels[0], "dimension": 4, "sample_size": 100}
    kept = {"method": "NA", "fits": 2, "replicates": [[1, 3]], "changes": awkward_labels}
    folder = save_study(
        tmp_path_factory.mktemp("awkward") / "study",
        errors,
        kept=[setting | kept],
        not_reproducible=[{"method": awkward_labels[4], "columns": awkward_labels[:1]}],
    )
    write(folder, figure_limit=1)
    return folder
