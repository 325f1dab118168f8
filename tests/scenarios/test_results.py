"""What scenarios and methods may return, and what is said when they return something else."""

import math
from collections import namedtuple
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simstudy.scenarios.kind import ScenarioTarget

ONE, TWO = {"mean": 1.0}, {"mean": 1.0, "variance": 4.0}


def target(estimands, level=0.95, **more):
    more.setdefault("sample", lambda n, rng: rng.random(n))
    return ScenarioTarget(SimpleNamespace(estimands=estimands, **more), 1, level=level)


def score(result, estimands=ONE, **more):
    [rows] = target(estimands, **more).scorer(0, [], None).score([result])
    return rows


@pytest.mark.parametrize(
    "result",
    [
        {"estimate": 3.0, "se": 0.5},
        {"mean": {"estimate": 3, "se": np.float32(0.5), "p_value": None}},
        {"estimate": np.array(3.0), "se": np.array([0.5])},
        {"estimate": np.int64(3), "se": np.float64(0.5)},
        namedtuple("Result", "estimate se")(3.0, 0.5),
        make_dataclass("Result", ["estimate", "se"])(3.0, 0.5),
        pd.Series({"estimate": 3.0, "se": 0.5}),
        pd.DataFrame({"estimate": [3.0], "se": [0.5]}, index=["mean"]),
    ],
)
def test_every_form_of_a_result_gives_the_same_row(result):
    row = score(result)["mean"]

    lower, upper = stats.norm.interval(0.95, 3, 0.5)
    expected = {"truth": 1, "null": 0, "estimate": 3, "se": 0.5, "test_error": 4}
    assert row == pytest.approx(expected | {"lower": lower, "upper": upper}, rel=1e-14)
    assert {type(value) for value in row.values()} == {float}


@pytest.mark.parametrize("df", [1, 4.5, 200, math.inf])
@pytest.mark.parametrize("level", [0.8, 0.99])
def test_degrees_of_freedom_give_a_t_interval(df, level):
    row = score({"estimate": 3.0, "se": 0.5, "df": df}, level=level)["mean"]

    assert (row["lower"], row["upper"]) == pytest.approx(stats.t.interval(level, df, 3, 0.5))


def test_a_methods_own_interval_is_kept():
    row = score({"estimate": 3.0, "se": 0.5, "lower": -math.inf, "upper": 3.5})["mean"]

    assert (row["lower"], row["upper"]) == (-math.inf, 3.5)


def test_a_bare_number_is_an_estimate_and_estimands_may_be_left_out():
    assert score(np.float64(3))["mean"]["estimate"] == 3
    assert score({"variance": 1.0}, TWO) == {
        "variance": {"truth": 4, "null": 0, "estimate": 1, "test_error": 9}
    }


@pytest.mark.parametrize("name", ["se", "estimate", "NA", 0.5])
def test_an_estimand_may_have_any_name(name):
    fields = {"estimate": 3.0, "se": 0.5}
    expected = {str(name): score(fields)["mean"]}

    assert score(fields, {name: 1.0}) == score({name: fields}, {name: 1.0}) == expected
    assert score({name: 3.0}, {name: 1.0})[str(name)]["estimate"] == 3


@pytest.mark.parametrize(
    ("result", "estimands", "message"),
    [
        ({"estimate": 1.0, "pvalue": 0.1}, ONE, "unknown field 'pvalue'; did you mean 'p_value'"),
        ({"estimat": 1.0}, ONE, "did you mean 'estimate'"),
        ({"maen": 1.0}, TWO, "unknown estimand 'maen'; did you mean 'mean'"),
        ({"estimate": 1.0}, TWO, "put each field under its estimand"),
        ({"mean": 1.0, "se": 0.1}, ONE, "put each field under its estimand"),
        (1.0, TWO, "must map estimands (mean, variance)"),
        ({"mean": 1.0, "variance": math.nan}, TWO, "estimand 'variance': estimate is NaN"),
        ({"estimate": 1.0, "se": np.float32("nan")}, ONE, "se is NaN"),
        (np.ma.masked, ONE, "estimate is NaN"),
        (math.inf, ONE, "estimate is infinite"),
        ({"estimate": 1.0, "se": -0.1}, ONE, "se is negative"),
        ({"estimate": 1.0, "se": math.inf}, ONE, "se is infinite"),
        ({"estimate": 1.0, "se": 0.1, "df": 0}, ONE, "df is not positive"),
        ({"estimate": 1.0, "lower": 2.0, "upper": 0.0}, ONE, "lower is above upper"),
        ({"estimate": 1.0, "lower": 0.0}, ONE, "both lower and upper"),
        ({"estimate": 1.0, "p_value": 1.2}, ONE, "p_value is outside [0, 1]"),
        ({"p_value": 0.2}, ONE, "no estimate"),
        (None, ONE, "no estimate"),
        ({}, ONE, "empty"),
        ((1.0, 0.1), ONE, "name its fields"),
        ("1.5", ONE, "one real number, but is of type str"),
        (1j, ONE, "one real number"),
        (np.ones(3), ONE, "shape (3,)"),
        (pd.Series([1.0, 2.0], ["mean", "mean"]), TWO, "occurs twice"),
    ],
)
def test_a_wrong_result_says_what_is_wrong(result, estimands, message):
    error = score(result, estimands)

    assert isinstance(error, ValueError)
    assert message in str(error)


def test_the_null_is_one_number_or_one_for_each_estimand():
    result = {"mean": 0.0, "variance": 1.0}

    assert [row["null"] for row in score(result, TWO, null=2).values()] == [2, 2]
    assert [row["null"] for row in score(result, TWO, null={"variance": 1}).values()] == [0, 1]


@pytest.mark.parametrize(
    ("estimands", "more", "message"),
    [
        (0.0, {}, "needs `estimands`"),
        ({}, {}, "needs `estimands`"),
        (ONE, {"sample": None}, "needs a method sample"),
        ({"mean": math.nan}, {}, "true value of 'mean' is NaN"),
        ({"mean": math.inf}, {}, "true value of 'mean' is infinite"),
        ({"beta": np.ones(2)}, {}, "true value of 'beta' must be one real number"),
        ({1: 0.0, "1": 0.0}, {}, "names that differ"),
        ({" ": 0.0}, {}, "name of an estimand: should be one line"),
        ({"=A1": 0.0}, {}, "a spreadsheet would run it"),
        (ONE, {"null": {"maen": 1}}, "did you mean 'mean'"),
    ],
)
def test_a_wrong_scenario_is_refused(estimands, more, message):
    with pytest.raises(ValueError, match=message):
        target(estimands, **more)


def test_estimands_that_follow_the_sample_are_refused_at_every_draw():
    estimands, rng = {"mean": 0.0}, np.random.default_rng(0)

    def sample(n, rng):
        estimands["mean"] = rng.normal()
        return rng.normal(estimands["mean"], 1, n)

    scenario = target(estimands, sample=sample)
    for _ in range(2):
        with pytest.raises(ValueError, match="estimands changed"):
            scenario.draw(5, rng)
