"""Intervals against SciPy and statsmodels, and their coverage in simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from simstudy.report import inference
from simstudy.report.analysis import Risks

SIZES = np.array([200, 1000, 5000, 25000])
TRIALS = 4000  # A coverage of 95% then has a standard error of 0.0035.


def errors(rng, shape, means, spreads, shared=0.2):
    """Skewed errors of several methods, correlated through their sample, with the given means."""
    common = rng.lognormal(-(shared**2) / 2, shared, shape)
    return [
        m * common * rng.lognormal(-(s**2) / 2, s, shape)
        for m, s in zip(means, spreads, strict=True)
    ]


def coverage(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high))


def fitted_slope(x):
    return inference.slope(SIZES, x.mean(-1), stats.sem(x, axis=-1), np.array(x.shape[-1]))


@pytest.mark.parametrize("n", [2, 3, 10, 200])
def test_the_difference_has_the_paired_t_interval(n):
    a, b = errors(np.random.default_rng(n), n, (1.0, 0.7), (0.3, 0.1))

    difference = inference.paired(a, b).difference

    assert_allclose(difference[1:], stats.ttest_rel(a, b).confidence_interval(), rtol=1e-10)
    assert_allclose(difference.value, np.mean(a - b))


@pytest.mark.parametrize("n", [4, 10, 200])
def test_the_ends_of_the_ratio_are_where_the_t_test_starts_to_reject(n):
    a, b = errors(np.random.default_rng(n), n, (1.0, 0.7), (0.3, 0.1))

    ratio = inference.paired(a, b).ratio

    assert ratio.low < ratio.value == pytest.approx(a.mean() / b.mean())
    assert_allclose([stats.ttest_rel(a, end * b).pvalue for end in ratio[1:]], 0.05, rtol=1e-8)


@pytest.mark.parametrize("seed", range(30))
def test_with_few_replicates_the_ratio_encloses_all_that_the_t_test_accepts(seed):
    a, b = errors(np.random.default_rng(seed), 2 + seed % 2, (1.0, 0.7), (0.2, 0.2))
    grid = np.geomspace(1e-4, 1e4, 2001)
    accepted = grid[stats.ttest_1samp(a - grid[:, None] * b, 0, axis=1).pvalue >= 0.05]

    ratio = inference.paired(a, b).ratio

    # Neighbours on the grid are 0.93% apart.
    assert_allclose(np.clip(ratio[1:], 1e-4, 1e4), accepted[[0, -1]], rtol=0.01)


def test_pairs_are_the_replicates_that_both_methods_have():
    a, b = np.array([1, np.nan, 3, 5, 2.5]), np.array([2, 9, 1, np.nan, 2])

    result = inference.paired(a, b)

    assert result.pairs == 3
    assert_allclose(result.ratio.value, 6.5 / 5)
    expected = stats.ttest_rel(a, b, nan_policy="omit").confidence_interval()
    assert_allclose(result.difference[1:], expected)


def test_one_pair_has_no_interval():
    result = inference.paired(np.array([3.0]), np.array([2.0]))

    assert_allclose([result.difference, result.ratio], [[1, np.nan, np.nan], [1.5, np.nan, np.nan]])


def test_the_slope_is_that_of_least_squares_on_the_sizes_with_a_risk():
    risks = np.array([0.9, np.nan, 0.35, 0.1])
    known = [0, 2, 3]
    expected = sm.OLS(np.log(risks[known]), sm.add_constant(np.log(SIZES[known]))).fit().params

    slope = inference.slope(SIZES, risks, np.full(4, np.nan), np.ones(4))

    assert_allclose(slope, [expected[1], np.nan, np.nan])
    assert_allclose(inference.least_squares(np.log(SIZES[known]), np.log(risks[known])), expected)


def test_a_contrast_of_two_has_welchs_interval():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 1, 5), rng.normal(1, 3, 12)
    means, variances = np.array([(z.mean(), stats.sem(z) ** 2) for z in (x, y)]).T

    actual = inference.log_contrast(
        np.array([1, -1]), means, variances, np.zeros(2), np.array([5, 12])
    )

    assert_allclose(actual[1:], stats.ttest_ind(x, y, equal_var=False).confidence_interval())


@pytest.mark.parametrize("n", [3, 10, 50])
def test_paired_intervals_cover(n):
    a, b = errors(np.random.default_rng(1), (TRIALS, n), (1.0, 0.7), (0.3, 0.2))

    result = inference.paired(a, b)

    assert 0.925 < coverage(result.difference, 0.3) < 0.965
    assert 0.925 < coverage(result.ratio, 1 / 0.7) < 0.965


@pytest.mark.parametrize("n", [3, 10, 50])
def test_the_slopes_interval_covers_though_the_risks_lie_on_no_line(n):
    risks = SIZES**-0.5 + 0.01
    (x,) = errors(np.random.default_rng(2), (TRIALS, 4, n), [risks[:, None]], [0.3])

    truth = np.polyfit(np.log(SIZES), np.log(risks), 1)[0]

    assert 0.925 < coverage(fitted_slope(x), truth) < 0.975


@pytest.mark.parametrize(("settings", "n"), [(4, 10), (40, 3), (40, 10), (200, 3)])
def test_the_geometric_means_interval_covers_though_one_method_is_noisier(settings, n):
    rng = np.random.default_rng(3)
    ratios = rng.lognormal(0.5, 1, (settings, 1))
    a, b = errors(rng, (TRIALS, settings, n), (ratios, 1.0), (0.4, 0.1))

    interval = inference.geometric_mean_ratio(inference.paired(a, b))

    assert_allclose(interval.value, stats.gmean(a.mean(-1) / b.mean(-1), axis=-1))
    assert 0.925 < coverage(interval, stats.gmean(ratios.ravel())) < 0.99


def test_the_geometric_means_interval_holds_up_under_heavy_skew():
    a, b = errors(np.random.default_rng(6), (TRIALS, 40, 3), (1.0, 0.7), (1.0, 0.2))

    # The delta method, in place of the jackknife, covers 66% here.
    assert coverage(inference.geometric_mean_ratio(inference.paired(a, b)), 1 / 0.7) > 0.87


def winners(answers):
    value = np.nanmean(answers, axis=-1)
    full = np.full(value.shape, answers.shape[-1])
    return Risks("mse", value, value * np.nan, full, full, answers).winners


@pytest.mark.parametrize("methods", [2, 3, 8])
def test_among_equal_methods_a_winner_is_as_rare_as_the_level(methods):
    answers = errors(np.random.default_rng(4), (TRIALS, 10), [1.0] * methods, [0.3] * methods)

    assert winners(np.stack(answers, axis=1)).any(axis=1).mean() < 0.06


def test_a_winner_is_one_that_passes_scipys_test_against_each_rival():
    answers = np.stack(errors(np.random.default_rng(5), (200, 6), (1, 1.3, 1.4), [0.15] * 3), 1)
    tests = stats.ttest_rel(answers[:, :, None], answers[:, None], axis=-1, alternative="less")
    expected = (tests.pvalue < 0.025).sum(axis=-1) == 2

    assert 20 < expected.sum() < 180
    assert np.array_equal(winners(answers), expected)
