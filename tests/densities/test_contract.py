"""What every density on the cube promises, on the entries of configs/families.yaml and the five."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

from simstudy.contracts import Density
from simstudy.densities.kind import DensityTarget

CONFIG = Path(__file__).parents[2] / "configs" / "families.yaml"
NAMED = "NBm", "NBs", "BTm", "BTs", "copula"
ENTRIES = {name: {"name": name} for name in NAMED}
ENTRIES |= {entry["name"]: entry for entry in yaml.safe_load(CONFIG.read_text())["densities"]}


@pytest.fixture(params=[(name, d) for name in ENTRIES for d in (4, 12)], ids=str)
def density(request, build):
    name, d = request.param
    return build(dimension=d, **ENTRIES[name])


@pytest.mark.parametrize("name", ENTRIES)
def test_mass_is_one_and_the_sampler_follows_the_pdf(build, name):
    # The paper's greater dimension, or one in which each list of the config comes round again.
    d = 12 if name in NAMED else 6
    target = DensityTarget(build(dimension=d, **ENTRIES[name]), d)

    assert target.problems(np.random.default_rng(0)) == []


def test_samples_lie_in_the_cube_and_repeat_with_their_seed(density):
    x = density.sample(300, np.random.default_rng(1))

    assert isinstance(density, Density)
    assert x.shape == (300, density.dimension)
    assert x.min() >= 0 and x.max() <= 1
    assert_array_equal(density.sample(300, 1), x)
    assert density.sample(0, 1).shape == (0, density.dimension)


def test_pdf_is_defined_everywhere(density):
    d = density.dimension
    x = np.concatenate([density.sample(4, 0), np.zeros((1, d)), np.ones((1, d)), np.eye(d)])
    inside = density.pdf(x[3:])
    x[:3, -1] = -1e-9, np.inf, np.nan
    x.flags.writeable = False

    assert np.isfinite(inside).all() and (inside >= 0).all()
    assert_allclose(density.pdf(x), [0, 0, np.nan, *inside], rtol=1e-14)
    assert_array_equal(density.pdf(x[:2].tolist()), [0, 0])
    assert density.pdf(x[:0]).shape == (0,)
    with pytest.raises(ValueError, match=rf"shape \(n, {d}\)"):
        density.pdf(x[:, 1:])


def test_a_density_survives_the_trip_to_a_worker(density):
    x = density.sample(50, 0)
    copy = pickle.loads(pickle.dumps(density))

    assert copy == density
    assert_array_equal(copy.sample(50, 0), x)
    assert_array_equal(copy.pdf(x), density.pdf(x))


def test_options_are_documented_and_rebuild_the_density(density):
    cls = type(density)

    assert all(field.description for field in cls.model_fields.values())
    if "components" not in cls.model_fields:
        assert cls(**density.model_dump(mode="json", exclude_defaults=True)) == density
