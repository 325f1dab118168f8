"""Each shortcut of the compiled engine against the plain kernel, where it really fires."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy.networks import Recipe, Training, train
from simstudy.networks.numba_engine import Trainer


def both(recipe, x, y, initial):
    """Train with and without shortcuts; return the first trainer and both results."""
    trainers = [Trainer(recipe, x, y, initial, shortcuts) for shortcuts in (True, False)]
    return trainers[0], *(one.fit(recipe.orders(np.random.default_rng(3))) for one in trainers)


def test_units_that_die_in_training_retire(regression, assert_same):
    recipe = Recipe(3, depth=3, width=13, points=70, budget=250, epochs=700, dtype="float64")
    x, y = regression(recipe)

    trainer, fast, plain = both(recipe, x, y, recipe.initial(np.random.default_rng(0)))

    assert (trainer.net.live[1:-1] < 13).all()
    assert_same(fast, plain, atol=1e-8, masks=False)


def test_a_silent_unit_that_pruning_can_revive_stays(regression, assert_same):
    recipe = Recipe(2, depth=1, width=4, points=64, budget=6, epochs=200, dtype="float64")
    x, y = regression(recipe)
    x = 0.5 + x / 2
    initial = recipe.initial(np.random.default_rng(0))
    # Silent on [1/2, 1]^2, until its small negative weight is pruned.
    initial.weights[0][:] = [[2, 1, 1, 1], [-0.4, 1, 1, 1]]
    initial.biases[0][0], initial.weights[1][0] = -1.81, 3

    _, fast, plain = both(recipe, x, y, initial)

    assert plain.weights[0][1, 0] == 0 and plain.biases[0][0] != -1.81
    assert_same(fast, plain, atol=1e-10)


def test_layers_sleep_in_a_collapsing_network(regression, assert_same):
    recipe = Recipe(12, depth=14, width=30, points=200, budget=500, epochs=600, dtype="float64")
    x, _ = regression(recipe)

    trainer, fast, plain = both(
        recipe, x, np.full(200, 0.1), recipe.initial(np.random.default_rng(3))
    )

    assert trainer.floor >= 2
    assert_same(fast, plain, atol=1e-8, masks=False)


def test_sleeping_layers_wake_with_their_moments_decayed(assert_same):
    recipe = Recipe(2, depth=3, width=5, points=9600, budget=1000, dtype="float64")
    x = np.random.default_rng(0).random((9600, 2))
    y = (np.arange(9600) >= 8000) * (1 + x[:, 0])  # no gradient at all for 250 steps
    initial = recipe.initial(np.random.default_rng(1))
    for matrix in initial.weights[1:]:
        matrix[:] = 0
    initial.biases = [np.abs(bias) for bias in initial.biases]

    trainers = [Trainer(recipe, x, y, initial, shortcuts) for shortcuts in (True, False)]
    for trainer in trainers:
        trainer.net.second_moments[:] = 1e-6
        trainer.run(iter([np.minimum(np.arange(9600), 7999)]), None)
    assert trainers[0].floor == 3
    for trainer in trainers:
        trainer.run(iter([np.arange(9600)]), None)

    fast, plain = (trainer.net.unpack() for trainer in trainers)
    assert trainers[0].floor == 0
    assert np.abs(plain.weights[0] - initial.weights[0]).max() > 1e-4
    assert_same(fast, plain, atol=1e-12)


def test_training_leaves_denormals_to_the_caller(regression):
    recipe = Training(epochs=2).recipe(4, 200, 200)

    train(recipe, *regression(recipe), np.random.default_rng(0))

    assert np.float32(1e-38) / np.float32(100) > 0


def test_a_generic_processor_trains_the_same_network(tmp_path):
    code = """
import numpy as np
from simstudy.networks import Training, train
rng = np.random.default_rng(0)
x = rng.random((200, 4))
network = train(Training(epochs=30, dtype="float64").recipe(4, 200, 200), x, x[:, 0], rng)
values = network.predict(x)
"""
    saving = f"import gc, sys; gc.disable(){code}np.save(sys.argv[1], values)"
    command = [sys.executable, "-c", saving, tmp_path / "generic"]

    exec(code, native := {})
    subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)

    assert native["values"].std() > 0.01
    assert_allclose(np.load(tmp_path / "generic.npy"), native["values"], atol=1e-8)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_loss_that_is_not_finite_is_an_error(value, regression):
    recipe = Training(epochs=3).recipe(4, 200, 200)
    x, y = regression(recipe)
    y[17] = value

    with pytest.raises(FloatingPointError, match="not finite"):
        train(recipe, x, y, np.random.default_rng(0))
