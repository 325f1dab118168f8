"""Repeatable fits of scikit-learn's estimators."""

from typing import Any

from numpy.random import Generator


def seeded_clone(estimator: Any, rng: Generator) -> Any:
    """An unfitted copy, in which each `random_state` that was unset is drawn from rng."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    settings = copy.get_params() if hasattr(copy, "get_params") else {}
    for name in sorted(settings):
        if name.rpartition("__")[2] == "random_state" and settings[name] is None:
            copy.set_params(**{name: int(rng.integers(2**32))})
    return copy
