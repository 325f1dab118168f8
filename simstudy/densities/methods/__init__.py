"""Density estimators. Each is imported only when it is asked for."""

BUILTIN = {
    "KDE": "simstudy.densities.methods.kde:KDE",
    "SD": "simstudy.densities.methods.two_step:SD",
    "FD": "simstudy.densities.methods.two_step:FD",
    "boundary-kde": "simstudy.densities.methods.boundary_kde:BoundaryKDE",
    "lindsey": "simstudy.densities.methods.lindsey.method:Lindsey",
    "vine": "simstudy.densities.methods.vine:Vine",
    "gaussian-mixture": "simstudy.densities.methods.gaussian_mixture:GaussianMixture",
}
