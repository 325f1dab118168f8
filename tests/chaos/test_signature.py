"""The signature against its definition, and its ridge regression against scikit-learn."""

import numpy as np
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from simstudy.chaos import Asian, FunctionalTarget, Signature
from simstudy.chaos.signature import PENALTIES, signature


def iterated_integral(path, word):
    """Integrate cell by cell, where the integrand is a polynomial in the cell's own time."""
    pieces = [Polynomial(1)] * (len(path) - 1)
    for letter in word:
        value = 0
        for cell, rise in enumerate(np.diff(path)):
            pieces[cell] = value + pieces[cell].integ() * (rise if letter else 1 / len(pieces))
            value = pieces[cell](1)
    return value


def test_terms_are_the_iterated_integrals(rng):
    paths = rng.normal(size=(2, 4))
    words = [[place >> j & 1 for j in range(k)] for k in range(1, 5) for place in range(2**k)]

    expected = [[iterated_integral(path, word) for path in paths] for word in words]
    assert_allclose(signature(paths, 4), expected, atol=1e-13)


def test_depth_and_penalty_are_scikit_learns_leave_one_out(rng):
    paths, y = FunctionalTarget(Asian(dimension=8)).draw(90, rng)
    fits = {}
    for depth in range(1, 6):
        terms = signature(np.asarray(paths), depth).T
        terms = terms[:, np.ptp(terms, axis=0) > 0]
        terms = StandardScaler().fit(terms[:60]).transform(terms)
        ridge = RidgeCV(60 * PENALTIES).fit(terms[:60], y[:60])
        fits[ridge.best_score_] = depth, ridge.alpha_ / 60, ridge.predict(terms[60:])
    depth, penalty, expected = fits[max(fits)]

    # In any unit and from any start.
    estimate = Signature().fit(1e6 * paths[:60] + 7, y[:60])

    assert estimate.diagnostics["depth"] == depth
    assert_allclose(estimate.diagnostics["penalty"], penalty)
    assert_allclose(estimate.predict(1e6 * paths[60:] + 7), expected, atol=1e-8)
