"""Density estimators. Each is imported only when it is asked for."""

BUILTIN = {
    "KDE": "simstudy.estimators.kde:KDE",
    "SD": "simstudy.estimators.two_step:SD",
    "FD": "simstudy.estimators.two_step:FD",
    "boundary-kde": "simstudy.estimators.boundary_kde:BoundaryKDE",
    "lindsey": "simstudy.estimators.lindsey.method:Lindsey",
    "vine": "simstudy.estimators.vine:Vine",
    "gaussian-mixture": "simstudy.estimators.gaussian_mixture:GaussianMixture",
}
