"""Regression through the command line, with the manual's plug-ins."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from simstudy.cli import main
from simstudy.columns import read_table

MANUAL = Path(__file__).parents[2] / "docs" / "regression.md"

STUDY = {
    "regressions": [
        {"name": "mine.py:Bump", "width": 0.3},
        {"name": "linear", "design": {"name": "scipy.stats:t", "df": 3, "loc": 50}},
    ],
    "dimensions": 2,
    "sample_sizes": 100,
    "replicates": 2,
    "test_size": 5000,
    "metrics": ["l1", "l8"],
    "training": {"networks": 2, "depth": 2, "epochs": 200},
    "methods": ["network", "linear", "mine.py:Cubic", "sklearn.linear_model:LinearRegression"],
}


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    Path("mine.py").write_text("import numpy as np\n" + examples[-1], encoding="utf-8")

    def run(*arguments, status=0, **changes):
        Path("study.yaml").write_text(yaml.safe_dump(STUDY | changes))
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_a_study_ranks_its_methods_marks_heavy_tails_and_exports_its_samples(command):
    command("run", "study.yaml", "--output", "out", "--jobs", "1", "--no-report")
    command("export", "out", "--samples", "--target", "linear", "-o", "samples", "--trust-code")

    summary = read_table(Path("out/summary.csv")).set_index(["metric", "target", "method"])
    risks, heavy = summary.risk["mse"].unstack(), summary.heavy_tail.unstack("metric")
    assert risks["linear"].tolist() == pytest.approx(risks["LinearRegression"].tolist())
    assert risks.idxmin(axis=1)["Bump"] == "network"
    assert risks["linear"]["linear"] < risks["Cubic"]["linear"] / 10
    assert heavy.loc["linear", "l8"].all()  # Student's t with 3 degrees has no such moment
    assert not heavy.loc["Bump"].any(axis=None)
    sample = np.loadtxt(min(Path("samples").glob("*.csv")), delimiter=",", skiprows=1)
    assert np.median(sample, axis=0) == pytest.approx([50, 50, 100], abs=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": "KDE"}, "KDE"),
        ({"methods": "simstudy.chaos:Linear"}, "functional"),
        ({"methods": "sklearn.svm:SVC"}, "SVC is no regressor"),
        ({"regressions": "friedman1"}, "at least 5 dimensions, not 2"),
        ({"regressions": {"name": "linear", "design": "bananna"}}, "banana"),
        ({"metrics": "kl"}, "no metric for regression"),
    ],
)
def test_a_study_that_cannot_work_is_refused_before_any_work(command, changes, message):
    assert message in command("run", "study.yaml", "--output", "out", status=2, **changes)
    assert not Path("out").exists()
