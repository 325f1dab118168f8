"""Pruned ReLU networks: one recipe, and the engines that carry it out."""

from simstudy.networks.network import Network, train
from simstudy.networks.recipe import Recipe, Training

__all__ = ["Network", "Recipe", "Training", "train"]
