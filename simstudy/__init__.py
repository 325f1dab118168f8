"""A runner for simulation studies in nonparametric statistics."""
