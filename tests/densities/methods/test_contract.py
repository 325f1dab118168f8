"""What every built-in density method must do."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from simstudy.contracts import Sized
from simstudy.densities.methods import BUILTIN

QUICK = {name: {"networks": 3, "epochs": 60, "budget": 10_000} for name in ("SD", "FD")}
OF_MASS_ONE = sorted(BUILTIN.keys() - {"KDE", "SD", "FD"})
SAMPLE = np.random.default_rng(0).beta(2, 2, (400, 2))
POINTS = np.random.default_rng(1).random((5000, 2))
SAMPLE.flags.writeable = POINTS.flags.writeable = False

every_method = pytest.mark.parametrize("name", BUILTIN)


def method(name):
    return simstudy.estimator(name, **QUICK.get(name, {}))


def fit(name, x):
    return method(name).fit(x, np.random.default_rng(2))


@cache
def fitted(name):
    return fit(name, SAMPLE)


@every_method
def test_is_declared_and_documented(name):
    built = method(name)
    assert built.kind == "density"
    assert built.version >= 1
    assert all(field.description for field in type(built).model_fields.values())
    assert isinstance(built, Sized)
    assert built.demand(4, 5000).seconds > 0


@every_method
def test_beats_the_uniform_density(name):
    truth = (6 * POINTS * (1 - POINTS)).prod(axis=1)
    values = fitted(name).pdf(POINTS)
    assert values.shape == (len(POINTS),)
    assert np.mean((values - truth) ** 2) < 0.5 * np.mean((1 - truth) ** 2)


@every_method
def test_a_seed_stands_for_its_generator(name):
    assert_array_equal(method(name).fit(SAMPLE, 2).pdf(POINTS), fitted(name).pdf(POINTS))


@every_method
def test_the_same_stream_gives_the_same_estimate_after_another_fit(name):
    built = method(name)
    built.fit(SAMPLE[:50] ** 2, np.random.default_rng(0))
    x = SAMPLE.copy()
    estimate = built.fit(x, np.random.default_rng(2))
    x[:] = 0.5  # the estimate must not look at the caller's array again
    assert_array_equal(estimate.pdf(POINTS), fitted(name).pdf(POINTS))


@every_method
def test_a_value_does_not_depend_on_the_other_points(name):
    estimate = fitted(name)
    pieces = [estimate.pdf(piece) for piece in np.split(POINTS, [0, 1, 38])]
    # pyvinecopulib's vector code rounds the last few points of a call in another way.
    assert_allclose(np.concatenate(pieces), estimate.pdf(POINTS), 1e-13 if name == "vine" else 0)


@every_method
def test_its_data_form_restores_it_exactly(name, tmp_path):
    state = fitted(name).dump()
    np.savez(tmp_path / "state.npz", allow_pickle=False, **state)
    with np.load(tmp_path / "state.npz") as archive:
        restored = simstudy.estimator(name).restore(dict(archive))
    assert_array_equal(restored.pdf(POINTS), fitted(name).pdf(POINTS))


@every_method
@pytest.mark.parametrize(
    "x",
    [SAMPLE[:8], SAMPLE[:60, :1], np.repeat(SAMPLE[:20], 3, axis=0), SAMPLE[:60].round()],
    ids=["eight points", "one dimension", "tied rows", "only corners"],
)
def test_awkward_samples_give_finite_estimates(name, x):
    assert np.isfinite(fit(name, x).pdf(np.vstack([x, POINTS[:100, : x.shape[1]]]))).all()


@every_method
def test_malformed_arrays_are_refused(name):
    with pytest.raises(ValueError, match="shape"):
        fit(name, SAMPLE[:, 0])
    with pytest.raises(ValueError, match="finite"):
        fit(name, np.vstack([SAMPLE, [np.nan, 0.5]]))
    with pytest.raises(ValueError, match="shape"):
        fitted(name).pdf(np.zeros((4, 3)))


@pytest.mark.parametrize("name", OF_MASS_ONE)
def test_is_a_density_on_the_cube(name):
    mid = (np.arange(150) + 0.5) / 150
    values = fitted(name).pdf(np.stack(np.meshgrid(mid, mid), axis=-1).reshape(-1, 2))
    assert values.min() >= 0
    assert values.mean() == pytest.approx(1, abs=0.01)
    assert fitted(name).pdf(np.array([[0.5, 1.01], [-3, 0.5]])).tolist() == [0, 0]
    with pytest.raises(ValueError, match="outside the support"):
        method(name).with_support((0, 1)).fit(2 * SAMPLE, 0)
