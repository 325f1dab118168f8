"""The selection rules against their definitions on explicit tensors, and what they achieve."""

import tracemalloc
from math import factorial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy.chaos import Asian, Chaos, Energy, Exp, FunctionalTarget, Holder, Sine, Step, cost
from simstudy.chaos.grid import cosine_basis, increments
from simstudy.chaos.kernels import GramKernel, TensorKernel
from simstudy.chaos.selection import paper_bandwidths, paper_majorant
from simstudy.chaos.smoothers import window

WIDTHS = [1 / 2, 1 / 4, 1 / 8, 1 / 16]


@pytest.fixture(params=[TensorKernel, GramKernel])
def either_form(request, monkeypatch):
    def forced(*setting):
        return request.param, cost.cheapest_form(*setting)[1]

    monkeypatch.setattr("simstudy.chaos.method.cheapest_form", forced)


@pytest.fixture
def sample(rng):
    paths, y = FunctionalTarget(Step(dimension=8, noise_ratio=0.1)).draw(400, rng)
    return paths, increments(np.asarray(paths)), y + 2


def risks(methods, functional, n, replicates):
    """Each method's mean error on the same samples."""
    target = FunctionalTarget(functional)
    samples = (target.draw(n, np.random.default_rng([n, r])) for r in range(replicates))
    errors = [[target.exact_error(method.fit(*sample)) for method in methods] for sample in samples]
    return np.mean(errors, axis=0)


@pytest.mark.usefixtures("either_form")
def test_fixed_is_the_published_estimator(sample, hermite_tensors, smoothed):
    paths, z, y = sample
    bandwidths = [0.2, 0.3, 0.5]
    expected = y.mean()
    for order, h in enumerate(bandwidths, 1):
        he = hermite_tensors(z, order)
        kernel = smoothed(window(8, h, 2).matrix, np.tensordot(y, he, 1) / 400)
        expected += np.tensordot(he, kernel, order) / factorial(order)

    estimate = Chaos(selection="fixed", bandwidth=bandwidths, kernel_order=2).fit(paths, y)

    assert_allclose(estimate.predict(paths), expected)
    assert_allclose(estimate.kernel(3), kernel * 8**1.5)


@pytest.mark.usefixtures("either_form")
@pytest.mark.parametrize("selection", ["cv", "refined", "cosine"])
def test_cross_validation_matches_its_definition(selection, sample, hermite_tensors):
    paths, z, y = sample
    if selection == "cosine":
        matrices = [(p := cosine_basis(8, rank)) @ p.T for rank in [1, 2, 3, 4, 6, 8]]
    else:
        matrices = [
            np.full((8, 8), 1 / 8),
            *(window(8, h, q).matrix for q in [0, 1] for h in WIDTHS),
        ]
    he = {order: hermite_tensors(z, order).reshape(400, -1) for order in [1, 2, 3]}
    powers = {1: matrices, 2: [np.kron(a, a) for a in matrices]}
    powers[3] = [np.kron(a, b) for a, b in zip(matrices, powers[2], strict=True)]

    def select(w, order, pilot):
        t = pilot + w @ he[order] / 400
        choices = [(0.0, 0 * t, 0.0)]
        for a in powers[order]:
            own = np.sum(he[order] @ a * he[order], axis=1) / factorial(order) / 400
            fit = (np.sum((a @ t) ** 2) - 2 * t @ a @ t) / factorial(order)
            choices.append((fit + 4 * np.mean(w**2 * own), a @ t, own))
        return min(choices, key=lambda choice: choice[0])[1:]

    mean, w = y.mean(), y - y.mean()
    fits = {order: select(w, order, 0) for order in he}
    if selection != "cv":
        r = w - sum(he[k] @ f / factorial(k) - w * own for k, (f, own) in fits.items())
        mean += r.mean()
        fits = {order: select(r - r.mean(), order, f) for order, (f, _) in fits.items()}

    estimate = Chaos(selection=selection).fit(paths, y)

    expected = mean + sum(he[k] @ f / factorial(k) for k, (f, _) in fits.items())
    assert_allclose(estimate.predict(paths), expected)
    assert_allclose(estimate.kernel(2).ravel(), 8 * fits[2][0], atol=1e-12)
    assert estimate.diagnostics["orders"] == " ".join(str(k) for k in he if fits[k][0].any())


@pytest.mark.usefixtures("either_form")
@pytest.mark.parametrize("factor", [0.2, 0.5, 0.75, 2])
def test_gl_matches_its_definition(factor, sample, hermite_tensors):
    paths, z, y = sample
    he = hermite_tensors(z, 2).reshape(400, -1) * (y - y.mean())[:, None]
    terms = {h: he @ np.kron(*[window(8, h, 0).matrix] * 2).T / 400 for h in WIDTHS}
    f = {h: term.sum(axis=0) for h, term in terms.items()}
    m = {h: factor * np.linalg.norm(term) for h, term in terms.items()}

    def criterion(h):
        gaps = [np.linalg.norm(f[k] - f[max(h, k)]) - m[k] - m[max(h, k)] for k in WIDTHS]
        return max(0, *gaps) + m[h]

    estimate = Chaos(selection="gl", orders=2, penalty=factor).fit(paths, y)

    assert estimate.diagnostics["bandwidth_2"] == min(WIDTHS, key=criterion)


@pytest.mark.parametrize(
    ("order", "s0", "sizes"),
    [(1, 0.5, [1, 2, 2, 3]), (2, 0.5, [0, 1, 0, 1]), (3, 0.5, [0] * 4), (3, 0.01, [0, 1, 0, 1])],
)
def test_sizes_of_the_papers_bandwidth_sets(order, s0, sizes):
    sets = [paper_bandwidths(n, order, s0) for n in [200, 1000, 5000, 25000]]

    assert [0 if empty else len(members) for members, empty in sets] == sizes
    assert_allclose([members[0] for members, _ in sets], np.exp([-2, -2, -3, -3]))


def test_the_papers_majorant_on_a_worked_example():
    # b = 6^2 2! 2^4 = 1152, 1 + 4 sqrt(2 log e^2) = 9 and n h^2 = 1152 / e^4.
    assert_allclose(paper_majorant(1152, 2, np.exp(-2), 1, 5.0), 5 / 2 * 9 * np.e**2)


def test_paper_reports_empty_sets_and_narrows_when_the_bias_shows(rng):
    sample = FunctionalTarget(Sine()).draw(200, rng)
    cautious = Chaos(selection="paper", mu4=1, norm_bound=1).fit(*sample).diagnostics
    bold = Chaos(selection="paper", mu4=0, norm_bound=1e-6).fit(*sample).diagnostics

    assert [cautious[f"empty_set_{order}"] for order in [1, 2, 3]] == [False, False, True]
    assert cautious["bandwidth_1"] == cautious["bandwidth_3"] == pytest.approx(np.exp(-2))
    assert bold["bandwidth_1"] == pytest.approx(np.exp(-5))


@pytest.mark.parametrize(
    ("options", "bandwidths", "kernel_order"),
    [
        ({"smoothness": [1, 2.5], "holder_constant": 2}, [4000 ** (-1 / 3), 4000 ** (-1 / 7)], 2),
        ({"smoothness": 2, "holder_constant": 0.01, "orders": 1}, [0.5], 1),
        ({"smoothness": 1, "theorem": 1, "p": 3}, [0.5, 0.5], 0),
        ({"smoothness": 1, "theorem": 1}, [0.036 ** (1 / 3), 0.036 ** (1 / 4)], 0),
    ],
)
def test_bandwidths_of_the_theorems(options, bandwidths, kernel_order, rng):
    estimate = Chaos(selection="theory", **options).fit(*FunctionalTarget(Sine()).draw(1000, rng))
    chosen = [v for name, v in estimate.diagnostics.items() if name.startswith("bandwidth")]

    assert_allclose(chosen, bandwidths)
    assert estimate.diagnostics["kernel_order_1"] == kernel_order


def slope(sizes, values):
    return np.polyfit(np.log(sizes), np.log(values), 1)[0]


def test_risk_falls_at_the_rate_of_theorem_2():
    methods = [Chaos(selection="theory", smoothness=s, orders=1) for s in (1, 2)]
    sizes = [500, 32000]
    found = [risks(methods, Sine(dimension=64), n, 40) for n in sizes]

    assert slope(sizes, found) == pytest.approx([-2 * s / (2 * s + 1) for s in (1, 2)], abs=0.05)


def expected_risk_on_energy(cells, n):
    """The closed-form risk at Theorem 2's bandwidths for s = 1 and Lambda = 2."""
    functional = Energy(dimension=cells)
    weights, directions = functional.ridges(2)
    f, variance = (directions.T * weights) @ directions, functional.variance
    a1, a2 = (window(cells, (4 * n) ** (-1 / (2 + order)), 0).matrix for order in [1, 2])
    s1, s2 = a1.T @ a1, a2.T @ a2

    def tilted(t):
        # E exp(t m) (|A1 Z|^2 + |A2 * He_2(Z)|^2 / 2). The weight turns Z into N(0, cov).
        cov = np.linalg.inv(np.eye(cells) - t * f)
        mass = np.exp(t * (1 - np.trace(f)) / 2) * np.sqrt(np.linalg.det(cov))
        b = s2 @ cov
        second = np.trace(b) ** 2 + 2 * np.sum(b * b.T) - 2 * np.sum(s2 * b) + np.sum(s2**2)
        return mass * (np.sum(s1 * cov) + second / 2)

    signal = (tilted(1e-3) - 2 * tilted(0) + tilted(-1e-3)) / 1e-6
    smooth = a2 @ f @ a2.T
    spread = 1.25 * variance + signal + 0.25 * variance * tilted(0) - np.sum(smooth**2) / 2
    return np.sum((smooth - f) ** 2) / 2 + spread / n


def test_risk_of_order_two_matches_a_closed_form_that_nears_the_rate_of_theorem_2():
    method = Chaos(selection="theory", smoothness=1, holder_constant=2, orders=2)
    sizes = [10**6, 10**7]

    (risk,) = risks([method], Energy(), 2000, 400)

    assert_allclose(risk, expected_risk_on_energy(32, 2000), rtol=0.05)
    large = [expected_risk_on_energy(1024, n) for n in sizes]
    # The terms of lower order fade only as n^(-1/6) against the leading one.
    assert -0.55 < slope(sizes, large) < -1 / 2


def test_refined_has_at_most_half_the_risk_of_the_papers_rule(functional_class):
    functional = functional_class()
    orders = max(order for order in [1, 2, 3] if functional.ridges(order))
    paper = Chaos(selection="paper", mu4=1, norm_bound=1.5, orders=orders)

    refined, published = risks([Chaos(selection="refined"), paper], functional, 1000, 20)

    assert refined < published / 2


@pytest.mark.parametrize("options", [{"penalty": 1}, {"kernel_order": 0, "orders": 2}])
def test_options_of_the_windows_imply_refined(options):
    assert Chaos(**options) == Chaos(selection="refined", **options)


def test_gl_follows_a_rough_kernel_as_far_as_its_bandwidths_reach():
    def chosen(smoothness, **options):
        target = FunctionalTarget(Holder(dimension=64, smoothness=smoothness))
        sample = target.draw(16_000, np.random.default_rng(0))
        return Chaos(selection="gl", orders=1, **options).fit(*sample).diagnostics["bandwidth_1"]

    assert chosen(0.25, min_bandwidth=0.01) < chosen(0.25) == 1 / 16
    assert chosen(0.25, min_bandwidth=0.01) < chosen(2, min_bandwidth=0.01)


def test_orders_beyond_three_lower_the_error_where_they_exist(rng):
    target = FunctionalTarget(Exp(dimension=4))
    sample = target.draw(50_000, rng)
    three, five = (Chaos(selection="cosine", orders=k).fit(*sample) for k in [3, 5])

    assert target.exact_error(five) < target.exact_error(three) / 2


def test_high_orders_build_no_large_tensor(rng):
    target = FunctionalTarget(Asian())
    sample = target.draw(200, rng)

    tracemalloc.start()
    estimate = Chaos(selection="fixed", bandwidth=0.5, orders=20).fit(*sample)
    error = target.exact_error(estimate)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert 0 < error < np.inf
    assert peak < 32**4 * 8
    with pytest.raises(ValueError, match="at most 16777216"):
        estimate.kernel(5)


def test_an_impossible_request_is_refused_before_any_work():
    with pytest.raises(ValueError, match="order 5 on 32 cells with 1000000 paths"):
        Chaos(selection="refined", orders=6).demand(32, 10**6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "paper"}, "needs mu4 and norm_bound"),
        ({"selection": "theory"}, "needs smoothness"),
        ({"selection": "fixed", "bandwidth": 0.6}, "less than or equal to 0.5"),
        ({"bandwidth": 0.25}, "no effect with selection bayes; it is for selection fixed"),
        ({"selection": "fixed", "bandwidth": [0.1, 0.2], "orders": 3}, "bandwidth gives 2"),
        ({"selection": "theory", "smoothness": 1, "theorem": 1, "orders": 2}, "leave out orders"),
        ({"selection": "theory", "smoothness": 1, "p": 4}, "use metrics"),
        ({"selection": "bayes", "penalty": 1}, "penalty has no effect with selection bayes"),
        ({"orders": 1000}, "less than or equal to 30"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Chaos(**options)
