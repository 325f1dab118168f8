"""Regression on Brownian paths by Wiener chaos (Bertin and Klutchnikoff), with its baselines."""

from simstudy.lazy import exports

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

__getattr__, __dir__ = exports(
    __name__,
    [
        *FUNCTIONALS.values(),
        *METHODS.values(),
        "simstudy.chaos.covariates:Brownian",
        "simstudy.chaos.covariates:Diffusion",
        "simstudy.chaos.covariates:GeometricBrownian",
        "simstudy.chaos.covariates:OrnsteinUhlenbeck",
        "simstudy.chaos.functionals:Functional",
        "simstudy.chaos.plots:plot_kernels",
        "simstudy.chaos.kind:FunctionalTarget",
    ],
)
