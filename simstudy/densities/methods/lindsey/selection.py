"""The features on offer in one sample, and the choice of those that explain some responses."""

from collections.abc import Collection, Sequence

import numpy as np

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey import greedy
from simstudy.densities.methods.lindsey.features import (
    DEGREES,
    SCORE,
    VALUE,
    Factor,
    Feature,
    Points,
    coordinates,
    legendre,
)

MOST_FACTORS = 3
SHORTLIST = 12
LEAST_STRENGTH = 9
"""A product whose squared z-scores sum to less cannot pay its cost."""
FORMS = len(DEGREES) + 2


class Selector:
    """Holds every single factor in float32, with their inner products, for all searches."""

    def __init__(self, points: Points) -> None:
        self.points = points
        d, n = points.dimension, points.size
        self._values = np.ones((d * FORMS + 1, n), np.float32)  # the last is the constant
        self.singles = self._values[:-1].reshape(d, FORMS, n)
        for j, own in enumerate(self.singles):
            own[:2] = points.factor(Factor(j, VALUE)), points.factor(Factor(j, SCORE))
            own[2:] = legendre(points.marginal(j)[1], len(DEGREES))
        self.gram = self._values @ self._values.T
        self._features: list[Feature] = [
            (Factor(j, form),) for j in range(d) for form in (VALUE, SCORE, *DEGREES)
        ]
        self._features.append(())
        self._rows = {feature: row for row, feature in enumerate(self._features)}
        self._factors = np.array([_describe(feature) for feature in self._features])

    def values(self, features: Sequence[Feature]) -> Array:
        """Evaluate features; shape (features, n), in float32."""
        values = self._values[[self._rows[feature[:1]] for feature in features]]
        for row, feature in enumerate(features):
            for factor in feature[1:]:
                values[row] *= self._values[self._rows[factor,]]
        return values

    def rows(self, earlier: Sequence[int], linear: int) -> list[int]:
        """Number the single factors of the earlier coordinates, with one linear form."""
        forms = [linear - VALUE, *range(2, FORMS)]
        return [j * FORMS + form for j in earlier for form in forms]

    def products(
        self, earlier: Sequence[int], chosen: Sequence[Feature], residuals: Array
    ) -> list[Feature]:
        """List the products that correlate most with residuals (n, k) of variance 1."""
        if len(earlier) < 2:
            return []
        right = [self._features[j * FORMS + form] for j in earlier for form in (2, 3, 4)]
        left = right + [f for f in chosen if 0 < len(f) < MOST_FACTORS and f not in right]
        strengths = np.zeros((len(left), len(right)), np.float32)
        values, leading = self.values(left), residuals[:, :3].T.copy()
        for start in range(0, self.points.size, 2048):  # a part stays in the processor's cache
            part = values[:, start : start + 2048]
            weighted = leading[:, None, start : start + 2048] * part
            strengths = strengths + weighted @ part[: len(right)].T
        strengths = (strengths**2).sum(axis=0).ravel()
        strong = np.flatnonzero(strengths > LEAST_STRENGTH * self.points.size)
        products: dict[Feature, None] = {}
        for index in strong[np.argsort(-strengths[strong], kind="stable")].tolist():
            product = tuple(sorted(left[index // len(right)] + right[index % len(right)]))
            if len(coordinates([product])) == len(product) and product not in chosen:
                products[product] = None
                if len(products) == SHORTLIST:
                    break
        return list(products | _neighbours(chosen))

    def select(
        self,
        singles: Sequence[int],
        products: Sequence[Feature],
        chosen: Sequence[Feature],
        responses: Array,
        most: int,
        barred: Collection[Feature] = (),
        noise: tuple[float, float, float] = (0.0, 0.0, 0.0),
    ) -> list[tuple[Feature, float]]:
        """Choose features for responses (n, k) in float32; return the new ones with their costs.

        See `greedy.select` for the noise.
        """
        more = [f for f in chosen if len(f) > 1]
        more += [f for f in products if f not in barred and f not in chosen]
        count, factors = len(self._values), self._factors
        skipped = {self._rows.get(feature) for feature in barred}
        rows = [self._rows[f] if len(f) < 2 else count + more.index(f) for f in chosen]
        rows += [row for row in singles if row not in skipped]
        rows += [count + i for i, feature in enumerate(more) if feature not in chosen]
        against = responses.T
        if more:
            values, factors = self.values(more), np.vstack([factors, *map(_describe, more)])
            against = np.vstack([against, values])
        inner = np.zeros((count + len(more), len(against)), np.float32)
        for j in {row // FORMS for row in rows if row < count}:
            own = slice(j * FORMS, min((j + 1) * FORMS, count))
            np.matmul(self._values[own], against.T, out=inner[own])
        if more:
            inner[count:] = values @ against.T
        k = responses.shape[1]
        added, costs = greedy.select(
            (self.gram, inner[:, k:].T.copy()),
            np.array(rows),
            factors,
            inner[:, :k].copy(),
            (len(chosen), max(most, 0), self.points.dimension),
            noise,
        )
        found = [rows[i] for i in added.tolist()]
        features = [self._features[row] if row < count else more[row - count] for row in found]
        return list(zip(features, costs.tolist(), strict=True))


def _describe(feature: Feature) -> list[int]:
    """List a feature's coordinates, padded with -1, and then the sum of its degrees above 1."""
    degrees = sum(max(form, 1) - 1 for _, form in feature)
    return [*(j for j, _ in feature), *[-1] * (MOST_FACTORS - len(feature)), degrees]


def _neighbours(chosen: Sequence[Feature]) -> dict[Feature, None]:
    """List the chosen products with one factor's degree raised, which refines their shape."""
    return {
        (*feature[:i], Factor(j, max(form, 1) + rise), *feature[i + 1 :]): None
        for feature in chosen
        for i, (j, form) in enumerate(feature)
        for rise in (1, 2)
        if len(feature) > 1 and form + rise in DEGREES
    }
