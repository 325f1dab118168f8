import numpy as np
import pytest
from scipy.stats import kstest, uniform

from simstudy.networks import Training, train


@pytest.mark.parametrize(
    ("n", "depth", "width", "parameters", "steps"),
    [
        (200, 8, 15, 1770, 2800),
        (1000, 10, 32, 9696, 12800),
        (5000, 13, 71, 61770, 62800),
        (25000, 15, 159, 357114, 312800),
    ],
)
def test_the_papers_networks(n, depth, width, parameters, steps):
    recipe = Training().recipe(4, n, n)
    initial = recipe.initial(np.random.default_rng(0))

    assert (recipe.depth, recipe.width, recipe.steps) == (depth, width, steps)
    assert recipe.parameters == parameters == sum(a.size for a in initial.weights + initial.biases)
    assert (recipe.schedule.end_step, recipe.schedule.frequency) == (20 * n, 100)


def test_split_data_keeps_the_shape_and_halves_the_points():
    recipe = Training().recipe(4, 1000, 500)

    assert (recipe.depth, recipe.width) == (10, 32)
    assert recipe.budget == pytest.approx(2 * np.sqrt(500) * np.log(500))


def test_smoothness_sets_width_and_budget_unless_they_are_given():
    smooth = Training(smoothness=1).recipe(4, 1000, 1000)
    given = Training(smoothness=1, depth=2, width=7, budget=30).recipe(4, 1000, 1000)

    assert (smooth.width, smooth.budget) == (10, pytest.approx(20 * np.log(1000)))
    assert (given.depth, given.width, given.budget) == (2, 7, 30)


def test_initial_values_are_glorot_uniform():
    initial = Training().recipe(4, 25000, 25000).initial(np.random.default_rng(0))

    for values, limit in [
        (initial.weights[0], np.sqrt(6 / 163)),
        (initial.weights[1], np.sqrt(6 / 318)),
        (np.array(initial.biases), np.sqrt(3 / 159)),
    ]:
        assert kstest(values.ravel(), uniform(-limit, 2 * limit).cdf).pvalue > 1e-3


def diagnostics(n, regression, **options):
    recipe = Training(**options).recipe(4, n, n)
    return train(recipe, *regression(recipe), np.random.default_rng(0)).diagnostics


def test_the_published_schedule_stops_short_of_the_budget(regression):
    found = diagnostics(1000, regression)

    assert (found["scheduled_weights"], round(found["weight_budget"])) == (732, 437)
    assert 437 < found["nonzero_weights"] <= 732


@pytest.mark.parametrize("epochs", [1, 5, 400])
def test_the_budget_schedule_reaches_the_budget(epochs, regression):
    found = diagnostics(200, regression, pruning="budget", epochs=epochs)

    # The matrices' share of the budget, rounded in each of the 9.
    assert abs(found["nonzero_weights"] - found["weight_budget"] * 1650 / 1770) <= 4.5


def test_a_short_run_is_pruned_as_the_schedule_says(regression):
    found = diagnostics(200, regression, epochs=5)

    # 35 steps, of which the 34th is the last update, towards an end_step of 50.
    final = 1 - found["weight_budget"] / 1770
    sparsity = final + (0.25 - final) * (1 - 34 / 50) ** 3
    assert found["nonzero_weights"] == sum(round(n * (1 - sparsity)) for n in [60, *[225] * 7, 15])


def test_each_matrix_keeps_a_weight_under_any_budget(regression):
    found = diagnostics(200, regression, epochs=5, pruning="budget", budget=0.001)

    assert found["nonzero_weights"] == 9


def test_a_budget_that_holds_all_parameters_prunes_nothing(regression):
    assert diagnostics(200, regression, epochs=2, budget=1770)["nonzero_weights"] == 1650
