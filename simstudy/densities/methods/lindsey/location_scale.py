"""Fitting a `StudentFrame`: the terms of its centre and scale, and its noise, by evidence."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.special import digamma

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey import greedy, grid, priors
from simstudy.densities.methods.lindsey.features import (
    RAW,
    SPREAD,
    SQUARE,
    Factor,
    Feature,
    Places,
    Points,
    Surface,
    coordinates,
)
from simstudy.densities.methods.lindsey.location import LEAST_SCALE
from simstudy.densities.methods.lindsey.posterior import Posterior, Term
from simstudy.densities.methods.lindsey.student import FARTHEST, Noise, StudentFrame

CENTRE, LOG_SCALE, SKEW, LOG_POWER, LOG_DF = range(5)
"""The parts of the model. Only the first two depend on the parents."""
USUAL_DF = 30
SHAPE, SHAPE_LIMITS = slice(SKEW, LOG_DF + 1), np.array([[-5, -1.5, -4.5], [5, 1.3, 4]])
HELD = (0, 1e6, priors.LEAST_VARIANCE)
"""The log power's start, cost and variance while terms are chosen: it would mimic their effects."""
POWER_COST = 2.0
SEARCH_ROWS = 3000
"""Terms are chosen on this many rows at most, and then fitted to all."""
FIRST_WAVES, MOST_WAVES = 10, 40
ROUNDS = 10
SHORTLIST = 4
"""The parents whose terms are screened in a round."""
_NODES = np.sinh(np.linspace(-10, 10, 101))
_WAVES = grid.basis()[:, :MOST_WAVES].T.copy()


@dataclass(kw_only=True)
class Effect(Term):
    """A term of one part: a feature's weight or, if it is smooth, a curve in its parent."""

    part: int
    feature: Feature

    @classmethod
    def new(cls, part: int, feature: Feature, cost: float, variances: Array) -> Self:
        return cls(
            part=part,
            feature=feature,
            cost=cost,
            coefficients=np.zeros(len(variances)),
            variances=variances,
            smooth=len(variances) > 1,
        )

    @property
    def key(self) -> tuple[int, Feature, int]:
        return self.part, self.feature, min(self.size, FIRST_WAVES)


class TermColumns:
    """Evaluates the terms' columns on some rows, once each."""

    def __init__(self, places: Places) -> None:
        self.points = Points(places)
        self._waves: dict[tuple[int, int], Array] = {}

    def __call__(self, feature: Feature, size: int) -> Array:
        """Return shape (size, n): the feature, or else waves in its parent."""
        if size == 1:
            return self.points.feature(feature)[None]
        key = feature[0].coordinate, size
        if key not in self._waves:
            self._waves[key] = grid.interpolate(_WAVES[:size], self.points.columns[key[0]])
        return self._waves[key]


class LocationScale(Posterior):
    """Fisher scoring for coordinate j. The first five terms are the constants of the five parts."""

    def __init__(self, columns: TermColumns, j: int, effects: list[Effect]) -> None:
        self.columns, self.r, self.effects = columns, columns.points.places.raw[j], effects
        self.design = np.concatenate([columns(e.feature, e.size) for e in effects])
        self.part = np.array([e.part for e in effects]).repeat([e.size for e in effects])
        self._owned = self.part == np.array([[CENTRE], [LOG_SCALE]])
        super().__init__(effects, len(self.r))

    def _evaluate(self) -> None:
        self.coefficients[SHAPE] = self.coefficients[SHAPE].clip(*SHAPE_LIMITS)
        skew, log_power, log_df = self.coefficients[SHAPE].tolist()
        self.noise = Noise(skew, math.exp(log_power), USUAL_DF * math.exp(log_df))
        m, s = (self._owned * self.coefficients) @ self.design
        self.log_scales = s.clip(math.log(LEAST_SCALE), 50)
        self.shrink = np.exp(-self.log_scales)
        # The nodes at the end are for the expected information.
        self.e = np.concatenate([((self.r - m) * self.shrink).clip(-FARTHEST, FARTHEST), _NODES])
        self.angles = self.noise.angles(self.e)
        self.logs = self.noise.log_pdf(self.e, self.angles)
        self.log_likelihood = float(self.logs[: len(m)].sum() - self.log_scales.sum())

    def _differentiate(self) -> None:
        n, e, df = len(self.r), self.e, self.noise.df
        w, root = np.sinh(self.angles), np.sqrt(1 + e * e)
        squares = w * w
        trust, cosh = (df + 1) / (df + squares), np.sqrt(1 + squares)
        scores = np.empty((5, len(e)))
        scores[SKEW] = pull = w * (trust * cosh - 1 / cosh)
        scores[CENTRE] = (self.noise.power * pull + e / root) / root
        scores[LOG_SCALE] = scores[CENTRE] * e - 1
        scores[LOG_POWER] = 1 - (self.angles + self.noise.skew) * pull
        rise = df * (digamma((df + 1) / 2) - digamma(df / 2)) - 1
        scores[LOG_DF] = (rise - df * np.log1p(squares / df) + trust * squares) / 2
        chances = np.exp(self.logs[n:]) * root[n:]
        self.expected = (scores[:, n:] * (chances / chances.sum())) @ scores[:, n:].T
        self.scores = scores[:, :n]
        self.scores[CENTRE] *= self.shrink
        self.gradient = (self.design @ self.scores.T)[np.arange(len(self.part)), self.part]
        shape, pull = self.coefficients[SHAPE], self.gradient[SHAPE]
        pinned = shape == np.where(pull > 0, SHAPE_LIMITS[1], SHAPE_LIMITS[0])
        pull[pinned] = (shape / self.variances[SHAPE])[pinned]  # what just balances the prior
        self._trust = trust[:n]

    def _inform(self) -> None:
        # As in reweighted least squares, an outlier does not count: it would pin the centre down.
        self.weights = np.sqrt(self._trust) * self.shrink
        self.weighted = self.design.copy()
        self.weighted[self._owned[CENTRE]] *= self.weights
        self.information = (self.weighted @ self.weighted.T) * self.expected[self.part][
            :, self.part
        ]
        self.information.flat[:: len(self.part) + 1] *= 1 + 1e-9  # terms may be collinear

    def screen(self, part: int, offers: Sequence[tuple[Feature, int]]) -> list[tuple[Array, float]]:
        """Give the variances and the log Bayes factor of each further (feature, size)."""
        design = np.concatenate([self.columns(*offer) for offer in offers])
        scores = design @ self.scores[part]
        if part == CENTRE:
            design *= self.weights
        shared = (self.weighted @ design.T) * self.expected[self.part, part][:, None]
        shared = dtrsm(1.0, self._root, shared, trans_a=True)
        found, end = [], 0
        for _, size in offers:
            own = slice(end, end := end + size)
            alone = design[own] @ design[own].T * self.expected[part, part]
            information = alone * (1 + 1e-6) - shared[:, own].T @ shared[:, own]
            found.append(priors.tuned_variances(scores[own], information, size > 1, 0.0))
        return found

    def frame(self, bounds: Array) -> StudentFrame:
        reach = np.array([self.log_scales.min() - 1, self.log_scales.max() + 2])
        reach[0] = max(reach[0], math.log(LEAST_SCALE))
        return StudentFrame(
            self._surface(CENTRE, bounds), self._surface(LOG_SCALE, reach), self.noise
        )

    def _surface(self, part: int, limits: Array) -> Surface:
        own = [effect for effect in self.effects if effect.part == part]
        plain = [effect for effect in own if not effect.smooth]
        curves = {
            e.feature[0].coordinate: e.coefficients @ _WAVES[: e.size] for e in own if e.smooth
        }
        weights = np.concatenate([effect.coefficients for effect in plain])
        features = tuple(effect.feature for effect in plain)
        return Surface(features, weights, limits, tuple((j, curves[j]) for j in sorted(curves)))


class Fitted(NamedTuple):
    log_evidence: float
    parents: set[int]
    effects: list[Effect]
    frame: StudentFrame
    cost: float


class StudentFitter:
    """Proposes Student frames for one sample, whose r lie within bounds (2, d)."""

    def __init__(self, places: Places, bounds: Array) -> None:
        self.bounds, self.all = bounds, TermColumns(places)
        self.some = self.all
        if (step := -(-places.raw.shape[1] // SEARCH_ROWS)) > 1:
            self.some = TermColumns(places.take(np.s_[::step]))
        self._past: dict[int, list[Fitted]] = {}
        self._low_waves = np.empty(0)

    def margin(self, j: int) -> tuple[StudentFrame, float]:
        """Return a frame for coordinate j alone, and the log evidence that it costs."""
        r = np.sort(self.all.points.places.raw[j])
        lower, median, upper = r[[len(r) // 4, len(r) // 2, -1 - len(r) // 4]]
        scale = max((upper - lower) / 1.35 or r.std(), LEAST_SCALE)
        starts = (median, -5, 100), (math.log(scale), -5, 100), (0, 1, 0.3), HELD, (-1.5, 0, 4)
        effects = []
        for part, (start, cost, variance) in enumerate(starts):
            effects.append(Effect.new(part, (), cost, np.array([float(variance)])))
            effects[-1].coefficients += start
        self._past[j] = []
        return self._finish(j, self._fit(self.some, j, effects).effects)

    def _finish(self, j: int, effects: list[Effect]) -> tuple[StudentFrame, float]:
        """Set the power free, and fit to all rows."""
        final = [copy(effect) for effect in effects]
        final[LOG_POWER].cost = POWER_COST
        model = self._fit(self.some, j, final)
        if self.some is not self.all:
            model = self._fit(self.all, j, model.effects)
        absent = -sum(np.logaddexp(0, -effect.cost) for effect in model.effects)  # their prior
        frame, cost = model.frame(self.bounds[:, j]), -model.log_occam() - absent
        parents = coordinates(effect.feature for effect in effects)
        self._past[j].append(Fitted(model.log_likelihood - cost, parents, effects, frame, cost))
        return frame, cost

    def conditional(self, j: int, earlier: Sequence[int]) -> tuple[StudentFrame, float] | None:
        """Likewise given the earlier coordinates, if they tell anything."""
        if j not in self._past:
            self.margin(j)
        eligible = [past for past in self._past[j] if past.parents <= set(earlier)]
        past = max(eligible, key=lambda past: past.log_evidence)
        model = LocationScale(self.some, j, [copy(effect) for effect in past.effects])
        model.maximise()
        tried = {effect.key for effect in past.effects}
        for _ in range(min(ROUNDS, len(model.r) // 10)):
            added = [
                e for part in (CENTRE, LOG_SCALE) for e in self._best(model, part, earlier, tried)
            ]
            if not added:
                break
            tried |= {effect.key for effect in added}
            model = self._fit(self.some, j, model.effects + added)
        if [effect.key for effect in model.effects] == [effect.key for effect in past.effects]:
            return (past.frame, past.cost) if past.parents else None
        return self._finish(j, model.effects) if len(model.effects) > 5 else None

    def _fit(self, columns: TermColumns, j: int, effects: list[Effect]) -> LocationScale:
        """Fit, lengthen the curves that use their last wave, and drop what is all but absent."""
        while True:
            model = LocationScale(columns, j, effects)
            freedom = model.settle()
            cramped = [
                effect
                for effect, span in zip(effects, model.spans, strict=True)
                if effect.smooth and effect.size < MOST_WAVES and freedom[span][-1] > 0.3
            ]
            for effect in cramped:
                effect.resize(2 * effect.size)
            kept = effects[:5] + [effect for effect in effects[5:] if effect.is_useful]
            if not cramped and len(kept) == len(effects):
                return model
            effects = kept

    def _best(
        self,
        model: LocationScale,
        part: int,
        earlier: Sequence[int],
        tried: set[tuple[int, Feature, int]],
    ) -> list[Effect]:
        """Return the term with the best odds for one part, or none if it has not the evidence."""
        parents = coordinates(effect.feature for effect in model.effects)
        likely = self._shortlist(model.scores[part], earlier)
        forms = (RAW, SQUARE) if part == CENTRE else (RAW, SPREAD)
        offers: list[tuple[Feature, int]] = []
        for j in likely:
            offers += [((Factor(j, RAW),), FIRST_WAVES), *(((Factor(j, f),), 1) for f in forms)]
        if part == CENTRE:
            pairs = combinations(sorted(parents | set(likely))[: 2 * SHORTLIST], 2)
            offers += [((Factor(a, RAW), Factor(b, RAW)), 1) for a, b in pairs]
        offers = [offer for offer in offers if (part, *offer) not in tried]
        effects, odds = [], []
        for (feature, size), (variances, factor) in zip(
            offers, model.screen(part, offers) if offers else [], strict=True
        ):
            new, bent = len(coordinates([feature]) - parents), size > 1 or feature[0].form != RAW
            cost = (
                greedy.cost(len(feature), int(bent), new, len(parents), len(self.bounds.T)) + part
            )
            effects.append(Effect.new(part, feature, cost, variances))
            odds.append(factor - cost)
        if max(odds, default=0) <= 0:
            return []
        best = effects[int(np.argmax(odds))]
        if not best.smooth:
            return [best]
        # A curve knows nothing beyond the data, so the plain terms get their chance to replace it.
        plain = [
            e
            for e in effects
            if not e.smooth and coordinates([e.feature]) == coordinates([best.feature])
        ]
        for effect in plain:
            effect.variances = np.ones(1)
        return [best, *plain]

    def _shortlist(self, scores: Array, earlier: Sequence[int]) -> list[int]:
        """List the earlier coordinates whose slow waves correlate most with the scores."""
        if len(earlier) <= SHORTLIST:
            return list(earlier)
        if not len(self._low_waves):
            waves = np.array([grid.interpolate(_WAVES[:6], u) for u in self.some.points.columns])
            waves -= waves.mean(axis=2, keepdims=True)
            self._low_waves = np.linalg.qr(waves.transpose(0, 2, 1))[0].astype(np.float32)
        robust = np.tanh(scores / (3 * abs(scores).mean() + 1e-300)).astype(np.float32)
        strengths = ((robust @ self._low_waves) ** 2 / np.arange(1, 7)).sum(axis=1)
        return sorted(earlier, key=lambda j: -strengths[j])[:SHORTLIST]
