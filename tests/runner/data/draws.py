"""Scenarios and methods for the runner's tests. What they do is written to $TOY_LOG."""

import warnings

import numpy as np
from toys import log, pause


class Shifted:
    """Its mean's squared error has a relative spread of about 2 sd / (shift sqrt(n))."""

    def __init__(self, shift=1.0, sd=1.0):
        self.shift, self.sd, self.estimands = shift, sd, {"mean": 0.0}

    def sample(self, n, rng):
        return rng.normal(self.shift, self.sd, n)


class Careless(Shifted):
    def sample(self, n, rng):
        return np.random.normal(size=n)  # noqa: NPY002


def mean(data, rng):
    log("fit", data[0])
    pause()
    return {"estimate": data.mean()}


def jittered(data, rng):
    return {"estimate": data.mean() + rng.spawn(1)[0].normal()}


def now_and_then_global(data):
    return {"estimate": np.random.normal() if data[0] > 2.5 else 1.0}  # noqa: NPY002


def shaky(data, rng):
    if data[0] > 1:
        warnings.warn("did not converge", stacklevel=1)
    if (luck := rng.random()) < 0.2:
        raise ArithmeticError(f"unlucky: {luck}")
    return {"estimate": data.mean()}
