"""Regression on points of R^d, and what regression on paths shares with it."""

from simstudy.regressions.truths import Regression

TRUTHS = {
    name: f"simstudy.regressions.truths:{name.title().replace('-', '')}"
    for name in [
        *["linear", "friedman1", "friedman2", "friedman3", "additive", "single-index"],
        *["composition", "blocks", "bumps", "heavisine", "doppler"],
    ]
}

METHODS = {
    "network": "simstudy.regressions.methods:Networks",
    "knn": "simstudy.regressions.methods:NearestNeighbours",
    "nadaraya-watson": "simstudy.regressions.methods:NadarayaWatson",
    "linear": "simstudy.regressions.methods:LeastSquares",
    "gaussian-process": "simstudy.regressions.methods:GaussianProcess",
}

__all__ = ["Regression"]
