import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simstudy.networks import Network, Recipe, Training, train


def dense(parameters, x):
    for matrix, bias in zip(parameters.weights, parameters.biases, strict=False):
        x = np.maximum(x @ matrix + bias, 0)
    return (x @ parameters.weights[-1])[:, 0]


@pytest.mark.parametrize("seed", range(30))
def test_sparse_prediction_matches_the_definition(seed):
    rng = np.random.default_rng(seed)
    dimension, depth, width = rng.integers(1, [6, 5, 20])
    parameters = Recipe(dimension, depth, width, 10, 10, dtype="float64").initial(rng)
    for matrix in parameters.weights:
        matrix *= rng.random(matrix.shape) < rng.choice([0, 0.1, 0.3, 1], p=[0.05, 0.25, 0.4, 0.3])
    x = rng.normal(size=(rng.choice([0, 1, 128, 300]), dimension))

    assert_allclose(
        Network.from_parameters(parameters).predict(x), dense(parameters, x), atol=1e-13
    )


def test_diagnostics_follow_their_definitions(regression):
    recipe = Training(epochs=100, dtype="float64", depth=3).recipe(4, 200, 200)
    x, y = regression(recipe, scale=30)

    network = train(recipe, x, y, np.random.default_rng(0))

    parameters, found = network.parameters(), network.diagnostics
    assert found["train_error"] == pytest.approx(np.mean((dense(parameters, x) - y) ** 2))
    assert found["penalty"] == pytest.approx(1e-4 * np.square(parameters.weights[1:3]).sum())
    assert found["weights_above_one"] == sum((abs(w) > 1).sum() for w in parameters.weights) > 0


def test_a_restored_network_predicts_the_same_bits_within_its_bound(regression):
    recipe = Training(epochs=50, depth=2, output_bound=1.1).recipe(4, 200, 200)
    x, y = regression(recipe)
    network = train(recipe, x, y, np.random.default_rng(0))

    restored = Network.restore(network.dump())

    assert_array_equal(restored.predict(x), network.predict(x))
    assert restored.predict(x).min() < restored.predict(x).max() == 1.1


def test_points_of_another_dimension_are_refused(regression):
    recipe = Training(epochs=1).recipe(4, 200, 200)
    network = train(recipe, *regression(recipe), np.random.default_rng(0))

    with pytest.raises(ValueError, match=r"\(n, 4\)"):
        network.predict(np.zeros((5, 3)))
