"""The five named densities.

density_values.csv holds values of the densities in the published code of Bos and Schmidt-Hieber
(arXiv 2306.10471).
"""

import csv
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simstudy.densities.kind import DensityTarget

ZERO_ERRORS = {
    "NBm": {4: 2.326, 12: 2.832},
    "NBs": {4: 5.243, 12: 41.81},
    "BTm": {4: 2.173, 12: 2.544},
    "BTs": {4: 5.243, 12: 41.27},
    "copula": {4: 1.823, 12: 4.230},
}
settings = pytest.mark.parametrize(("name", "d"), [(n, d) for n in ZERO_ERRORS for d in (4, 12)])


@settings
def test_values_match_the_authors(build, name, d):
    with Path(__file__).with_name("density_values.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if (r["density"], r["dimension"]) == (name, str(d))]
    x = np.array([row["point"].split() for row in rows], dtype=float)

    assert len(rows) == 12
    assert_allclose(build(name, d).pdf(x), [float(row["value"]) for row in rows], 0, 1e-10)


@settings
def test_error_of_the_zero_function_matches_the_authors(build, streams, name, d):
    facts = DensityTarget(build(name, d), d).scorer(500_000, [], streams).facts()

    # The two standard errors together are at most 0.45%.
    assert facts.baselines["zero"] == pytest.approx(ZERO_ERRORS[name][d], rel=0.015)


RAMP, ROUGH = {"name": "mixing", "h": "ramp"}, {"name": "mixing", "h": "rough"}
BUMP = {"name": "shifting", "h": "bump"}


@pytest.mark.parametrize(
    ("name", "family", "options"),
    [
        ("NBm", "bayesian-network", {"parents": "star", "conditionals": [ROUGH, RAMP, RAMP]}),
        ("NBs", "bayesian-network", {"parents": "star", "conditionals": [BUMP, RAMP, RAMP]}),
        ("BTm", "bayesian-network", {"conditionals": [ROUGH, RAMP, RAMP]}),
        ("BTs", "bayesian-network", {"conditionals": [BUMP, RAMP, RAMP]}),
        ("copula", "d-vine", {"margins": "cusp", "trees": [[-1, -0.5, 0.01, 0.5, 1]]}),
    ],
)
def test_a_named_density_is_an_instance_of_its_family(build, name, family, options):
    root = {"root": "rough"} if family == "bayesian-network" else {}
    named, spelt = build(name, 6), build(family, 6, **root, **options)
    x = named.sample(500, 0)

    assert_array_equal(spelt.sample(500, 0), x)
    assert_array_equal(spelt.pdf(x), named.pdf(x))


def test_path_seed_changes_the_density(build):
    x = np.full((1, 2), 0.3)

    assert build("NBm", 2, path_seed=1).pdf(x) != pytest.approx(build("NBm", 2).pdf(x))


def test_copula_needs_three_coordinates(build):
    with pytest.raises(ValueError, match="at least 3, not 2"):
        build("copula", 2)


def test_facts_hold_the_rates_and_the_copulas_margin(build, streams):
    facts = DensityTarget(build("copula", 4), 4).scorer(10, [], streams).facts()
    ((x, y),) = facts.curves.values()

    assert list(facts.rates.values()) == [-1 / 2, -1 / 4, -1 / 5]
    assert_allclose(np.interp([0, 0.25, 0.5, 0.75, 1], x, y), [1, 1.125, 1, 0.875, 1])


def test_a_longer_sample_extends_a_shorter_one(build):
    assert_array_equal(build("BTs", 4).sample(40_000, 3)[:100], build("BTs", 4).sample(100, 3))


def test_brownian_paths_are_not_pickled(build):
    density = build("NBs", 4)
    density.sample(1, 0)

    assert len(pickle.dumps(density)) < 10_000


def test_building_a_density_loads_nothing_heavy():
    code = """
import sys
from simstudy.densities import kind as target
from simstudy.densities.truths import cliques, mixture, paper
target.DensityTarget(paper.NBs(dimension=12), 12).check_metrics(["l1"])
cliques.Cliques(dimension=12, margins=["rough", "beta"])
print([name for name in ("numba", "scipy", "sklearn") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
