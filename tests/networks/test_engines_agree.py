"""The compiled engine against TensorFlow and tfmot, from the same weights and batch order.

TensorFlow's time goes into tracing each pruned layer and starting each epoch. So one case has the
paper's depth, and the others as few layers and epochs as show their point.
"""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from simstudy.networks import Recipe, Training, numba_engine, train


@pytest.fixture(scope="module")
def keras_engine():
    from simstudy.networks import keras_engine

    return keras_engine


def orders(recipe):
    return recipe.orders(np.random.default_rng(3))


@pytest.mark.parametrize(
    "recipe",
    [
        # The paper's network at n = 200. Its 7 batches end with one of 8 points.
        Training(epochs=60, dtype="float64").recipe(4, 200, 200),
        Training(epochs=20, dtype="float64", depth=2, pruning="budget").recipe(4, 200, 200),
        # SD at d = 12. Updates fall on an epoch's first step too, where pruned weights are 0.
        Training(epochs=29, dtype="float64", depth=2).recipe(12, 200, 100),
        # Masks updated every 100 steps, as in full-length training.
        Recipe(3, depth=2, width=5, points=840, budget=20, epochs=60, dtype="float64"),
        # A budget under one weight for each matrix.
        Recipe(2, depth=2, width=6, points=40, budget=1e-9, epochs=20, dtype="float64"),
    ],
    ids=["published", "budget", "split", "every-100-steps", "tiny-budget"],
)
def test_weights_and_masks_agree(recipe, keras_engine, regression, assert_same):
    x, y = regression(recipe)
    initial = recipe.initial(np.random.default_rng(2))

    expected = keras_engine.fit(recipe, x, y, initial, orders(recipe))
    actual = numba_engine.fit(recipe, x, y, initial, orders(recipe))

    assert len(recipe.schedule.updates(recipe.steps)) >= 4 and recipe.points % 32
    assert sum(mask.sum() for mask in expected.masks) == recipe.scheduled_weights
    assert_same(actual, expected, atol=1e-8)


def test_pruned_weights_compete_again_after_one_step(keras_engine, regression, assert_same):
    """Here the weights are so small that one step of Adam can outweigh a kept one."""
    recipe = Recipe(3, depth=2, width=12, points=200, budget=100, epochs=20, dtype="float64")
    x, y = regression(recipe)
    initial = recipe.initial(np.random.default_rng(2))
    for weights in initial.weights:
        weights *= 0.01

    actual = numba_engine.fit(recipe, x, y, initial, orders(recipe))

    assert_same(actual, keras_engine.fit(recipe, x, y, initial, orders(recipe)), atol=1e-8)


def test_bounded_weights_agree_and_hold(keras_engine, regression, assert_same):
    recipe = Recipe(1, 2, 3, 90, budget=1000, epochs=80, dtype="float64", bounded_weights=True)
    x, y = regression(recipe, scale=20)
    initial = recipe.initial(np.random.default_rng(4))

    actual = numba_engine.fit(recipe, x, y, initial, orders(recipe))

    assert_same(actual, keras_engine.fit(recipe, x, y, initial, orders(recipe)), atol=1e-8)
    assert max(np.abs(array).max() for array in actual.weights + actual.biases) == 1


def test_retired_units_change_nothing(keras_engine, regression, assert_same):
    recipe = Training(epochs=30, dtype="float64", depth=3, budget=50).recipe(4, 200, 200)
    x, y = regression(recipe)
    initial = recipe.initial(np.random.default_rng(2))
    dead = [0, 3, 4, 9, 10]
    for layer in range(3):
        initial.biases[layer][dead] = -3
        # The first and last matrices keep their dead weights, which must still be ranked.
        initial.weights[layer][:, dead] *= layer == 0
        initial.weights[layer + 1][dead] *= layer == 2
    trainer = numba_engine.Trainer(recipe, x, y, initial)

    actual = trainer.fit(orders(recipe))

    assert (trainer.net.live[1:-1] <= 10).all()
    assert np.count_nonzero(actual.weights[0][:, dead]) > 0
    expected = keras_engine.fit(recipe, x, y, initial, orders(recipe))
    assert_same(actual, expected, atol=1e-8, masks=False)


def test_skipping_silent_blocks_changes_nothing(keras_engine, regression, assert_same):
    recipe = Training(epochs=30, dtype="float64", depth=5, width=30).recipe(4, 200, 200)
    x, y = regression(recipe)
    initial = recipe.initial(np.random.default_rng(2))
    trainer = numba_engine.Trainer(recipe, x, y, initial)

    actual = trainer.fit(orders(recipe))

    net = trainer.net
    assert (net.live[1:-1] == 30).all() and (net.fired[2:-1] < 8).all()
    assert (net.heard < net.fired).any()
    assert_same(actual, keras_engine.fit(recipe, x, y, initial, orders(recipe)), atol=1e-8)


def test_keras_engine_repeats_itself(keras_engine, regression):
    recipe = Training(epochs=3, engine="keras", depth=2).recipe(2, 50, 50)
    x, y = regression(recipe)

    first, second = (train(recipe, x, y, np.random.default_rng(0)) for _ in range(2))
    compiled = train(replace(recipe, engine="numba"), x, y, np.random.default_rng(0))

    assert first.diagnostics == second.diagnostics
    assert first.diagnostics == pytest.approx(compiled.diagnostics, rel=1e-4)


@pytest.mark.parametrize("sizes", [[60, 225, 15], [636, 25281, 159]])
def test_schedule_is_tfmots(sizes, keras_engine):
    tf = keras_engine.tf
    recipe = Training().recipe(4, 25000, 25000)
    schedule, sizes = recipe.schedule, np.array(sizes)
    steps = schedule.updates(recipe.steps)[::7]
    decay = keras_engine.sparsity.PolynomialDecay(0.25, schedule.final, 0, 20 * 25000)

    sparsities = tf.stack([decay(tf.constant(step))[1] for step in steps])
    expected = tf.maximum(tf.round(sizes.astype("float32") * (1 - sparsities[:, None])), 1)

    np.testing.assert_array_equal(schedule.kept(steps, sizes), expected)


def test_keras_engine_works_after_the_user_has_loaded_keras_3():
    code = """
import tensorflow as tf
assert tf.keras.version().startswith("3.")
import numpy as np
from simstudy.networks import Training, train
rng = np.random.default_rng(0)
recipe = Training(epochs=5, engine="keras", depth=1, budget=20).recipe(2, 200, 200)
found = train(recipe, rng.random((200, 2)), rng.random(200), rng).diagnostics
assert found["nonzero_weights"] == found["scheduled_weights"] < recipe.sizes.sum()
gc.freeze()  # or the exit collects all of TensorFlow
"""
    clean = "import gc, os; gc.disable(); os.environ.pop('TF_USE_LEGACY_KERAS', None)\n"
    subprocess.run([sys.executable, "-c", clean + code], check=True)


@pytest.mark.parametrize("bound", [None, 0.05])
def test_exported_network_loads_in_keras_3(bound, regression, tmp_path):
    import keras

    recipe = Training(epochs=5, depth=3, output_bound=bound).recipe(4, 200, 200)
    x, y = regression(recipe)
    network = train(recipe, x, y, np.random.default_rng(0))

    network.save_keras(tmp_path / "network.keras")
    model = keras.saving.load_model(tmp_path / "network.keras")

    assert {type(layer) for layer in model.layers} == {keras.layers.Dense}
    np.testing.assert_allclose(np.asarray(model(x))[:, 0], network.predict(x), atol=1e-6)
