"""Pictures of estimated chaos kernels beside the true ones."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from simstudy.chaos.estimate import ChaosEstimate
from simstudy.chaos.kind import FunctionalTarget


def plot_kernels(estimate: ChaosEstimate, functional: Any = None) -> Figure:
    """Draw the estimated kernels of order 1 and 2, with the functional's own if one is given."""
    sources: dict[str, ChaosEstimate | FunctionalTarget] = {"estimated": estimate}
    if functional is not None:
        sources["true"] = truth = FunctionalTarget(functional, estimate.cells)
        if not truth.has_kernels:
            raise ValueError("the functional does not state its kernels; leave it out")
    figure = Figure(figsize=(3.5 * len(sources) + 4.2, 3.4), layout="constrained")
    curves, *maps = figure.subplots(1, len(sources) + 1)

    edges = np.linspace(0, 1, estimate.cells + 1)
    styles: list[dict[str, Any]] = [{"color": "#0072b2", "lw": 2}, {"color": "black", "ls": "--"}]
    for (label, source), style in zip(sources.items(), styles, strict=False):
        curves.stairs(source.kernel(1), edges, baseline=None, label=label, **style)
    curves.set(title="Order 1", xlabel="$t$", ylabel="$f_1(t)$", xlim=(0, 1))
    curves.legend(frameon=False)

    surfaces = {label: source.kernel(2) for label, source in sources.items()}
    limit = max(np.abs(surface).max() for surface in surfaces.values()) or 1.0
    for axes, (label, surface) in zip(maps, surfaces.items(), strict=True):
        image = axes.imshow(
            surface, origin="lower", extent=(0, 1, 0, 1), cmap="RdBu_r", vmin=-limit, vmax=limit
        )
        axes.set(title=f"Order 2, {label}", xlabel="$t_1$", ylabel="$t_2$")
    figure.colorbar(image, ax=maps, label="$f_2(t_1, t_2)$")
    return figure
