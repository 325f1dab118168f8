"""Planted errors are found and named, and correct densities pass."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from simstudy.densities import checks
from simstudy.densities.kind import DensityTarget


def problems(d, pdf, sample, **attributes):
    density = SimpleNamespace(pdf=pdf, sample=sample, **attributes)
    return DensityTarget(density, d).problems(np.random.default_rng(0))


def shrink_pools(monkeypatch):
    """For gross faults. What is found in these pools is found in the full ones."""
    monkeypatch.setattr(checks, "_POINTS", checks._POINTS // 4)


@pytest.mark.parametrize(("d", "mass"), [(4, 0.98), (4, 5000), (12, 1.02)])
def test_wrong_mass(build, d, mass):
    density = build("NBs", d)

    (found,) = problems(d, lambda x: mass * density.pdf(x), density.sample)

    assert float(found.split("total mass of about ")[1].split(",")[0]) == pytest.approx(mass, 0.01)


def fgm(*coordinates, theta):
    return "fgm", {"terms": {"coordinates": coordinates, "theta": theta}}


FLAT = "independent", {}
SLOPED = "independent", {"margins": ["uniform"] * 11 + [{"name": "ramp", "slope": 0.1}]}


@pytest.mark.parametrize(
    ("d", "sampler", "pdf", "message"),
    [
        (12, SLOPED, FLAT, "margin of coordinate 11"),
        (12, FLAT, SLOPED, "margin of coordinate 11"),
        (4, ("NBm", {}), ("BTm", {}), "dependence"),
        (4, ("NBs", {}), ("BTs", {}), "the pdf is 0 at"),
        (1, ("NBm", {}), ("NBm", {"path_seed": 1}), "margin of coordinate 0"),
        (12, fgm(2, 9, theta=0.15), FLAT, "dependence of coordinates 2 and 9"),
        (12, FLAT, fgm(0, 5, 11, theta=0.3), "dependence of coordinates 0, 5 and 11"),
        (4, fgm(0, 1, 2, 3, theta=0.6), FLAT, "dependence of coordinates 0, 1, 2 and 3"),
        (5, FLAT, fgm(*range(5), theta=1), "height of the density"),
        (20, fgm(2, 19, theta=0.3), FLAT, "dependence of coordinates 2 and 19"),
    ],
)
def test_wrong_margin_or_dependence(build, d, sampler, pdf, message):
    sampler, pdf = (build(name, d, **options) for name, options in (sampler, pdf))

    (found,) = problems(d, pdf.pdf, sampler.sample)

    assert found.startswith("sampler and pdf disagree") and message in found


def test_a_mode_that_the_sampler_forgets(build):
    modes = [{"name": "normal", "mean": mean, "sd": 0.05} for mean in (0.2, 0.8)]
    near, far = (build("independent", 2, margins=mode) for mode in modes)

    # The mass is right wherever the sampler goes.
    assert problems(2, lambda x: near.pdf(x) + 0.05 * far.pdf(x), near.sample) != []


def flat(x):
    return np.ones(len(x))


def uniform(n, rng):
    return rng.random((n, 2))


@pytest.mark.parametrize(
    ("pdf", "sample", "message"),
    [
        (flat, lambda n, rng: uniform(n, np.random.default_rng()), "two samples for one seed"),
        (flat, lambda n, rng: uniform(n, np.random.default_rng(1)), "same sample for two seeds"),
        (flat, lambda n, rng: np.array(sorted(uniform(n, rng).tolist())), "successive points"),
        (flat, lambda n, rng: uniform(n, rng).T, "sample returned shape (2, 8000)"),
        (flat, lambda n, rng: 1.1 * uniform(n, rng), "total mass of about 1.21"),
        (lambda x: np.log(2 * x[:, 0]), uniform, "not its log"),
        (lambda x: x[:, 0] / x[:, 0].mean(), uniform, "depends on the other points"),
        (lambda x: {}["oops"], uniform, "KeyError: 'oops'"),
    ],
)
def test_misbehaviour(pdf, sample, message, monkeypatch):
    shrink_pools(monkeypatch)

    (found,) = problems(2, pdf, sample)

    assert message in found


def test_a_log_pdf_that_is_not_the_log_of_the_pdf():
    assert problems(2, flat, uniform, log_pdf=flat) == ["log_pdf is not the logarithm of pdf"]


def test_a_density_whose_pdf_underflows_is_tested_through_its_logarithm(build):
    wide = build("normal-mixture", 4, means=0, sds=1e100)

    assert not wide.pdf(wide.sample(10, 0)).any()
    assert DensityTarget(wide, 4).problems(np.random.default_rng(0)) == []


def test_draws_outside_the_declared_support():
    (found,) = problems(2, flat, uniform, support=(0, [1, 0.5]))

    assert "outside its declared support" in found


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    ("law", "pdf", "support"),
    [
        (stats.norm(1000, 0.01), None, (-np.inf, np.inf)),
        (stats.cauchy(), None, (-np.inf, np.inf)),
        (stats.expon(), lambda x: np.exp(-x), (0, np.inf)),  # the formula is wrong below 0
        (stats.beta(0.5, 0.5), None, (0, 1)),
        (stats.uniform(-3, 10), lambda x: np.full(x.shape, 0.1), (-3, 7)),
    ],
)
def test_densities_off_the_cube_or_unbounded(law, pdf, support, declared, monkeypatch):
    def run(mass):
        return problems(
            2,
            lambda x: mass * (pdf or law.pdf)(x).prod(axis=1),
            lambda n, rng: law.rvs((n, 2), random_state=rng),
            support=support if declared else None,
        )

    assert run(1) == []
    shrink_pools(monkeypatch)
    assert "total mass of about 1.1," in run(1.1)[0]


def test_a_density_too_thin_to_test_is_neither_passed_nor_accused():
    width = 1e-5  # of 100 stripes

    def sample(n, rng):
        return (rng.integers(100, size=(n, 2)) + width * rng.random((n, 2))) / 100

    def pdf(x):
        return ((x * 100 + 1e-12) % 1 <= width + 2e-12).all(axis=1) / width**2

    (found,) = problems(2, pdf, sample)

    assert found.startswith("could not be tested: ")


@pytest.mark.parametrize(
    ("width", "verdict"), [(0.9, "total mass of about 1.02"), (0.5, "could not be tested")]
)
def test_two_percent_too_much_mass_in_a_concentrated_density_never_passes(width, verdict):
    """Each of 12 coordinates lies in a band that winds seven times with the one before it."""

    def sample(n, rng):
        x = rng.random((n, 12))
        for j in range(1, 12):
            x[:, j] = (7 * x[:, j - 1] + width * x[:, j]) % 1
        return x

    def pdf(x):
        return 1.02 * ((x[:, 1:] - 7 * x[:, :-1]) % 1 <= width).all(axis=1) / width**11

    (found,) = problems(12, pdf, sample)

    assert verdict in found
