"""Where on R^d an estimate is drawn beside the truth: along a line, or on a grid."""

from collections.abc import Callable

import numpy as np

from simstudy.contracts import Array
from simstudy.scoring import Points, View

Function = Callable[[Array], Array]


def views(pilot: Array, box: Array, truth: Function) -> list[View]:
    """A surface in two dimensions, and `slices` in any other.

    `pilot` is a sample that shows where the points lie, and `box` holds the support's two corners.
    """
    if pilot.shape[1] != 2:
        return slices(pilot, box, truth)
    x, y = (axis.ravel() for axis in np.meshgrid(*_ticks(pilot, box, 40).T))
    points = np.column_stack([x, y])
    return [View("Over x1 and x2", x, y, Points(points, truth(points)))]


def slices(pilot: Array, box: Array, truth: Function) -> list[View]:
    """Lines along the first two coordinates, through the pilot's most central point.

    The medians themselves would not do: between two modes they may lie where no point ever falls.
    """
    alone = pilot.shape[1] == 1
    ranks = pilot.argsort(axis=0).argsort(axis=0)
    centre = pilot[np.square(ranks - len(pilot) / 2).sum(axis=1).argmin()]
    found = []
    for axis, ticks in enumerate(_ticks(pilot, box, 512 if alone else 200).T[:2]):
        points = np.tile(centre, (len(ticks), 1))
        points[:, axis] = ticks
        name = "Along x" if alone else f"Along x{axis + 1}, through a central point"
        found.append(View(name, ticks, None, Points(points, truth(points))))
    return found


def _ticks(pilot: Array, box: Array, count: int) -> Array:
    """Equally spaced values (count, d) of each coordinate, none on the edge of the support.

    They cover the bulk of the pilot, short of a heavy tail, and reach an end of the support nearby.
    """
    first, lower, upper, last = np.quantile(pilot, [0.002, 0.25, 0.75, 0.998], axis=0)
    low, high = np.clip([first, last], lower - 6 * (upper - lower), upper + 6 * (upper - lower))
    span = high - low
    low = np.where(low - box[0] < span / 2, box[0], low - span / 20)
    high = np.where(box[1] - high < span / 2, box[1], high + span / 20)
    return low + np.outer((np.arange(count) + 0.5) / count, high - low)
