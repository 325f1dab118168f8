"""Each family against a closed form or quadrature, and the messages for bad options."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from simstudy.densities.kind import DensityTarget

X = np.random.default_rng(0).random((200, 4))
BETA = {"name": "beta", "a": 2, "b": 3}
beta = stats.beta(2, 3)


def test_independent_is_the_product_of_its_margins(build):
    density = build("independent", 4, margins=[BETA, "ramp"])
    expected = beta.pdf(X[:, ::2]).prod(axis=1) * (1 + (2 * X[:, 1::2] - 1) / 4).prod(axis=1)

    assert_allclose(density.pdf(X), expected)


def mixing(x, s):
    return (1 - s) * beta.pdf(x) + s * beta.pdf(1 - x)


def test_markov_chain_multiplies_its_transitions(build):
    shifting = {"name": "shifting", "h": BETA, "shift": 0.4}
    density = build("markov-chain", 4, root=BETA, conditionals=shifting)
    transitions = stats.beta.pdf(X[:, 1:], 2, 3, loc=0.4 * X[:, :-1], scale=0.6)

    assert_allclose(density.pdf(X), beta.pdf(X[:, 0]) * transitions.prod(axis=1))


def test_markov_chain_of_order_two(build):
    density = build("markov-chain", 4, order=2, conditionals={"name": "mixing", "h": BETA})
    a, b, c, d = X.T

    assert_allclose(density.pdf(X), mixing(b, a) * mixing(c, (a + b) / 2) * mixing(d, (b + c) / 2))


@pytest.mark.parametrize(
    ("summary", "join"), [("product", np.multiply), ("min", np.minimum), ("MAX", np.maximum)]
)
def test_bayesian_network_on_a_graph_that_is_not_in_order(build, summary, join):
    density = build(
        "bayesian-network",
        4,
        parents={0: [3, 1], 1: 2, 2: None},
        summary=summary,
        conditionals={"name": "mixing", "h": BETA},
    )
    a, b, c, d = X.T

    assert_allclose(density.pdf(X), mixing(a, join(b, d)) * mixing(b, c))
    assert DensityTarget(density, 4).problems(np.random.default_rng(0)) == []


def pair(theta, u, v):
    return 1 + theta * (1 - 2 * u) * (1 - 2 * v)


def vine_by_recursion(u, thetas, conditioning):
    """A vine's density as Aas et al. (2009) define it, with no value shared between edges."""

    def cdf(i, given):
        if not given:
            return u[:, i]
        (k,) = [k for k in given if conditioning(*sorted((i, k))) == given - {k}]
        a, b = cdf(i, given - {k}), cdf(k, given - {k})
        return a + thetas[min(i, k), max(i, k)] * a * (1 - a) * (1 - 2 * b)

    pairs = [
        pair(theta, cdf(i, conditioning(i, j)), cdf(j, conditioning(i, j)))
        for (i, j), theta in thetas.items()
    ]
    return np.prod(pairs, axis=0)


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("name", ["c-vine", "d-vine"])
def test_vine_matches_its_definition(build, name, count):
    rng = np.random.default_rng(1)
    x, trees = rng.random((50, 5)), [rng.uniform(-1, 1, 4 - k) for k in range(count)]
    edge, conditioning = {
        "c-vine": (lambda k, e: (k, k + 1 + e), lambda i, j: set(range(i))),
        "d-vine": (lambda k, e: (e, k + 1 + e), lambda i, j: set(range(i + 1, j))),
    }[name]
    thetas = {edge(k, e): theta for k, tree in enumerate(trees) for e, theta in enumerate(tree)}
    expected = beta.pdf(x).prod(axis=1) * vine_by_recursion(beta.cdf(x), thetas, conditioning)

    assert_allclose(build(name, 5, margins=BETA, trees=trees).pdf(x), expected, rtol=1e-11)


TERMS = [{"coordinates": [0, 1], "theta": 0.5, "step": 2}]
THREE_WAY = [{"coordinates": [3, 0, 1], "theta": -0.6}, {"coordinates": [1, 2], "theta": 0.4}]


def test_fgm_matches_its_formula(build):
    v = 1 - 2 * beta.cdf(X.T)
    copula = 1 - 0.6 * v[0] * v[1] * v[3] + 0.4 * v[1] * v[2]

    assert_allclose(
        build("fgm", 4, margins=BETA, terms=THREE_WAY).pdf(X), copula * beta.pdf(X).prod(axis=1)
    )
    v = 1 - 2 * X.T
    assert_allclose(build("fgm", 4, terms=TERMS).pdf(X), 1 + (v[0] * v[1] + v[2] * v[3]) / 2)


@pytest.mark.parametrize("seed", range(30))
def test_fgm_accepts_exactly_the_thetas_that_give_a_density(build, seed):
    subsets = [[0, 1], [0, 2], [1, 2], [0, 1, 2]]
    thetas = np.random.default_rng(seed).uniform(-0.3, 0.7, 4)
    terms = [{"coordinates": s, "theta": t} for s, t in zip(subsets, thetas, strict=True)]
    corners = np.array(list(product([-1, 1], repeat=3)))
    least = 1 + (thetas @ [corners[:, s].prod(axis=1) for s in subsets]).min()

    if least < 0:
        with pytest.raises(ValueError, match=f"the copula is {least:.3g}"):
            build("fgm", 3, terms=terms)
    else:
        assert build("fgm", 3, terms=terms).pdf((1 - corners) / 2).min() == pytest.approx(least)


TABLE = [[1, 0, 4], [2, 5, 0]]
POTENTIALS = [  # a cycle, so that elimination has to join coordinates that share no potential
    {"name": "ridge", "coordinates": [0, 1], "degree": 3, "step": 2},
    {"name": "interaction", "coordinates": [2, 1], "theta": -0.9, "power": 3},
    {"name": "table", "coordinates": [3, 0], "values": TABLE},
]


def potentials_by_formula(u):
    def basis(m, j):
        return stats.binom.pmf(np.arange(m + 1)[:, None], m, u[:, j])

    ridges = (basis(3, 0) * basis(3, 1)).sum(axis=0) * (basis(3, 2) * basis(3, 3)).sum(axis=0)
    table = np.einsum("ab,an,bn->n", TABLE, basis(1, 3), basis(2, 0))
    return ridges * pair(-0.9, u[:, 1], u[:, 2]) ** 3 * table


def test_cliques_are_normalised_exactly(build, quadrature):
    points, weights = quadrature(4, 4)  # exact for these degrees
    mass = weights @ potentials_by_formula(points)
    expected = beta.pdf(X).prod(axis=1) * potentials_by_formula(beta.cdf(X)) / mass

    assert_allclose(
        build("cliques", 4, margins=BETA, potentials=POTENTIALS).pdf(X), expected, 1e-11
    )


def test_a_chain_of_ridges_is_a_chain_of_bernstein_copulas(build):
    d = 700  # the product of the potentials alone underflows
    x = np.full((1, d), 0.5)

    value = build("cliques", d, potentials={"name": "ridge", "coordinates": [0, 1], "step": 1}).pdf(
        x
    )

    assert value == pytest.approx((3 * (1 / 16 + 1 / 4 + 1 / 16)) ** (d - 1), rel=1e-9)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cliques", {"potentials": POTENTIALS}),
        ("cliques", {"potentials": {"name": "interaction", "coordinates": [0, 1, 3], "power": 4}}),
        ("cliques", {"potentials": {"name": "ridge", "coordinates": [0, 1, 2], "step": 1}}),
        ("c-vine", {"trees": [1, -1, 1]}),
        ("d-vine", {"trees": [1, -1, 1]}),
        ("fgm", {"terms": THREE_WAY}),
        ("markov-chain", {"order": 2, "conditionals": {"name": "mixing", "h": BETA}}),
    ],
)
def test_sample_moments_match_quadrature(build, quadrature, name, options):
    density = build(name, 4, **options)
    points, weights = quadrature(4, 10)
    weights = weights * density.pdf(points)
    x = density.sample(200_000, 0)

    assert weights.sum() == pytest.approx(1, abs=1e-6)
    for subset in map(np.array, list(product([False, True], repeat=4))[1:]):
        values = (1 - 2 * x[:, subset]).prod(axis=1)
        expected = weights @ (1 - 2 * points[:, subset]).prod(axis=1)
        assert abs(values.mean() - expected) < 4.5 * stats.sem(values)


class Wide:
    """Uniform on [-1, 1]^4, with a formula that holds only there."""

    support = (-1, 1)

    def pdf(self, x):
        return np.full(len(x), 1 / 16)

    def sample(self, n, rng):
        return rng.uniform(-1, 1, (n, 4))


def test_mixture_of_a_builtin_a_mixture_and_a_plugin(build):
    inner = {"name": "mixture", "components": [{"name": "independent", "margins": BETA}, Wide()]}
    density = build("mixture", 4, components=["independent", inner], weights=[1, 3])
    expected = 1 / 4 + 3 / 8 * beta.pdf(X).prod(axis=1) + 3 / 8 / 16

    assert_allclose(density.pdf(X), expected)
    assert_allclose(density.pdf([[-0.5, 0, 0, 0], [2, 0, 0, 0]]), [3 / 8 / 16, 0])
    assert_allclose(density.support, [[-1] * 4, [1] * 4])
    assert DensityTarget(density, 4).problems(np.random.default_rng(0)) == []


def test_mixture_refuses_a_component_of_another_dimension(build):
    with pytest.raises(ValueError, match="NBm has dimension 3, not 4"):
        build("mixture", 4, components=[build("NBm", 3)])


def ridge(*coordinates, **options):
    return {"potentials": {"name": "ridge", "coordinates": coordinates, **options}}


def table(values):
    return {"potentials": {"name": "table", "coordinates": [0, 1], "values": values}}


@pytest.mark.parametrize(
    ("name", "d", "options", "message"),
    [
        ("independent", 3, {"margins": "ruff"}, "unknown margin 'ruff'.* uniform, ramp"),
        ("independent", 3, {"margins": "rouhg"}, "did you mean 'rough'"),
        ("independent", 3, {"margins": {"a": 2}}, "a margin needs a name"),
        ("independent", 3, {"margins": {"name": "normal", "maen": 0}}, "did you mean 'mean'"),
        ("independent", 3, {"margins": []}, "the list is empty"),
        ("independent", 1, {"margins": ["ramp", "cusp"]}, "2 entries, but there are only 1"),
        ("independent", 1, {"margins": {"name": "linear", "heights": [0, 0]}}, "all 0"),
        ("independent", 1, {"margins": {"name": "beta", "a": 0.5}}, "greater than or equal to 1"),
        ("independent", 65, {"margins": "rough"}, "the limit is 64"),
        ("NBm", 193, {}, "the limit is 64"),
        ("markov-chain", 3, {"conditionals": "shift"}, "did you mean 'shifting'"),
        ("markov-chain", 3, {"summary": "sum"}, "unknown summary 'sum'"),
        ("bayesian-network", 3, {"parents": "tree"}, "chain, star, binary-tree"),
        ("bayesian-network", 3, {"parents": [[], [0]]}, "each coordinate's parents"),
        ("bayesian-network", 3, {"parents": {1: [2], 2: [1]}}, "cycle 1 -> 2 -> 1"),
        ("bayesian-network", 3, {"parents": {1: [1]}}, "its own parent"),
        ("bayesian-network", 3, {"parents": {3: [0]}}, "count from 0 to 2"),
        ("bayesian-network", 3, {"parents": {1: [-1]}}, "no coordinate -1"),
        ("c-vine", 3, {"trees": [0.1, 0.2, 0.3]}, "dimension of at least 4"),
        ("d-vine", 3, {"trees": [[0.1, 0.2, 0.3]]}, "3 entries, but there are only 2 edges"),
        ("d-vine", 3, {"trees": 1.5}, "less than or equal to 1"),
        ("d-vine", 3, {"trees": {"name": "franc", "theta": 2}}, "did you mean 'frank'"),
        ("d-vine", 3, {"trees": "frank"}, "theta\n.*required"),
        ("c-vine", 3, {"trees": {"name": "clayton", "theta": -1}}, "greater than or equal to 0"),
        ("fgm", 3, {"terms": {"coordinates": [1, 1], "theta": 1}}, "occurs twice"),
        ("fgm", 3, {"terms": {"coordinates": [0, 1], "thetta": 1}}, "did you mean 'theta'"),
        ("fgm", 40, {"terms": TERMS}, "add up to at most 1"),
        ("cliques", 3, ridge(1, 3), "no coordinate 3"),
        ("cliques", 40, ridge(*range(40)), "65,536 coefficients"),
        ("cliques", 3, ridge(0, 1, degree=150, step=1), "degree 200"),
        ("cliques", 3, table([1, 2]), "one level of lists"),
        ("cliques", 3, table([[1, 2], [1]]), "equal length"),
        ("cliques", 3, table([[1, 2], [1, -1]]), "non-negative"),
        ("mixture", 3, {"components": ["NBm"], "weights": [1, 2]}, "1 components, but 2"),
        ("mixture", 3, {"components": ["NBm"], "weights": 0}, "all 0"),
        ("mixture", 3, {"components": [object()]}, "has no pdf method"),
    ],
)
def test_bad_options_are_refused_with_the_cause(build, name, d, options, message):
    with pytest.raises(ValueError, match=message):
        build(name, d, **options)
