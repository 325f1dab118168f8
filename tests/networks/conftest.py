import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def regression():
    """Make noisy responses of a smooth function, in a recipe's shape and precision."""

    def make(recipe, scale=1.0):
        rng = np.random.default_rng(1)
        x = rng.random((recipe.points, recipe.dimension))
        y = 1 + np.sin(4 * x[:, 0]) * x[:, -1] + 0.1 * rng.standard_normal(len(x))
        return x.astype(recipe.dtype), (scale * y).astype(recipe.dtype)

    return make


@pytest.fixture
def assert_same():
    def check(actual, expected, atol, masks=True):
        for a, b in zip(
            actual.weights + actual.biases, expected.weights + expected.biases, strict=True
        ):
            assert_allclose(a, b, rtol=0, atol=atol)
        if masks:
            for a, b in zip(actual.masks, expected.masks, strict=True):
                assert_array_equal(a, b)

    return check
