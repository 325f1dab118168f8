"""Regression on Brownian paths by Wiener chaos (Bertin and Klutchnikoff), with its baselines."""

from pkgutil import resolve_name
from typing import Any

FUNCTIONALS = {
    "sine": "simstudy.chaos.functionals:Sine",
    "square": "simstudy.chaos.functionals:Square",
    "energy": "simstudy.chaos.functionals:Energy",
    "step": "simstudy.chaos.functionals:Step",
    "exp": "simstudy.chaos.functionals:Exp",
    "asian": "simstudy.chaos.functionals:Asian",
    "holder": "simstudy.chaos.functionals:Holder",
    "maximum": "simstudy.chaos.functionals:Maximum",
    "range": "simstudy.chaos.functionals:Range",
    "call": "simstudy.chaos.functionals:Call",
    "asian-call": "simstudy.chaos.functionals:AsianCall",
    "occupation": "simstudy.chaos.functionals:Occupation",
    "wave": "simstudy.chaos.functionals:Wave",
}

METHODS = {
    "chaos": "simstudy.chaos.method:Chaos",
    "knn": "simstudy.chaos.baselines:NearestNeighbours",
    "nadaraya-watson": "simstudy.chaos.baselines:NadarayaWatson",
    "linear": "simstudy.chaos.baselines:Linear",
    "signature": "simstudy.chaos.baselines:Signature",
    "gaussian-process": "simstudy.chaos.baselines:GaussianProcess",
}

_PUBLIC = {
    path.partition(":")[2]: path
    for path in [
        *FUNCTIONALS.values(),
        *METHODS.values(),
        "simstudy.chaos.covariates:Brownian",
        "simstudy.chaos.covariates:Diffusion",
        "simstudy.chaos.covariates:GeometricBrownian",
        "simstudy.chaos.covariates:OrnsteinUhlenbeck",
        "simstudy.chaos.functionals:Functional",
        "simstudy.chaos.plots:plot_kernels",
        "simstudy.chaos.kind:FunctionalTarget",
    ]
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that the two tables above cost nothing to read."""
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_PUBLIC[name])


def __dir__() -> list[str]:
    return sorted([*globals(), *_PUBLIC])
