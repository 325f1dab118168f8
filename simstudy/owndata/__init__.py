"""Densities for a user's own data: `simstudy fit` and `simstudy predict`."""
