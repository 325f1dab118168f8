"""Density estimation: the kind of study, its truths and its methods."""

from simstudy.densities.methods import BUILTIN
from simstudy.lazy import exports

__getattr__, __dir__ = exports(__name__, BUILTIN.values())
