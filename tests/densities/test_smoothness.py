"""The exponents of section 4 of Bos and Schmidt-Hieber, worked out by hand."""

import pytest


def holder(smoothness):
    return {"name": "holder", "smoothness": smoothness}


def shifting(h):
    return {"root": holder(3), "conditionals": {"name": "shifting", "h": h}}


def product(margins):
    return {"name": "independent", "margins": margins}


SMOOTH, LIPSCHITZ = (-4 / 5, -1, -1 / 2), (-2 / 3, -1 / 2, -1 / 3)
ROUGH = (-1 / 2, -1 / 4, -1 / 5)
MIXING = {"root": holder(2), "conditionals": {"name": "mixing", "h": holder(3)}, "order": 2}


@pytest.mark.parametrize(
    ("name", "options", "exponents"),
    [
        *((name, {}, ROUGH) for name in ("NBm", "NBs", "BTm", "BTs", "copula")),
        ("independent", {"margins": [holder(2), holder(3)]}, SMOOTH),
        ("independent", {"margins": "bump"}, ROUGH),
        ("independent", {"margins": "ramp"}, (-1, -1 / 4, -1 / 5)),
        ("independent", {"margins": {"name": "beta", "a": 2, "b": 3.5}}, (-5 / 6, -1 / 2, -1 / 3)),
        ("fgm", {"margins": {"name": "linear", "heights": [0, 1, 0]}}, LIPSCHITZ),
        ("cliques", {"margins": holder(1)}, LIPSCHITZ),
        ("d-vine", {"margins": holder(2), "trees": {"name": "frank", "theta": 3}}, SMOOTH),
        ("c-vine", {"margins": holder(2), "trees": {"name": "clayton", "theta": 3}}, ()),
        ("markov-chain", MIXING, SMOOTH),
        ("markov-chain", MIXING | {"summary": "max"}, LIPSCHITZ),
        ("markov-chain", shifting("beta"), LIPSCHITZ),
        ("markov-chain", shifting("normal"), ()),  # it jumps inside the cube
        ("mixture", {"components": [product(holder(2)), product(holder(1))]}, LIPSCHITZ),
        ("mixture", {"components": [product(holder(2)), "NBm"], "weights": [1, 0]}, SMOOTH),
        ("mixture", {"components": ["NBm", "student"]}, ()),
    ],
)
def test_exponents_in_four_dimensions(build, name, options, exponents):
    rates = build(name, 4, **options).theoretical_rates()

    assert tuple(rates.values()) == pytest.approx(exponents)


def test_the_theorem_is_cited_only_where_the_density_vanishes_at_the_boundary(build):
    assert (
        "kernel step (Theorem 3.4)" in build("independent", 2, margins="bump").theoretical_rates()
    )
    assert "kernel step (boundary bias)" in build("NBs", 4).theoretical_rates()
