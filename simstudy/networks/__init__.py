"""Pruned ReLU networks: one recipe, and the engines that carry it out."""

from simstudy.networks.network import Network, train
from simstudy.networks.recipe import Recipe, Training

SHARED = {"training": "simstudy.networks:Training"}
"""For `Kind.shared`."""
COLUMNS = ("penalty", "nonzero_weights", "weight_budget", "weights_above_one", "collapsed")
"""For `Kind.diagnostics`."""
SECTIONS = ("simstudy.networks.report",)
"""For `ReportOptions.sections`."""

__all__ = ["Network", "Recipe", "Training", "train"]
