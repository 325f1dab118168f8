"""The report of tables that the runner wrote."""

import shutil

import pytest

import simstudy
from simstudy.columns import read_table
from simstudy.report import write


def test_a_real_study_is_reported_from_its_tables_alone(tmp_path, unrendered):
    config = {
        "densities": "copula",
        "dimensions": 3,
        "sample_sizes": [50, 100],
        "methods": ["KDE", "boundary-kde"],
        "replicates": 3,
        "test_size": 500,
        "metrics": ["kl"],
    }
    errors = simstudy.run(config, output=tmp_path / "run", jobs=1, report=False)
    clone = tmp_path / "clone"
    clone.mkdir()
    for path in [*tmp_path.glob("run/*.csv"), tmp_path / "run/study.json"]:
        shutil.copy(path, clone)

    write(clone)

    page = (clone / "report.html").read_text("utf-8")
    assert "Theory: kernel step" in page
    assert (clone / "figures/curves_copula.pdf").exists()
    assert (clone / "figures/estimates_copula.pdf").exists()
    assert (clone / "tables/risks_kl.tex").exists()
    by_method = errors[errors["sample_size"] == 50].groupby("method")["test_error"]
    difference = read_table(clone / "tables/pairs.csv")["difference"][0]
    assert difference == pytest.approx(by_method.mean().diff().iloc[1], rel=1e-5)
