"""The measures against closed forms, SimDesign, and their own scatter over seeds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simstudy.contracts import Answers
from simstudy.scenarios.kind import ScenarioTarget


def columns(estimate, truth=0.0, null=0.0, quantile=1.959963984540054, **given):
    known = {"replicate": np.arange(len(estimate)), "truth": truth, "null": null}
    known |= {"estimate": estimate, "test_error": (estimate - truth) ** 2}
    if "se" in given:
        half = quantile * given["se"]
        known |= {"lower": estimate - half, "upper": estimate + half}
    known = dict.fromkeys(ScenarioTarget.columns, np.nan) | known | given
    return {name: np.broadcast_to(values, len(estimate)) for name, values in known.items()}


def rows(own, reference=None, level=0.95, failed=0):
    planned = len(own["replicate"]) + failed
    answers = Answers(own, planned, failed, {"level": level}, reference or own)
    return ScenarioTarget.summarise(answers)["performance"]


def measured(*args, **options):
    table = pd.DataFrame(rows(*args, **options), columns=ScenarioTarget.tables["performance"])
    return table.set_index("measure")


def test_measures_and_errors_match_their_closed_forms():
    """Estimates are N(truth + 0.5, 2^2), with a chi-squared standard error; the reference's have
    standard deviation 3, and correlation 0.6 with them."""
    n, rng = 400_000, np.random.default_rng(0)
    z, other = rng.normal(size=(2, n))
    se, q = 2 * np.sqrt(rng.chisquare(8, n) / 8), stats.t.ppf(0.975, 8)
    own = columns(1.5 + 2 * z, truth=1.0, se=se, quantile=q)
    reference = columns(1 + 3 * (0.6 * z + 0.8 * other), truth=1.0)

    table = measured(own, reference)

    def share(p):
        return p, np.sqrt(p * (1 - p))

    def inside(shift):
        return stats.nct.cdf(q, 8, shift / 2) - stats.nct.cdf(-q, 8, shift / 2)

    length = stats.chi(8, scale=4 * q / np.sqrt(8))
    expected = {
        "bias": (0.5, 2),
        "empirical_se": (2, 2 / np.sqrt(2)),
        "model_se": (2, 2 / np.sqrt(2 * 8)),
        "mse": (4.25, np.sqrt(2 * 16 + 4 * 0.25 * 4)),
        "coverage": share(inside(0.5)),
        "bias_eliminated_coverage": share(0.95),
        "interval_length": (length.mean(), length.std()),
        "rejection": share(1 - inside(1.5)),
        "relative_precision": (125, 200 * 2.25 * np.sqrt(1 - 0.36)),
    }
    assert list(table.index) == list(expected)
    for name, (value, spread) in expected.items():
        assert table.value[name] == pytest.approx(value, abs=4 * spread / np.sqrt(n)), name
        assert table.value_se[name] == pytest.approx(spread / np.sqrt(n), rel=0.02), name
    assert table.difference["bias"] == pytest.approx(0.5, abs=0.02)
    paired = np.sqrt((4 + 9 - 2 * 0.6 * 6) / n)
    assert table.difference_se["bias"] == pytest.approx(paired, rel=0.02)


def test_measures_match_simdesign():
    """The expected values are SimDesign 2.24's, from the call beside each."""
    i = np.arange(1, 41)
    estimate = 2 + np.sin(i * i) + 0.3 * np.cos(i) ** 2
    given = {"truth": 2.0, "null": 1.0, "se": 0.45 + 0.2 * np.cos(3 * i)}
    given["quantile"] = stats.t.ppf(0.975, 9)
    reference = columns(2 + 0.8 * np.sin(i * i) + 0.5 * np.sin(7 * i), truth=2.0)

    by_p = measured(columns(estimate, **given, p_value=(i * 7 % 41 / 41) ** 2), reference)
    by_interval = measured(columns(estimate, **given))

    assert dict(by_p.value) == pytest.approx(
        {
            "bias": 0.025852421407332,  # bias(estimate, 2)
            "empirical_se": 0.64848335449916 * np.sqrt(40 / 39),  # RMSE(estimate, mean(estimate))
            "model_se": 0.4694122492731,  # RMSE(se, 0)
            "mse": 0.42119900875511,  # RMSE(estimate, 2, MSE = TRUE)
            "coverage": 0.825,  # ECR(intervals, 2)
            "bias_eliminated_coverage": 0.775,  # ECR(intervals, mean(estimate))
            "interval_length": 2.034305397025,  # ECR(intervals, 2, CI_width = TRUE)
            "rejection": 0.225,  # EDR(p, alpha = 0.05)
            "relative_precision": 100 * (1.0744608925596 - 1),  # RE of both RMSEs about the mean
        },
        rel=1e-11,
    )
    assert by_interval.value["rejection"] == pytest.approx(0.475)  # 1 - ECR(intervals, 1)


def test_errors_match_the_scatter_over_seeds_for_skewed_estimates():
    """The mean of 8 exponential values, against a shrunken mean of 6 of them. Normal theory would
    put the error of `empirical_se` 15% too low."""

    def study(seed):
        x = np.random.default_rng(seed).exponential(size=(400, 8))
        own, reference = (
            columns(y.mean(axis=1), 1.0, 0.6, se=y.std(axis=1, ddof=1) / np.sqrt(y.shape[1]))
            for y in (x, 0.9 * x[:, :6])
        )
        return rows(own, reference)

    table = pd.DataFrame([row for seed in range(500) for row in study(seed)]).groupby("measure")

    for column in ("value", "difference"):
        ratios = (table[f"{column}_se"].mean() / table[column].std()).dropna()
        # Treating the mean estimate as known errs on the safe side.
        assert 0.9 < ratios.pop("bias_eliminated_coverage") < 1.3
        assert len(ratios) >= 7
        # The scatter of 500 values is itself uncertain by 3%.
        assert ratios.between(0.9, 1.1).all(), ratios


def test_gaps_and_failures_are_left_out_and_counted():
    own = columns(np.array([1.0, 2, 6, 4]), se=np.array([1.0, np.nan, 7, np.nan]))
    own["replicate"] = np.array([0, 2, 3, 5])
    reference = columns(np.array([0.0, 9, 1, 2, 9]), se=np.array([np.nan, 1, 1, 3, 1]))

    table = measured(own, reference, failed=2)

    assert (table.failed == 2).all()
    shown = ["value", "fits", "difference", "pairs"]
    assert list(table.loc["bias", shown]) == [3.25, 4, 2, 3]
    assert list(table.loc["model_se", shown]) == [5, 2, 4, 1]


def test_only_the_measures_that_results_allow_have_rows():
    plain = ["bias", "empirical_se", "mse"]

    assert list(measured(columns(np.arange(5.0))).index) == plain
    assert rows(columns(np.empty(0))) == []
    all_failed = measured(columns(np.empty(0)), failed=5)
    assert list(all_failed.index) == plain
    assert all_failed.value.isna().all()
    assert list(all_failed.failed) == [5] * 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [1, 2, 5])
def test_constant_estimates_and_few_fits_raise_nothing(n):
    table = measured(columns(np.ones(n), se=0.0), columns(np.ones(n), se=0.0))

    assert table.value["bias"] == 1
    assert table.value["coverage"] == 0
    assert np.isnan(table.value_se["bias"]) == (n == 1)


@pytest.mark.parametrize(
    ("truth", "null", "nominal"), [(0.1 + 0.2, 0.3, 0.1), (0.0, 0.0, 0.1), (1e-6, 0.0, np.nan)]
)
def test_rejection_has_a_nominal_value_only_under_the_null(truth, null, nominal):
    fits = columns(np.arange(4.0), truth, null, p_value=np.array([0.01, 0.1, 0.11, 0.9]))

    rejection = measured(fits, level=0.9).loc["rejection"]

    assert rejection.value == 0.5
    assert rejection.nominal == pytest.approx(nominal, nan_ok=True)
