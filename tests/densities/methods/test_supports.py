"""Every built-in method off the unit cube."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import simstudy
from simstudy.densities import FD, KDE
from simstudy.densities.kind import DensityTarget
from simstudy.densities.methods import BUILTIN
from simstudy.densities.methods.calibration import CrossValidation

QUICK = {name: {"networks": 2, "epochs": 60, "budget": 10_000} for name in ("SD", "FD")}
LAWS = {
    "line": stats.t(2, 100, 15),
    "half-line": stats.gamma(1.2, 0, 1e-3),
    "interval": stats.beta(1, 2, -4, 10),
}


def method(name, **options):
    return simstudy.estimator(name, **QUICK.get(name, {}), **options)


def quadrature(law):
    """Cells in the data's units that hold all but 1e-12 of the law: midpoints and edges."""
    edges = np.unique(law.ppf(stats.norm.cdf(np.linspace(-7, 7, 4001))))
    return (edges[:-1, None] + edges[1:, None]) / 2, edges


@pytest.mark.parametrize("support", LAWS)
@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in BUILTIN] + [("KDE", {"kernel": "product", "order": k}) for k in (1, 3)],
)
def test_mass_draws_and_data_form(name, options, support):
    law, rng = LAWS[support], np.random.default_rng(0)
    built = method(name, **options).with_support(law.support())
    estimate = built.fit_density(law.rvs((300, 1), random_state=rng), rng)
    x, edges = quadrature(law)

    values = estimate.pdf(x)

    cdf = np.r_[0, np.cumsum(values * np.diff(edges))]
    assert cdf[-1] == pytest.approx(1, abs=0.005)
    assert values.min() > 0
    assert abs(cdf - law.cdf(edges)).max() < (0.25 if name in QUICK else 0.08)
    draws = estimate.sample(5000, rng)[:, 0]
    assert stats.kstest(draws, partial(np.interp, xp=edges, fp=cdf)).pvalue > 1e-3
    assert_array_equal(built.restore(estimate.dump()).pdf(x), values)
    if support == "line":
        assert np.isfinite(estimate.log_pdf(np.array([[-1e300], [1e30]]))).all()
    else:
        assert estimate.pdf(edges[:1, None] - 1e-3) == 0


def test_radial_draws_have_the_kernels_distances():
    estimate = KDE(bandwidth=2.0).fit(np.full((1, 3), 7.0))
    radii = np.linalg.norm(estimate.sample(5000, np.random.default_rng(0)) - 7, axis=1) / 2
    assert stats.kstest(radii, lambda r: (5 * r**3 - 3 * r**5) / 2).pvalue > 1e-3


@pytest.mark.parametrize("calibration", ["sample", "fresh"])
def test_kde_follows_the_scale_of_the_data(calibration):
    law, rng = stats.multivariate_normal([100, 100], 225), np.random.default_rng(0)
    x, new = law.rvs(500, rng), law.rvs(4000, rng)
    built = KDE(calibration=calibration).with_support((-np.inf, np.inf))
    if calibrator := built.calibrator():
        built = built.with_calibration(calibrator([(law.rvs(200, rng),) for _ in range(5)]))
    ours, scott = built.fit(x).pdf(new), stats.gaussian_kde(x.T)(new.T)
    assert np.mean((ours - law.pdf(new)) ** 2) < 1.5 * np.mean((scott - law.pdf(new)) ** 2)


def test_without_a_support_data_off_the_cube_are_on_the_whole_line():
    x = np.random.default_rng(0).normal(5, 1, (100, 2))
    told = KDE().with_support((-np.inf, np.inf))
    assert_array_equal(KDE().fit(x).pdf(x), told.fit(x).pdf(x))


def test_the_support_is_no_option_and_the_cube_changes_nothing():
    x = np.random.default_rng(0).beta(2, 5, (100, 2))
    told = KDE(calibration="fresh").with_support((0, 1))
    assert told.model_dump() == KDE(calibration="fresh").model_dump()
    assert told.calibrator().model_dump() == {"kernel": "radial", "order": 1}
    assert told.calibrator()([(x,)]) == CrossValidation()([(x,)])


def test_members_and_their_mean_are_densities_in_the_datas_units():
    x = np.random.default_rng(0).normal(100, 15, (200, 1))
    built = FD(**QUICK["FD"], average=True)
    members = list(built.fit_members((x,), np.random.default_rng(1).spawn(2)))
    mean = built.combine([built.restore(built.dump(member)) for member in members])
    assert_array_equal(mean.pdf(x), built.fit(x, 1).pdf(x))
    assert_allclose(np.median(mean.pdf(x) / stats.norm.pdf(x[:, 0], 100, 15)), 1, rtol=0.3)


def test_a_target_tells_its_support():
    class Exponential:
        support = (0, np.inf)
        pdf = sample = staticmethod(print)

    told = DensityTarget(Exponential(), 2).inform(KDE())
    assert_array_equal(told.support_of(np.full((1, 2), 0.5)), [[0, 0], [np.inf, np.inf]])


@pytest.mark.parametrize(
    ("box", "message"),
    [((1, 0), "low < high"), (([0] * 3, 9), "3 coordinates"), ((0, 1), "2 of 2 points")],
)
def test_a_support_that_does_not_suit_is_refused(box, message):
    with pytest.raises(ValueError, match=message):
        KDE().with_support(box).fit([[2, 3], [4, 5]])
