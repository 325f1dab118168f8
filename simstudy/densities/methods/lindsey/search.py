"""Finding a coordinate's conditional density: its frames, features and curves, by evidence."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from simstudy.densities.methods.lindsey import features, frames, grid, priors
from simstudy.densities.methods.lindsey.averaging import Judged
from simstudy.densities.methods.lindsey.conditional import Conditional
from simstudy.densities.methods.lindsey.features import VALUE, Feature, Points
from simstudy.densities.methods.lindsey.frames import Frame
from simstudy.densities.methods.lindsey.regression import FIRST_WAVES, Curve, Regression, Rows

MOST_FEATURES = 40
ROUNDS = 6
LAG = 15
"""How far a frame's log evidence may trail the best, were it to repeat its last round's gain."""
LEAST_ODDS = -1.5
"""The log posterior odds below which a fitted feature is dropped."""
LEVELS = {0: 1, 1: 128, 2: 40, 3: 16}
"""How many ranks of each parent are told apart when rows are pooled, by the number of parents."""
BENEFIT_OF_DOUBT = 1.0
"""Screening is rough, so it passes on features whose log posterior odds are this far below 0."""


@dataclass(frozen=True)
class Start:
    """A fitted margin, with the curves from which the coordinate's conditionals start."""

    judged: Judged[Conditional]
    curves: list[Curve]
    frame_cost: float


class Search:
    """Forward selection of features in one frame, which costs `cost` in log evidence."""

    def __init__(
        self, points: Points, j: int, frame: Frame, cost: float, curves: list[Curve]
    ) -> None:
        self.points, self.j, self.frame, self.cost = points, j, frame, cost
        self.placed = frame.place(points, j)
        self.features: list[Feature] = [()]
        self.curves = deepcopy(curves)
        self.tried: set[Feature] = set()
        self.finished = False
        self.work = 0.0
        self._settle()

    def _rows(self) -> Rows:
        """Pool the observations whose parents have nearly the same ranks."""
        v, _, low, high = self.placed
        moving = self.frame.regressors if self.frame.has_windows else ()
        parents = sorted(features.coordinates([*self.features, *moving]))
        values = np.vstack([low, high, self.points.features(self.features)])
        levels = LEVELS.get(len(parents), len(v))
        if levels ** len(parents) >= len(v):
            pool, sizes = np.arange(len(v)), np.ones(len(v), np.intp)
        else:
            key = np.zeros(len(v), np.intp)
            for parent in parents:
                key = key * levels + grid.locate(self.points.marginal(parent)[1], levels)[0]
            sizes = np.bincount(key)
            pool, sizes = (np.cumsum(sizes > 0) - 1)[key], sizes[sizes > 0]
            values = np.array([np.bincount(pool, row) / sizes for row in values])
        return Rows(v, pool, sizes, values[2:].T, values[0], values[1])

    def _settle(self) -> None:
        """Fit and tune in turn, giving more waves to any curve that makes use of its last ones."""
        rows = self._rows()
        # Many pools on a fine grid take long, and rough curves seldom have several parents.
        most = grid.WAVES if len(rows.sizes) <= 2000 or len(self.features) == 1 else 32
        cramped: list[Curve] = []
        for _ in range(5):
            for curve in cramped:
                curve.resize(min(2 * len(curve.columns), most))
            self.regression = regression = Regression(rows, self.curves)
            regression.maximise()
            for _ in range(3):
                change = regression.retune()
                regression.maximise()
                if change < 0.5 + 0.05 * regression.freedom().sum():
                    break
            self.work += regression.work
            freedom = regression.freedom()
            cramped = [
                curve
                for curve, span in zip(self.curves, regression.spans, strict=True)
                if freedom[span][-1] > 0.15 and not curve.edges and len(curve.columns) < most
            ]
            if not cramped:
                break

    def grow(self, earlier: Sequence[int]) -> None:
        """Add the features that the residuals call for, or finish if there are none."""
        n = self.points.size
        residuals = self.regression.residuals()
        spread = np.linalg.cholesky(residuals.T @ residuals / n + 1e-6 * np.eye(FIRST_WAVES))
        residuals = residuals @ np.linalg.inv(spread).T
        offered = features.candidates(self.points, earlier, VALUE, self.features, residuals)
        offered = [feature for feature in offered if feature not in self.tried]
        added = features.select(
            self.points,
            offered,
            self.features,
            residuals,
            lambda explained, _: priors.screening_factors(explained, n) + BENEFIT_OF_DOUBT,
            min(MOST_FEATURES - len(self.features), 2 + len(self.features), n // 10),
        )
        self.finished = not added
        for feature, cost in added:
            self.tried.add(feature)
            self.curves.append(Curve.flat(len(self.features), cost))
            self.features.append(feature)
        if added:
            self._settle()
            self._prune()

    def _prune(self) -> None:
        """Drop the features that turned out to be all but absent."""
        kept = [c for c in self.curves if c.feature == 0 or c.log_factor - c.cost > LEAST_ODDS]
        if len(kept) < len(self.curves):
            owners = sorted({curve.feature for curve in kept})
            self.features, self.curves = [self.features[i] for i in owners], kept
            for curve in kept:
                curve.feature = owners.index(curve.feature)
            self.regression = Regression(self._rows(), kept)
            self.regression.maximise()
            self.work += self.regression.work

    def result(self) -> Judged[Conditional]:
        table = self.regression.table.astype(np.float32)
        conditional = Conditional(self.j, self.frame, tuple(self.features), table)
        log_densities = np.log(np.maximum(conditional.pdf(self.points), 1e-12))
        return Judged(conditional, log_densities, self.regression.log_occam() - self.cost)

    def rough_evidence(self) -> float:
        """Return the log evidence so far, from the pooled rows."""
        jacobian = np.log(np.maximum(self.placed.slope, 1e-12)).sum()
        return self.regression.log_likelihood + jacobian + self.regression.log_occam() - self.cost


def _first_curves(waves: int) -> list[Curve]:
    return [Curve.flat(0, 0.0, waves), Curve.at_edges(1.0)]


def find_margin(points: Points, j: int) -> Start:
    """Fit coordinate j alone. It starts with many waves, so that fine structure is not missed."""
    waves = int(np.clip(2 * np.sqrt(points.size), 16, 64))
    searches = [
        Search(points, j, frame, cost, _first_curves(waves))
        for frame, cost in frames.fixed_frames(points.columns[j])
    ]
    best = max(searches, key=Search.rough_evidence)
    judged = best.result()
    # Conditionals are faster without the waves that went unused.
    used = np.flatnonzero(best.regression.freedom()[best.regression.spans[0]] > 0.05)
    best.curves[0].resize(max(FIRST_WAVES, used.max(initial=0) + 1))
    return Start(judged, best.curves, best.cost)


def find_conditionals(
    points: Points, j: int, earlier: Sequence[int], margin: Start, work: float
) -> list[Judged[Conditional]]:
    """Fit coordinate j given the earlier ones, in each frame that does not fall far behind.

    No features are added once the regressions have done `work` operations between them.
    """
    if not earlier:
        return [margin.judged]
    everyone = [Search(points, j, margin.judged.model.frame, margin.frame_cost, margin.curves)]
    if shifted := frames.shifted_frame(points, j, earlier):
        everyone.append(Search(points, j, *shifted, _first_curves(16)))
    if normal := frames.normal_frame(points, j, earlier):
        frame, cost = normal  # this frame is built on the margin, so it pays for that too
        cost -= margin.judged.log_occam
        everyone.append(Search(points, j, frame, cost, [Curve.flat(0, 1.0)]))
    searches = everyone
    for _ in range(ROUNDS):
        before = np.array([search.rough_evidence() for search in searches])
        for i in np.argsort(-before, kind="stable"):
            if not searches[i].finished and sum(search.work for search in everyone) < work:
                searches[i].grow(earlier)
        after = np.array([search.rough_evidence() for search in searches])
        hopeful = after + np.maximum(after - before, 0) + LAG >= after.max()
        searches = [search for search, keep in zip(searches, hopeful, strict=True) if keep]
    return [search.result() for search in searches]
