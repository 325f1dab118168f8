"""The model of `simstudy fit` as a scikit-learn estimator."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from simstudy.contracts import Array
from simstudy.owndata.fitting import Observations, bounds_box
from simstudy.owndata.methods import NamedMethod


class DensityEstimator(DensityMixin, BaseEstimator):
    """A density estimate in the data's own units, by any built-in method.

    Parameters
    ----------
    method : str
        "lindsey", "vine", "gaussian-mixture", "boundary-kde", "KDE", "SD" or "FD".
    bounds : (low, high), list of such pairs, or dict, optional
        Where the columns can lie: one pair for all, one for each, or pairs by column name or
        position. None stands for no bound.
    options : dict, optional
        Options of the method.
    random_state : int, RandomState or Generator, optional
        An integer gives the model of `simstudy fit --seed`.

    Attributes
    ----------
    model_ : simstudy.owndata.model.Model
        The fitted density, as `load_model` returns it.
    """

    def __init__(
        self,
        method: str = "lindsey",
        bounds: Any = None,
        options: Mapping[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.bounds = bounds
        self.options = options
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to the rows of X. y is ignored."""
        choice = NamedMethod.build(self.method, self.options)
        x = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        names = [*getattr(self, "feature_names_in_", (f"x{j + 1}" for j in range(x.shape[1])))]
        box = bounds_box(_by_name(self.bounds, names), names)
        self.model_ = Observations(x, names, box, _seed(self.random_state)).fit(choice)
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """The log density at each row of X."""
        check_is_fitted(self)
        return self.model_.log_pdf(validate_data(self, X, dtype=np.float64, reset=False))

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The total log-likelihood of the rows of X, as for scikit-learn's `KernelDensity`."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw rows from the estimate."""
        check_is_fitted(self)
        return self.model_.sample(n_samples, _seed(random_state))


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


def _by_name(bounds: Any, names: list[str]) -> dict[str | None, tuple[float, float]]:
    try:
        if bounds is None or isinstance(bounds, Mapping):
            pairs = {k if isinstance(k, str) else names[k]: v for k, v in (bounds or {}).items()}
        elif all(np.ndim(item) == 0 for item in bounds):
            pairs = dict.fromkeys(names, bounds)
        else:
            pairs = dict(zip(names, bounds, strict=True))
        given = {name: (None, None) if pair is None else pair for name, pair in pairs.items()}
        return {
            name: (-np.inf if low is None else float(low), np.inf if high is None else float(high))
            for name, (low, high) in given.items()
        }
    except (TypeError, ValueError, IndexError):
        raise ValueError(
            f"bounds must be one pair (low, high), a list of {len(names)} pairs, or a dict of "
            f"pairs by column name or position, not {bounds!r}"
        ) from None
