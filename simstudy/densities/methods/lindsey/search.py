"""Finding a coordinate's conditional density: its frames, features and curves, by evidence."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey import features, frames, grid, sums
from simstudy.densities.methods.lindsey.averaging import Judged
from simstudy.densities.methods.lindsey.conditional import AnyFrame, Conditional
from simstudy.densities.methods.lindsey.features import VALUE, Feature, Points
from simstudy.densities.methods.lindsey.location_scale import StudentFitter
from simstudy.densities.methods.lindsey.regression import FIRST_WAVES, Curve, Regression, Rows
from simstudy.densities.methods.lindsey.selection import Selector

MOST_FEATURES = 40
ROUNDS = 6
LAG = 15
"""How far a frame's log evidence may trail the best, were it to repeat its last round's gain."""
FAR = 0.15
"""A frame is given up if it trails by this much for each point, and the leader lacks nothing."""
LEVELS = {0: 1, 1: 128, 2: 40, 3: 16}
"""How many ranks of each parent are told apart when rows are pooled, by the number of parents."""


@dataclass(frozen=True)
class Found:
    """Where a search ended. Another that has these parents, and more, can go on from there."""

    judged: Judged[Conditional]
    curves: list[Curve]
    cost: float
    work: float


class Search:
    """Forward selection of features in one frame, which costs `cost` in log evidence."""

    def __init__(
        self,
        points: Points,
        j: int,
        frame: AnyFrame,
        cost: float,
        curves: list[Curve],
        found: Found | None = None,
    ) -> None:
        self.points, self.j, self.frame, self.cost = points, j, frame, cost
        self.placed = frame.place(points, j)
        self.jacobian = np.log(np.maximum(self.placed.slope, 1e-12)).sum()
        self.features: list[Feature] = list(found.judged.model.features) if found else [()]
        self.curves = [copy(curve) for curve in curves]
        self.tried = set(self.features)
        self.finished = False
        self.work = found.work if found else 0.0
        self._found = found
        if found:
            self._refit()
        else:
            self._settle()

    def _rows(self) -> Rows:
        """Pool the observations whose parents have nearly the same ranks."""
        v, _, window = self.placed
        moving = set() if window is grid.WHOLE else self.frame.parents
        parents = sorted(features.coordinates(self.features) | moving)
        values, count = self.points.features(self.features), len(self.features)
        if window is not grid.WHOLE:
            values = np.concatenate([values, window])
        levels = LEVELS.get(len(parents), len(v))
        if levels ** len(parents) >= len(v):
            pool, sizes = np.arange(len(v)), np.ones(len(v))
        else:
            ranks = np.array([self.points.marginal(j)[1] for j in parents]).reshape(-1, len(v))
            pool, sizes, values = sums.pool(ranks, levels, values)
        window = values[count:] if len(values) > count else window
        return Rows(v, pool, sizes, values[:count].astype(np.float32), window)

    def _settle(self, work: float = math.inf) -> None:
        """Fit and tune in turn, giving more waves to any curve that makes use of its last ones."""
        rows, self._found = self._rows(), None
        # Many pools on a fine grid take long, and rough curves seldom have several parents.
        most = grid.WAVES if len(rows.sizes) <= 2000 or len(self.features) == 1 else 32
        cramped: list[Curve] = []
        for _ in range(5):
            for curve in cramped:
                curve.resize(min(2 * curve.size, most))
            self.regression = regression = Regression(rows, self.curves)
            freedom = regression.settle()
            self.work += regression.work
            cramped = [
                curve
                for curve, span in zip(self.curves, regression.spans, strict=True)
                if freedom[span][-1] > 0.15 and curve.smooth and curve.size < most
            ]
            if not cramped or self.work > work:
                break

    def grow(self, selector: Selector, earlier: Sequence[int], work: float) -> None:
        """Add the features that the residuals call for, or finish if there are none."""
        n = self.points.size
        residuals = self.regression.residuals()
        root = dpotrf(residuals.T @ residuals / n + 1e-4 * np.eye(FIRST_WAVES))[0]
        residuals = residuals @ dtrtri(root)[0].astype(np.float32)
        added = selector.select(
            selector.rows(earlier, VALUE),
            selector.products(earlier, self.features, residuals),
            self.features,
            residuals,
            min(MOST_FEATURES - len(self.features), 2 + len(self.features), n // 10),
            self.tried,
        )
        self.finished = not added
        for feature, cost in added:
            self.tried.add(feature)
            self.curves.append(Curve.flat(len(self.features), cost))
            self.features.append(feature)
        if added:
            self._settle(work)
            self._prune()

    def _prune(self) -> None:
        """Drop the features that turned out to be all but absent."""
        kept = [c for c in self.curves if c.feature == 0 or c.is_useful]
        if len(kept) < len(self.curves):
            owners = sorted({curve.feature for curve in kept})
            self.features, self.curves = [self.features[i] for i in owners], kept
            for curve in kept:
                curve.feature = owners.index(curve.feature)
            self._refit()

    def _refit(self) -> None:
        self.regression = Regression(self._rows(), self.curves)
        self.regression.maximise()
        self.work += self.regression.work

    def result(self) -> Found:
        if self._found:
            return self._found
        conditional = Conditional(self.j, self.frame, tuple(self.features), self.regression.table)
        log_densities = np.log(np.maximum(conditional.pdf(self.points, self.placed), 1e-12))
        judged = Judged(conditional, log_densities, self.regression.log_occam() - self.cost)
        return Found(judged, self.curves, self.cost, self.work)

    def rough_evidence(self) -> float:
        """Return the log evidence so far, from the pooled rows."""
        fit = self.regression.log_likelihood + self.jacobian
        return fit + self.regression.log_occam() - self.cost


def _first_curves(frame: AnyFrame, waves: int, ends: Sequence[int]) -> list[Curve]:
    """A Student or normal frame may well be right with no curve."""
    if frame.kind == "normal":
        return [Curve.flat(0, 1.0)]
    cost = float(frame.kind == "student")
    return [Curve.flat(0, cost, waves), *(Curve.at_edge(end, 1 + cost) for end in ends)]


def _used_waves(search: Search) -> int:
    freedom = search.regression.freedom()[search.regression.spans[0]]
    return max(FIRST_WAVES, np.flatnonzero(freedom > 0.05).max(initial=0) + 1)


class Finder:
    """Fits coordinate j: at once alone, and on request given any others."""

    def __init__(
        self, points: Points, j: int, bounds: Array, student: StudentFitter | None
    ) -> None:
        self.j, self.student = j, student
        self.needed = 0.0
        """The work that went into the latest conditionals."""
        proposals: list[tuple[AnyFrame, float]] = []
        ends = frames.singular_ends(points.places.raw[j], bounds)
        proposals += frames.fixed_frames(points.columns[j], student is not None, ends)
        if student and np.isinf(bounds).all():  # a margin has no window
            proposals.append(student.margin(j))
        # The plain frame starts with many waves, so that fine structure is not missed.
        waves, searches = min(max(int(2 * points.size**0.5), 16), 64), []
        for frame, cost in proposals:
            searches.append(Search(points, j, frame, cost, _first_curves(frame, waves, ends)))
            waves = min(waves, max(16, _used_waves(searches[-1])))
        searches.sort(key=Search.rough_evidence, reverse=True)
        least = searches[0].rough_evidence() - LAG
        self._margins = [s.result() for s in searches if s.rough_evidence() >= least]
        self.margin = self._margins[0].judged
        self._margins[0].curves[0].resize(_used_waves(searches[0]))  # which is faster
        self._margins[0] = replace(self._margins[0], work=0.0)
        self._past = self._margins[:1]

    def _search(self, points: Points, earlier: set[int], frame: AnyFrame, cost: float) -> Search:
        """Go on from the best search in this frame that had no other parents, or start one."""
        eligible = [
            found
            for found in self._past
            if (old := found.judged.model).frame.kind == frame.kind
            and old.frame.centre.weights.tolist() == frame.centre.weights.tolist()
            and old.frame.parents | features.coordinates(old.features) <= earlier
        ]
        if not eligible:
            # A Student frame's edges are its far tails, which its noise has fitted.
            ends = (0, 1) if frame.kind == "linear" else ()
            return Search(points, self.j, frame, cost, _first_curves(frame, 16, ends))
        found = max(eligible, key=lambda found: found.judged.log_evidence)
        return Search(points, self.j, found.judged.model.frame, found.cost, found.curves, found)

    def given(
        self, selector: Selector, earlier: Sequence[int], work: float
    ) -> list[Judged[Conditional]]:
        """Fit in each frame that does not fall far behind.

        No features are added once the regressions have done `work` operations between them.
        """
        if not earlier:
            self.needed = 0.0
            return [found.judged for found in self._margins]
        proposals: list[tuple[AnyFrame, float]] = [(self.margin.model.frame, 0.0)]
        if shifted := frames.shifted_frame(selector, self.j, earlier):
            proposals.append(shifted)
        if normal := frames.normal_frame(selector, self.j, earlier):
            frame, cost = normal  # this frame is built on the margin, so it pays for that too
            proposals.append((frame, cost - self.margin.log_occam))
        if self.student and (scaled := self.student.conditional(self.j, earlier)):
            proposals.append(scaled)
        searches = [self._search(selector.points, set(earlier), *p) for p in proposals]
        results = [search.result() for search in _race(searches, selector, earlier, work)]
        if any(found is self._margins[0] for found in results):
            results += self._margins[1:]
        self._past += results
        self.needed = sum(found.work for found in results)
        return [found.judged for found in results]


def _race(
    everyone: list[Search], selector: Selector, earlier: Sequence[int], work: float
) -> list[Search]:
    """Grow the searches in rounds, the best first; return those that keep up."""
    searches, far = everyone, LAG + FAR * selector.points.size
    evidence = {search: search.rough_evidence() for search in searches}
    for _ in range(ROUNDS):
        before = evidence.copy()
        searches = sorted(searches, key=before.__getitem__, reverse=True)
        leader = searches[0]
        for search in searches:
            beaten = leader.finished and evidence[search] + far < evidence[leader]
            if not (search.finished or beaten) and sum(s.work for s in everyone) < work:
                search.grow(selector, earlier, work)
                evidence[search] = search.rough_evidence()
        least = max(evidence[search] for search in searches) - LAG
        searches = [s for s in searches if max(evidence[s], 2 * evidence[s] - before[s]) >= least]
        if evidence == before:
            break
    return searches
