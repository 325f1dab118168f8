"""Whole studies, from the config to the report."""

import html
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from scipy import stats

import simstudy
from simstudy import report
from simstudy.cli import main
from simstudy.columns import read_table
from simstudy.results.analysis import Analysis
from simstudy.results.reading import Results
from simstudy.scenarios import report as section

CONFIGS = Path(__file__).parents[2] / "configs"
ODD = r"<b>$\sigma_%$"
CODE = rf"""
import math
import random

class Normal:
    def __init__(self, mean):
        self.mean, self.estimands = mean, {{"NA": mean, {ODD!r}: 1.0}}

    def sample(self, n, rng):
        return rng.normal(self.mean, 1, n)

def exact(data, rng):
    n = len(data)
    mean = {{"estimate": data.mean(), "se": data.std(ddof=1) / n**0.5, "df": n - 1}}
    return {{"NA": mean, {ODD!r}: data.var(ddof=1)}}

class Rash:
    def fit(self, data, rng):
        estimate = math.nan if rng.random() < 0.1 else data[1:].mean() + 0.5
        return {{"NA": {{"estimate": estimate, "lower": estimate - 0.3, "upper": math.inf}}}}

def stray(data, rng):
    return {{"NA": random.random() if rng.random() < 0.02 else 0.0}}

def broken(data, rng):
    return {{"NA": {{"estimate": 0, "se": -1}}}}
"""


def run(root, name, **changes):
    (root / "mine.py").write_text(CODE)
    config = {
        "scenarios": {"name": "mine.py:Normal", "vary": {"mean": [0, 1]}},
        "sample_sizes": [5, 10],
        "methods": ["mine.py:exact", "mine.py:Rash", "mine.py:broken"],
        "replicates": 200,
        "level": 0.9,
    }
    (root / f"{name}.yaml").write_text(yaml.safe_dump(config | changes))
    simstudy.run(root / f"{name}.yaml", root / name, jobs=1, report=False, quiet=True)
    return root / name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run(tmp_path_factory.mktemp("scenarios"), "study")


shares_the_study = pytest.mark.xdist_group("scenarios")


@shares_the_study
def test_wrong_results_are_failed_rows_and_are_counted_beside_each_measure(folder):
    errors, table = simstudy.load(folder), read_table(folder / "performance.csv")

    failed = errors[errors.status == "failed"]
    causes = failed.message.str.rpartition("; ")[2]  # `broken` stops early, and says so first
    assert set(zip(failed.method, causes, strict=True)) == {
        ("Rash", "ValueError: estimand 'NA': estimate is NaN"),
        ("broken", "ValueError: estimand 'NA': se is negative"),
    }
    keys = ["target", "sample_size", "method"]
    counts = failed.groupby(keys).replicate.nunique()
    assert list(table.failed) == [counts.get(key, 0) for key in table.set_index(keys).index]
    assert (table.fits + table.failed == 200).all()
    assert set(table.estimand) == {"NA", ODD}
    assert set(table.estimand[table.method == "Rash"]) == {"NA"}


@shares_the_study
def test_findings_name_the_faulty_method_and_clear_the_exact_one(folder):
    claims = [(f.claim, f.warning) for f in section.findings(Analysis(Results(folder)))]

    assert claims == [
        ("Rash is biased for NA in all 4 settings.", True),
        ("No bias beyond Monte Carlo error shows for exact.", False),
        ("Rash undercovers for NA in all 4 settings.", True),
        ("No undercoverage beyond Monte Carlo error shows for exact.", False),
        ("Rash has too high a type I error for NA in all 2 settings.", True),
        ("No excess of type I errors beyond Monte Carlo error shows for exact.", False),
    ]


@shares_the_study
def test_the_terminal_has_every_measure_and_keeps_the_rows_at_fault(folder):
    shown = report.terminal_table(folder)

    headers = " ".join(line for line in shown.splitlines() if "Method" in line)
    for label in ("Bias ", "Empirical SE", "Model SE", "MSE", "Precision gain", "Coverage"):
        assert label in headers
    for label in ("Bias-eliminated", "Length", "Type I error", "Power", "Failed"):
        assert label in headers
    assert "more rows in the report" in shown
    assert shown.count(" *") == 4 + 4 + 2
    assert "Rash undercovers" in shown


@shares_the_study
def test_a_reference_chosen_later_gives_the_tables_of_one_chosen_in_the_config(folder, tmp_path):
    other = run(tmp_path, "other", report={"reference": "Rash"})

    later, configured, default = (
        [[entry.text for row in table.rows for entry in row] for table in section.tables(analysis)]
        for analysis in (
            Analysis(Results(folder), reference="Rash"),
            Analysis(Results(other)),
            Analysis(Results(folder)),
        )
    )

    assert later == configured != default


@shares_the_study
def test_the_report_has_its_figures_and_an_estimands_name_stays_text(folder):
    report.write(folder)

    figures = {path.stem for path in (folder / "figures").glob("*.png")}
    assert figures >= {f"{x}_NA" for x in ("estimates", "intervals", "tests", "nested_loop", "zip")}
    page = (folder / "report.html").read_text()
    assert ODD not in page
    assert html.escape(ODD) in page
    latex = (folder / "tables/estimates.tex").read_text()
    assert r"\sigma" not in latex
    assert r"\_\%" in latex


def test_quick_fits_that_seldom_use_a_global_generator_repeat_however_they_ran(tmp_path):
    small = {"sample_sizes": 5, "methods": "mine.py:stray"}
    run(tmp_path, "grown", **small, replicates=77)

    grown, whole = (run(tmp_path, name, **small, replicates=400) for name in ("grown", "whole"))

    assert (grown / "errors.csv").read_bytes() == (whole / "errors.csv").read_bytes()
    strays = simstudy.load(whole).query("estimate != 0").estimate
    assert strays.nunique() == len(strays) > 5


def test_one_replicate_gives_a_report_without_verdicts_on_bias(tmp_path):
    scenario = {"name": "mine.py:Normal", "mean": 0}
    folder = run(tmp_path, "one", scenarios=scenario, sample_sizes=5, replicates=1)

    report.write(folder)

    assert "biased" not in report.terminal_table(folder)


def test_the_template_is_a_study_in_under_20_lines(tmp_path):
    config = tmp_path / "study.yaml"
    assert CliRunner().invoke(main, ["init", "scenario", "-o", str(config)]).exit_code == 0
    assert sum(len(path.read_text().splitlines()) for path in tmp_path.iterdir()) < 20

    errors = simstudy.run(config, tmp_path / "out", jobs=1, report=False, quiet=True)

    assert list(errors.status.value_counts().items()) == [("ok", 8000)]


def exact_rejection(sd, shift, n, pooled):
    """Given the first group's share B of the two chi-squared sums of squares, which is beta, either
    statistic is a multiple of a noncentral t, and Welch's degrees of freedom are fixed."""
    m, total = 3 * n, 4 * n - 2
    b = stats.beta.ppf((np.arange(400) + 0.5) / 400, (n - 1) / 2, (m - 1) / 2)
    first, second = total * b * sd**2 / (n - 1) / n, total * (1 - b) / (m - 1) / m
    variance = first + second
    df = variance**2 / (first**2 / (n - 1) + second**2 / (m - 1))
    if pooled:
        variance, df = (b * sd**2 + 1 - b) * (1 / n + 1 / m), total
    true_se = np.sqrt(sd**2 / n + 1 / m)
    bound = stats.t.ppf(0.975, df) * np.sqrt(variance) / true_se
    return stats.ncf.sf(bound**2, 1, total, (shift / true_se) ** 2 + 1e-12).mean()


def test_welchs_example_gives_the_exact_rejection_rates(tmp_path):
    assert exact_rejection(1, 0, 10, pooled=True) == pytest.approx(0.05)
    changes = ["sample_sizes=10", "replicates=500", "scenarios.TwoGroups.vary.sd=[2]"]
    command = ["run", str(CONFIGS / "welch.yaml"), "-o", str(tmp_path), "-j", "1", "--no-report"]

    result = CliRunner().invoke(main, [*command, *(f"--set={change}" for change in changes)])

    assert result.exit_code == 0, result.output
    table = read_table(tmp_path / "performance.csv").query("measure == 'rejection'")
    assert len(table) == 4
    for _, row in table.iterrows():
        expected = exact_rejection(2, row["target.shift"], 10, row.method == "Student")
        assert row.value == pytest.approx(expected, abs=3.5 * row.value_se)
    faults = [f.claim for f in section.findings(Analysis(Results(tmp_path))) if f.warning]
    assert faults == [
        "Student undercovers in all 2 settings.",
        "Student has too high a type I error in the only setting.",
    ]
