"""`lindsey` as a whole, on densities whose form is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from simstudy.densities.methods.lindsey.method import Lindsey

LINE, HALF = (-np.inf, np.inf), (0, np.inf)


def fit(x, box=None, **options):
    return Lindsey(**options).with_support(box).fit(x, np.random.default_rng(0))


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


def banana(n, rng):
    a, noise = rng.normal(0, 2, n), rng.normal(size=n)
    truth = stats.norm.pdf(a, 0, 2) * stats.norm.pdf(noise) / 0.5
    return np.column_stack([a**2 + 0.5 * noise, a]), truth


def funnel(n, rng):
    v, noise = rng.normal(size=n), rng.normal(size=n)
    truth = stats.norm.pdf(v) * stats.norm.pdf(noise) / np.exp(v)
    return np.column_stack([np.exp(v) * noise, v]), truth


def students(n, rng):
    parts = [stats.multivariate_t([m, 0], [[1, r], [r, 1]], 2) for m, r in [(0, 0.8), (9, -0.5)]]
    x = np.where(rng.random((n, 1)) < 0.5, *(part.rvs(n, rng) for part in parts))
    return x, (parts[0].pdf(x) + parts[1].pdf(x)) / 2


def lognormal(n, rng):
    normal = stats.multivariate_normal(cov=[[1, 0.7], [0.7, 1]])
    x = np.exp(normal.rvs(n, rng))
    return x, normal.pdf(np.log(x)) / x.prod(axis=1)


def cut_banana(n, rng):
    a = abs(rng.normal(size=n))
    child = stats.truncnorm(-(a**2) / 0.3, np.inf, a**2, 0.3)
    x = np.column_stack([a, child.rvs(random_state=rng)])
    return x, stats.halfnorm.pdf(a) * child.pdf(x[:, 1])


OFF_CUBE = [(banana, LINE), (funnel, LINE), (students, LINE), (lognormal, HALF), (cut_banana, HALF)]


@pytest.mark.parametrize(("draw", "box"), OFF_CUBE)
def test_divergence_off_the_cube_is_near_a_parametric_fits(draw, box):
    rng = np.random.default_rng(1)
    estimate = fit(draw(1000, rng)[0], box)
    x, truth = draw(20_000, rng)

    # A right model of k parameters is at k / 2000.
    assert -0.001 < np.mean(np.log(truth) - estimate.log_pdf(x)) < 0.03


@pytest.mark.parametrize(("draw", "box"), [(ridge, (0, 1)), (clusters, (0, 1)), *OFF_CUBE])
def test_mass_is_one_in_the_datas_units_and_draws_follow_the_density(draw, box):
    rng = np.random.default_rng(2)
    x = draw(300, rng)[0][:, :2]
    estimate = fit(x, box)
    # Cells that hold equal shares of the sample or are equally long, then ever longer ones.
    beyond, steps = np.geomspace(1e-3, 1e5, 80), np.linspace(0, 1, 220)
    edges = [
        np.sort(
            [
                *y.min() - beyond,
                *np.quantile(y, steps),
                *np.linspace(y.min(), y.max(), 221),
                *y.max() + beyond,
            ]
        )
        for y in x.T
    ]
    edges = [np.clip(edge, *box) for edge in edges]
    middles = np.meshgrid(*((edge[1:] + edge[:-1]) / 2 for edge in edges), indexing="ij")
    density = estimate.pdf(np.stack(middles, axis=-1).reshape(-1, 2)).reshape(600, 600)
    masses = density * np.outer(*map(np.diff, edges))
    expected = masses.reshape(10, 60, 10, 60).sum(axis=(1, 3))

    draws = estimate.sample(40_000, rng)

    assert density.min() > 0
    assert masses.sum() == pytest.approx(1, abs=3e-3)  # the midpoint rule's error
    counts = np.histogram2d(*draws.T, [edge[::60] for edge in edges])[0]
    assert (abs(counts - 40_000 * expected) < 4 * np.sqrt(40_000 * expected) + 12).all()


@pytest.mark.parametrize("draw", [banana, funnel, students, lognormal])
@pytest.mark.filterwarnings("error")
def test_log_density_is_finite_however_far_out(draw):
    estimate = fit(draw(200, np.random.default_rng(3))[0], LINE)
    far = [0, *(sign * 10.0**k for sign in (-1, 1) for k in (3, 12, 80, 290))]

    assert np.isfinite(estimate.log_pdf([[a, b] for a in far for b in far])).all()


@pytest.mark.parametrize(
    ("truth", "box", "bound"),
    [
        (stats.expon(scale=2), HALF, 0),
        (stats.halfnorm(), HALF, 0),
        (stats.weibull_max(1, loc=3), (-np.inf, 3), 3),
        (stats.truncexpon(8, scale=1 / 8), (0, 1), 0),
    ],
)
def test_density_does_not_dip_at_a_bound_where_it_is_highest(truth, box, bound):
    samples = [truth.rvs((800, 1), random_state=seed) for seed in range(20)]

    ratios = [fit(x, box).pdf([[bound]])[0] / truth.pdf(bound) for x in samples]

    assert min(ratios) > 0.8
    assert max(ratios) < 1.3


def test_density_falls_at_a_bound_where_it_vanishes():
    x = stats.gamma(3).rvs((800, 1), random_state=0)

    assert fit(x, HALF).pdf([[0]])[0] < 0.01  # the mode is at 0.27


def test_far_apart_clusters_each_get_their_own_scale():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2300, 1)) + 1000 * rng.integers(2, size=(2300, 1))
    truth = np.log(stats.norm.pdf(x[300:], [0, 1000]).mean(axis=1))

    assert np.mean(truth - fit(x[:300]).log_pdf(x[300:])) < 0.04


def test_a_change_of_units_changes_the_density_by_its_jacobian_alone():
    x = banana(300, np.random.default_rng(4))[0]
    moved = x * [2.0**40, 2.0**-20] + [0, 1]

    assert_allclose(fit(moved).log_pdf(moved) + 20 * np.log(2), fit(x).log_pdf(x), atol=0.01)


def test_noise_is_not_taken_for_structure():
    rng = np.random.default_rng(3)
    estimate = fit(rng.random((500, 10)))

    # One unshrunk coefficient for each margin and pair would cost 55 / 500.
    assert ((estimate.pdf(rng.random((5000, 10))) - 1) ** 2).mean() < 0.025


def test_a_parent_comes_before_the_child_that_it_shifts():
    (chain,) = fit(ridge(1000, np.random.default_rng(4))[0], orders=1, max_clusters=1).components

    child = chain.conditionals[-1]
    assert (child.j, child.frame.parents) == (0, {1})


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
@pytest.mark.parametrize("box", [(0, 1), HALF, LINE])
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("error")
def test_awkward_samples_give_a_finite_positive_density(name, box, n):
    rng = np.random.default_rng(7)
    x = AWKWARD[name](rng.random((n, 3)))
    points = np.vstack([x, rng.random((200, x.shape[1])), rng.integers(2, size=x.shape)])
    if box != (0, 1) and not np.ptp(x, axis=0).all():
        with pytest.raises(ValueError, match="only one value"):
            fit(x, box)
        return

    estimate = fit(x, box)

    assert np.isfinite(estimate.log_pdf(points)).all()
    assert np.isfinite(estimate.log_pdf(estimate.sample(50, rng))).all()


@pytest.mark.parametrize(("draw", "box"), [(clusters, (0, 1)), *OFF_CUBE])
def test_values_survive_storage_and_do_not_depend_on_the_batch(draw, box):
    rng = np.random.default_rng(8)
    method, estimate = Lindsey(), fit(draw(400, rng)[0], box)
    x = draw(9000, rng)[0]

    restored = method.restore(method.dump(estimate))

    assert_array_equal(restored.pdf(x[::-7]), estimate.pdf(x)[::-7])
    assert restored.pdf(x[:1]) == estimate.pdf(x)[0]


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
