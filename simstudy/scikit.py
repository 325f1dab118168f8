"""scikit-learn's estimators as methods, with repeatable fits."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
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


def is_scikit_learn(method: Any) -> bool:
    """Whether `method` follows scikit-learn's conventions, and not simstudy's."""
    return (
        hasattr(method, "get_params")
        and (hasattr(method, "score_samples") or hasattr(method, "predict"))
        and not hasattr(method, "pdf")
        and "rng" not in inspect.signature(method.fit).parameters
    )


def estimator_type(estimator: Any) -> str | None:
    """What an estimator says that it is, such as "regressor"; a user's own need not say."""
    from sklearn.utils import get_tags

    return get_tags(estimator).estimator_type if hasattr(estimator, "__sklearn_tags__") else None


def transforms_first(estimator: Any) -> bool:
    """Whether it is, or holds, a Pipeline with a step before the last."""
    parts = [estimator, *estimator.get_params().values()]
    return any(hasattr(part, "named_steps") and len(part.steps) > 1 for part in parts)


@dataclass
class ScikitLearnMethod:
    """An estimator as a method. `Kind.adapt` makes it."""

    estimator: Any
    kind: str
    wrap: Callable[[Any], Any] = lambda model: model
    """Makes the kind's sort of estimate of a fitted model."""

    def fit(self, *arguments: Any) -> Any:
        *sample, rng = arguments
        model = seeded_clone(self.estimator, rng)
        model.fit(*sample)
        return self.wrap(model)
