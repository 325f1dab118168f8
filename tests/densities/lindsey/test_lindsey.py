"""`lindsey` as a whole, on densities whose form is known."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from simstudy.densities.methods.lindsey.features import coordinates
from simstudy.densities.methods.lindsey.method import Lindsey


def fit(x, **options):
    return Lindsey(**options).fit(x, np.random.default_rng(0))


def bell(n, rng):
    x = rng.beta(2, 6, (n, 1))
    return x, stats.beta.pdf(x[:, 0], 2, 6)


def ridge(n, rng):
    parent, noise = rng.random(n), rng.beta(2, 2, n)
    child = 0.8 * (2 * parent - 1) ** 2 + 0.2 * noise
    return np.column_stack([child, parent]), stats.beta.pdf(noise, 2, 2) / 0.2


def triple(n, rng):
    """All pairs are independent, so no tree does better than the uniform density."""
    x = rng.random((n, 3))
    flip = rng.random(n) > (1 + (2 * x - 1).prod(axis=1)) / 2
    x[flip, 2] = 1 - x[flip, 2]
    return x, 1 + (2 * x - 1).prod(axis=1)


def clusters(n, rng):
    shapes = np.array([[3, 9, 3, 9], [9, 3, 3, 9], [9, 9, 9, 3]])
    a = shapes[rng.integers(3, size=n)]
    x = rng.beta(a, 12 - a)
    return x, np.mean([stats.beta.pdf(x, s, 12 - s).prod(axis=1) for s in shapes], axis=0)


@pytest.mark.parametrize(
    ("draw", "bound"), [(bell, 0.004), (ridge, 0.03), (triple, 0.006), (clusters, 0.03)]
)
def test_divergence_from_the_truth_is_small(draw, bound):
    rng = np.random.default_rng(1)
    estimate = fit(draw(3000, rng)[0])
    x, truth = draw(20_000, rng)

    # The uniform density is at 0.6, 1.7, 0.02 and 1.9. Below 0, the mass would exceed 1.
    assert -0.001 < np.log(truth / estimate.pdf(x)).mean() < bound


@pytest.mark.parametrize("draw", [ridge, clusters])
def test_estimate_is_positive_with_mass_one(draw):
    estimate = fit(draw(400, np.random.default_rng(2))[0][:, :2])
    nodes = (np.arange(700) + 0.5) / 700
    mesh = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)

    density = estimate.pdf(mesh)

    assert density.min() > 0
    assert density.mean() == pytest.approx(1, abs=1e-3)  # the midpoint rule's error


def test_noise_is_not_taken_for_structure():
    rng = np.random.default_rng(3)
    estimate = fit(rng.random((500, 10)))

    # One unshrunk coefficient for each margin and pair would cost 55 / 500.
    assert ((estimate.pdf(rng.random((5000, 10))) - 1) ** 2).mean() < 0.025


def test_a_parent_comes_before_the_child_that_it_shifts():
    (chain,) = fit(ridge(1000, np.random.default_rng(4))[0], orders=1, max_clusters=1).chains

    child = chain.conditionals[-1]
    assert (child.j, coordinates(child.frame.regressors)) == (0, {1})


def test_rounded_values_give_no_comb():
    x = np.round(bell(3000, np.random.default_rng(5))[0] * 20) / 20
    estimate = fit(x)

    on, between = estimate.pdf(np.array([[0.2], [0.225]]))
    assert on / between == pytest.approx(1, abs=0.15)


def test_density_is_bounded_on_the_faces_of_the_cube():
    z = np.random.default_rng(6).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 500)
    estimate = fit(stats.norm.cdf(z))

    corner, near = estimate.pdf(np.array([[0, 0], [1e-5, 1e-5]]))
    assert corner == pytest.approx(near, rel=0.5)


AWKWARD = {
    "copies": lambda u: np.column_stack([u[:, 0], u[:, 0], 1 - u[:, 0]]),
    "exact sum": lambda u: np.column_stack([u[:, :2], u[:, :2].mean(axis=1)]),
    "binary": lambda u: np.round(u[:, [0, 0, 1]]),
    "constant": lambda u: u * [1, 0, 0] + [0, 0, 1],
    "mostly zero": lambda u: u * (u[:, :1] > 0.7),
    "long tails": lambda u: u**25,
    "more columns than rows": lambda u: np.resize(u, (3, 12)),
}


@pytest.mark.parametrize("n", [2, 10, 80])
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("error")
def test_awkward_samples_give_a_finite_positive_density(name, n):
    rng = np.random.default_rng(7)
    x = AWKWARD[name](rng.random((n, 3)))
    points = np.vstack([x, rng.random((200, x.shape[1])), rng.integers(2, size=x.shape)])

    density = fit(x).pdf(points)

    assert np.isfinite(density).all()
    assert density.min() > 0


def test_values_survive_storage_and_do_not_depend_on_the_batch():
    rng = np.random.default_rng(8)
    method, estimate = Lindsey(), fit(clusters(600, rng)[0])
    x = rng.random((5000, 4))

    restored = method.restore(method.dump(estimate))

    assert len(estimate.chains) > 1
    assert_array_equal(restored.pdf(x[::-7]), estimate.pdf(x)[::-7])


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.full((1, 2), 0.5), "at least 2 points"),
        (np.full((9, 201), 0.5), "at most 200 dimensions"),
        (np.full((9, 2), 1.5), "only one value"),
    ],
)
def test_unusable_samples_are_refused_with_the_cause(x, cause):
    with pytest.raises(ValueError, match=cause):
        fit(x)
