"""A user's own kind and metric, functions as methods, and scikit-learn's composite estimators."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import simstudy
from simstudy.plan import seeds

CLASSIFICATION = {
    "densities": None,
    "kind": "labels.py:Classification",
    "targets": {"name": "labels.py:HalfSpace", "flipped": 0.2},
    "dimensions": 3,
    "sample_sizes": [20, 400],
    "methods": [
        "labels.py:centroids",
        "labels.py:last_axis",
        "sklearn.linear_model:LogisticRegression",
    ],
    "metrics": "labels.py:agreement",
    "replicates": 3,
    "test_size": 2000,
}


def test_a_kind_from_a_plug_in_runs_resumes_and_gets_a_report(lab):
    lab.run(**CLASSIFICATION | {"replicates": 2})
    assert "12 stored in out, 6 to run" in lab.run(**CLASSIFICATION)
    risks = lab.table(name="summary").set_index(["metric", "method", "sample_size"]).risk
    # A rule that is independent of the label errs half the time, and the Bayes rule on the flips.
    assert risks["error_rate", "last_axis", 400] == pytest.approx(0.5, abs=0.02)
    assert 0.2 < risks["error_rate", "centroids", 400] < 0.26
    assert 0.2 < risks["error_rate", "LogisticRegression", 400] < 0.26
    assert risks["agreement", "centroids", 400] > 0.9

    shutil.rmtree("out/source")
    Path("labels.py").write_text("raise SystemExit('a report runs no code')")
    printed = lab.cli("report", "out")
    assert "Misclassification rate" in printed
    assert "agreement" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "labels.py:HalfSpace"}, "a kind is a subclass"),
        ({"kind": "regresion"}, "did you mean 'regression'"),
        ({"methods": "KDE"}, "is for a study of densities"),
        ({"methods": {"name": "labels.py:centroids", "k": 1}}, "k: unknown key"),
        ({"metrics": "labels.py:last_axis"}, "last_axis(estimate, truth, rng)"),
        ({"metrics": "l1"}, "unknown metric 'l1'"),
    ],
)
def test_what_does_not_fit_the_kind_is_refused_before_any_work(lab, change, message):
    assert message in lab.run(**CLASSIFICATION | change, status=2)
    assert not Path("out").exists()


def test_an_own_metric_matches_its_definition_and_one_that_gives_no_number_fails(lab):
    Path("losses.py").write_text(
        "def gap(estimate, truth, rng):\n"
        "    x = truth.sample(5, rng)\n"
        "    return abs(estimate.pdf(x) - truth.pdf(x)).max() if estimate.shift < 9 else None\n"
    )
    methods = ["toys.py:Level", {"name": "toys.py:Level", "label": "Far", "shift": 9}]
    lab.run(methods=methods, metrics=["losses.py:gap"], replicates=2, status=1)
    far, near = (rows for _, rows in lab.table().groupby("method"))
    np.testing.assert_allclose(near.gap, abs(near.level - 1))
    assert set(far.message) == {"ValueError: the metric gap returned None, which is not a number"}


def test_a_diagnostic_gives_way_to_the_columns_of_the_study(lab):
    Path("own.py").write_text(
        "import toys\n"
        "class Loud(toys.Level):\n"
        "    def fit(self, x, rng):\n"
        "        super().fit(x, rng).diagnostics |= dict(l1=7, test_error=8, warnings='none')\n"
        "        return self\n"
    )
    lab.run(methods="own.py:Loud", metrics="l1")
    row = lab.table().iloc[0]
    assert (row.diagnostic_l1, row.diagnostic_test_error, row.diagnostic_warnings) == (7, 8, "none")
    assert (row.l1, row.test_error) == pytest.approx((abs(row.level - 1), (row.level - 1) ** 2))


def test_a_pipeline_in_a_search_is_the_same_from_yaml_from_python_and_by_hand(lab):
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import MinMaxScaler

    grid = {"ridge__alpha": [0.01, 100.0]}
    steps = [("scale", MinMaxScaler(feature_range=(-1, 1))), ("ridge", Ridge())]
    search = GridSearchCV(Pipeline(steps), grid, cv=3)
    named = [
        ["scale", {"name": "sklearn.preprocessing:MinMaxScaler", "feature_range": [-1, 1]}],
        ["ridge", {"name": "sklearn.linear_model:Ridge"}],
    ]
    entry = {"name": "sklearn.model_selection:GridSearchCV", "param_grid": grid, "cv": 3}
    entry |= {"label": "Named", "estimator": {"name": "sklearn.pipeline:Pipeline", "steps": named}}
    config = {"regressions": "friedman1", "dimensions": 5, "sample_sizes": 60, "test_size": 99}
    errors = simstudy.run(config | {"methods": [entry, search]}, "out", jobs=1, report=False)
    assert errors.test_error.nunique() == 1
    replayed = simstudy.replay("out", method="GridSearchCV", trust_code=True)
    x, y = replayed.sample
    np.testing.assert_allclose(replayed.estimate.predict(x), search.fit(x, y).predict(x))


def test_streams_in_bulk_are_numpys_own():
    replicates = [*range(40), 10**8]
    for replicate, quick in zip(
        replicates, seeds.streams("root", ("fit", 9), replicates, ("a", None)), strict=True
    ):
        plain = seeds.stream("root", "fit", 9, replicate, "a", None)
        assert quick.bit_generator.state == plain.bit_generator.state
        assert quick.spawn(2)[1].random() == plain.spawn(2)[1].random()


def test_quick_fits_give_the_rows_of_stepwise_ones(lab):
    methods = ["draws.py:jittered", "draws.py:now_and_then_global"]
    keys = {"densities": None, "dimensions": None, "test_size": None, "replicates": 600}
    keys |= {"scenarios": ["draws.py:Shifted", "draws.py:Careless"], "methods": methods}
    lab.run(**keys)
    lab.run("--set", "timeout=600", output="stepwise")
    assert lab.bytes() == lab.bytes("stepwise")
    drawn = lab.table().query("method == 'now_and_then_global' and estimate != 1").estimate
    assert drawn.nunique() == len(drawn) > 20


def test_each_replicate_has_its_own_test_points_and_calibration_which_methods_share(lab):
    methods = ["KDE", {"name": "KDE", "label": "Twin", "smoothness": 2}, "toys.py:Level"]
    lab.run(densities="NBs", methods=methods, sample_sizes=200, replicates=4)
    errors = lab.table()
    assert list(errors.groupby("replicate").zero_error.nunique()) == [1] * 4
    assert errors.zero_error.nunique() == 4
    bandwidths = errors.pivot(index="replicate", columns="method", values="bandwidth")
    assert list(bandwidths.KDE) == list(bandwidths.Twin)  # at n = 200, smoothness plays no part
    assert bandwidths.KDE.nunique() > 2


@pytest.mark.parametrize("replicates", [5, 13])
def test_the_plotted_estimate_is_the_fit_of_median_loss(lab, replicates):
    lab.run(methods=["toys.py:Level", "toys.py:Team"], dimensions=1, replicates=replicates)
    estimates = lab.table(name="estimates")
    for method, rows in lab.table().query("selected").groupby("method"):
        median = rows[rows.test_error == rows.test_error.median()].iloc[0]
        drawn = estimates[estimates.method == method]
        assert set(drawn.replicate) == {median.replicate}
        np.testing.assert_allclose(drawn.value, median.level, rtol=1e-4)
    assert estimates[estimates.method.isna()].query("0 < x < 1").value.eq(1).all()
