"""The statistics behind the findings and the figures."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from simstudy.scenarios.report.performance import MeasureValues, with_error
from simstudy.scenarios.report.verdicts import bias_p_values, holm, share_p_values
from simstudy.scenarios.report.zip_plots import ranked


def share(events, fits, nominal):
    value, nominal, fits = np.broadcast_arrays(100 * np.array(events) / fits, 100 * nominal, fits)
    return MeasureValues("coverage", True, value, None, nominal, fits, None, None)


@pytest.mark.parametrize("seed", range(5))
def test_holm_matches_statsmodels_and_skips_gaps(seed):
    p = np.random.default_rng(seed).random(30) ** 6

    rejected = holm(np.r_[p, np.nan])

    assert list(rejected) == [*multipletests(p, 0.05, "holm")[0], False]


@pytest.mark.parametrize(("too_high", "side"), [(True, "greater"), (False, "less")])
def test_shares_have_exact_tests_and_wilsons_intervals(too_high, side):
    events = [0, 3, 30, 37]
    tests = [stats.binomtest(k, 37, 0.8, side) for k in events]
    wilson = [stats.binomtest(k, 37).proportion_ci(method="wilson") for k in events]

    measure = share(events, 37, 0.8)

    assert share_p_values(measure, too_high) == pytest.approx([test.pvalue for test in tests])
    assert np.transpose(measure.interval[1:]) / 100 == pytest.approx(np.array(wilson), abs=1e-5)


@pytest.mark.parametrize("fits", [10, 30, 300])
def test_the_test_of_bias_keeps_its_size_for_skewed_estimates(fits):
    errors = np.random.default_rng(0).exponential(size=(20_000, fits)) - 1
    bias, se = errors.mean(axis=1), stats.sem(errors, axis=1)

    assert (bias_p_values(bias, se, fits) < 0.005).mean() < 0.007
    assert (bias_p_values(bias + 10 / np.sqrt(fits), se, fits) < 0.005).mean() > 0.7


def test_estimates_that_never_vary_are_judged_from_100_fits_on():
    p = bias_p_values(np.array([0.1, 0.1, 0.0]), np.zeros(3), np.array([20, 100, 100]))

    assert p == pytest.approx([np.nan, 0, 1], nan_ok=True)


def test_a_zip_plot_ranks_by_z_and_puts_every_miss_last():
    rng = np.random.default_rng(0)
    estimate, se, truth = rng.normal(size=50), rng.uniform(0.2, 1, 50), np.zeros(50)

    symmetric = ranked(truth, estimate, estimate - 2 * se, estimate + 2 * se)
    beside = ranked(truth, estimate, estimate + se, np.full(50, np.inf))

    assert list(symmetric) == list(np.argsort(np.abs(estimate / se)))
    misses = (estimate + se > 0)[beside]
    assert list(misses) == sorted(misses)


@pytest.mark.parametrize(
    ("value", "se", "is_share", "words"),
    [
        (0.00031, 0.0123, False, "0.000 (0.012)"),
        (94.96, 0.49, True, "95.0 (0.5)"),
        (95.012, 0.022, True, "95.01 (0.02)"),
        (100, 0, True, "100.0 (0.0)"),
        (2.5e-9, 1e-10, False, "2.50e\N{MINUS SIGN}9 (1.0e\N{MINUS SIGN}10)"),
        (1.5, np.nan, False, "1.50"),
    ],
)
def test_a_value_is_rounded_to_its_error(value, se, is_share, words):
    assert with_error(value, se, is_share) == words
