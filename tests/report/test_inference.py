"""Intervals against SciPy and statsmodels, and their coverage in simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from simstudy.results import inference
from simstudy.results.analysis import Analysis
from simstudy.results.inference import Logs, Paired
from simstudy.results.reading import Results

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
    return inference.slope(
        SIZES, x.mean(-1), stats.sem(x, axis=-1), np.array(x.shape[-1]), x.min(-1)
    )


def stretched(x):
    """The definition: the factor on a t quantile."""
    cv = stats.variation(x, ddof=1)
    return 1 + 10 * cv**4 / (cv**4 + 0.25) / len(x) ** (2 / 3)


@pytest.mark.parametrize("n", [2, 3, 10, 200])
def test_a_difference_has_the_paired_t_interval_stretched_by_each_sides_method(n):
    a, b = errors(np.random.default_rng(n), n, (1.0, 0.7), (0.8, 0.1))
    mean, plain = np.mean(a - b), np.array(stats.ttest_rel(a, b).confidence_interval())

    difference = Paired.of(a, b).difference()

    assert_allclose(difference, [mean, *(mean + (plain - mean) * [stretched(b), stretched(a)])])


def test_losses_of_either_sign_have_plain_t_intervals():
    a, b = np.random.default_rng(0).normal(0.3, 1, (2, 20))

    risk = inference.mean_interval(a.mean(), stats.sem(a), np.array(20), a.min())

    assert_allclose(risk[1:], stats.ttest_1samp(a, 0).confidence_interval())
    assert_allclose(Paired.of(a, b).difference()[1:], stats.ttest_rel(a, b).confidence_interval())
    assert np.isnan(Paired.of(a - 9, b - 9).ratio()).all()


@pytest.mark.parametrize("n", [2, 3, 10, 200])
def test_a_ratio_has_the_jackknifes_interval_for_its_logarithm(n):
    a, b = errors(np.random.default_rng(n), n, (1.0, 0.7), (0.6, 0.2))
    whole = np.log(a.sum() / b.sum())
    parts = np.log([np.delete(a, i).sum() / np.delete(b, i).sum() for i in range(n)])
    half = stats.t.ppf(0.975, n - 1) * np.sqrt((n - 1) * parts.var())
    centres = whole, whole - (n - 1) * (parts.mean() - whole)

    ratio = Paired.of(a, b).ratio()

    ends = min(centres) - half * stretched(b), max(centres) + half * stretched(a)
    assert_allclose(np.log(ratio), [whole, *ends])


def test_pairs_are_the_replicates_that_both_methods_have():
    a, b = np.array([1, np.nan, 3, 5, 2.5]), np.array([2, 9, 1, np.nan, 2])

    result = Paired.of(a, b)

    assert result.pairs == 3
    assert_allclose(result.ratio().value, 6.5 / 5)
    assert_allclose(result, Paired.of(a[::2], b[::2]))


def test_one_pair_has_no_interval():
    result = Paired.of(np.array([3.0]), np.array([2.0]))

    assert_allclose(
        [result.difference(), result.ratio()], [[1, np.nan, np.nan], [1.5, np.nan, np.nan]]
    )


def test_the_slope_is_that_of_least_squares_on_the_sizes_with_a_risk():
    risks = np.array([0.9, np.nan, 0.35, 0.1])
    known = [0, 2, 3]
    expected = sm.OLS(np.log(risks[known]), sm.add_constant(np.log(SIZES[known]))).fit().params

    slope = inference.slope(SIZES, risks, np.full(4, np.nan), np.ones(4), risks)

    assert_allclose(slope, [expected[1], np.nan, np.nan])
    assert_allclose(inference.least_squares(np.log(SIZES[known]), np.log(risks[known])), expected)


def test_a_contrast_of_two_has_welchs_interval():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 1, 5), rng.normal(1, 3, 12)
    means, variances = np.array([(z.mean(), stats.sem(z) ** 2) for z in (x, y)]).T
    zero = np.zeros(2)

    actual = inference.log_contrast(
        np.array([1, -1]), Logs(means, variances, zero, np.array([5, 12]), zero, zero)
    )

    assert_allclose(actual[1:], stats.ttest_ind(x, y, equal_var=False).confidence_interval())


def intervals(rng, n, spreads, shared=0.2):
    """Each kind of interval with its truth. The risks lie on no line."""
    risks = SIZES**-0.5 + 0.01
    a, b = errors(rng, (TRIALS, 4, n), (risks[:, None], 0.7 * risks[:, None]), spreads, shared)
    paired = Paired.of(a, b)
    return [
        (inference.mean_interval(a.mean(-1), stats.sem(a, -1), np.array(n), a.min(-1)), risks),
        (paired.difference(), 0.3 * risks),
        (paired.ratio(), 1 / 0.7),
        (fitted_slope(a), np.polyfit(np.log(SIZES), np.log(risks), 1)[0]),
        (inference.geometric_mean_ratio(paired), 1 / 0.7),
    ]


@pytest.mark.parametrize("n", [10, 50])
@pytest.mark.parametrize("spreads", [(0.3, 0.2), (1, 0.2), (1, 1)])
def test_intervals_cover_also_on_skewed_errors(n, spreads):
    found = intervals(np.random.default_rng(1), n, spreads)

    assert min(coverage(*pair) for pair in found) > 0.93


@pytest.mark.parametrize("n", [10, 50])
def test_on_nearly_normal_errors_intervals_are_hardly_wider_than_t_intervals(n, monkeypatch):
    def widths():
        found = intervals(np.random.default_rng(2), n, (0.25, 0.25), shared=0.15)
        return np.array([np.mean(x.high - x.low) for x, _ in found])

    ours = widths()
    monkeypatch.setattr(inference, "stretch", lambda mean, *_: np.zeros_like(mean))

    assert (ours / widths()).max() < 1.15


@pytest.mark.parametrize(("settings", "n"), [(4, 10), (40, 3), (40, 10), (200, 3)])
def test_the_geometric_means_interval_covers_though_one_method_is_noisier(settings, n):
    rng = np.random.default_rng(3)
    ratios = rng.lognormal(0.5, 1, (settings, 1))
    a, b = errors(rng, (TRIALS, settings, n), (ratios, 1.0), (0.4, 0.1))

    interval = inference.geometric_mean_ratio(Paired.of(a, b))

    assert_allclose(interval.value, stats.gmean(a.mean(-1) / b.mean(-1), axis=-1))
    assert 0.925 < coverage(interval, stats.gmean(ratios.ravel())) < 0.99


def test_the_geometric_means_interval_holds_up_under_heavy_skew():
    a, b = errors(np.random.default_rng(6), (TRIALS, 40, 3), (1.0, 0.7), (1.0, 0.2))

    # The delta method, in place of the jackknife, covers 66% here.
    assert coverage(inference.geometric_mean_ratio(Paired.of(a, b)), 1 / 0.7) > 0.87


def winners(answers, tmp_path, save):
    """Each setting's, from answers by setting, method and replicate."""
    index = pd.MultiIndex.from_product(map(range, answers.shape))
    errors = index.to_frame(index=False, name=["sample_size", "method", "replicate"]).assign(
        target="T", dimension=1, network=None, status="ok", selected=True
    )
    errors = errors.assign(test_error=answers.ravel(), method=errors["method"].astype(str))
    return Analysis(Results(save(tmp_path, errors, facts=False))).risks.winners


@pytest.mark.parametrize("methods", [2, 5])
def test_among_equal_methods_a_winner_is_as_rare_as_the_level(methods, tmp_path, save):
    answers = errors(np.random.default_rng(4), (1000, 10), [1.0] * methods, [0.3] * methods)

    assert winners(np.stack(answers, axis=1), tmp_path, save).any(axis=1).mean() < 0.06


def test_a_winner_is_one_that_passes_scipys_test_against_each_rival(tmp_path, save):
    rng = np.random.default_rng(5)  # So little spread gives no stretch to speak of.
    answers = np.stack(errors(rng, (200, 6), (1, 1.03, 1.04), [0.015] * 3, shared=0.02), axis=1)
    tests = stats.ttest_rel(answers[:, :, None], answers[:, None], axis=-1, alternative="less")
    expected = (tests.pvalue < 0.025).sum(axis=-1) == 2

    assert 20 < expected.sum() < 180
    assert np.array_equal(winners(answers, tmp_path, save), expected)
