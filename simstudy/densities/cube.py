"""The map from any box in R^d, with finite or infinite ends, to the unit cube.

It acts on each coordinate alone, and is fitted to a sample. A coordinate that the sample spreads
over, between two finite ends, is mapped linearly. Any other goes through two increasing steps:

    z = (asinh((x - centre) / width) - mean) / deviation,
    u = (S(z) - S(z_low)) / (S(z_high) - S(z_low)).

The first is Johnson's S_U transformation, which makes the sample about standard normal. It is
linear for a large width, and logarithmic on both sides of the centre for a small one, so it takes
out skew and heavy tails. S is the CDF of the sum of a uniform variable on [-3, 3] and a logistic
one: nearly linear where the data lie, with exponential tails beyond.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from simstudy.contracts import Array, State

CORE = 3.0
"""S is nearly linear for |z| below this."""
RATE = 2.0
"""Beyond the core, S' falls as exp(-RATE |z|)."""
SPREAD = 0.1
"""Data whose quartiles are this share of a finite interval apart are spread over it."""
STRAIGHT = 1e4
"""A width of this many ranges of the data leaves no curvature that a sample could show."""
QUANTILES = 512
"""How many order statistics stand for a larger sample."""


def unit_box(dimension: int) -> Array:
    return np.repeat([[0.0], [1.0]], dimension, axis=1)


def is_unit(box: Array) -> bool:
    return bool((box == [[0], [1]]).all())


@dataclass(frozen=True, eq=False)
class CubeMap:
    """An increasing map u of each coordinate. A density g of u is the density g(u(x)) u'(x) of x.

    With `open_ends`, the tails of S are left out: u is then linear in z, agrees with the closed
    map where the data lie, and runs on to infinity where the box does.
    """

    box: Array
    """Shape (2, d): the lower and upper ends of the support."""
    bent: Array
    """The k coordinates that are not mapped linearly."""
    shapes: Array
    """Shape (4, k): their centres, widths, means and deviations."""
    open_ends: bool = False

    @classmethod
    def fit(cls, x: Array, box: Array, open_ends: bool = False, straight: bool = False) -> Self:
        """Fit to a sample (n, d) in the box. With `straight`, z is linear in x.

        On the unit cube, the map is the identity.
        """
        shapes = {}
        for j, (low, high) in enumerate([] if is_unit(box) else box.T):
            column = np.sort(x[:, j])
            quartiles = column[-1 - len(x) // 4] - column[len(x) // 4]
            constant = column[0] == column[-1]
            if math.isfinite(high - low) and (constant or quartiles >= SPREAD * (high - low)):
                continue
            if constant:
                raise ValueError(f"coordinate {j} takes only one value, so it has no density")
            shapes[j] = _likeliest_shape(column, low, high, straight)
        table = np.array([*shapes.values()]).reshape(-1, 4).T
        return cls(box, np.array([*shapes], np.int64), table, open_ends)

    @cached_property
    def image(self) -> Array:
        """Shape (2, d): the box that u fills, which is the unit cube unless the ends are open."""
        return self.to_cube(self.box)[0] if self.open_ends else unit_box(self.box.shape[1])

    def to_cube(self, x: Array) -> tuple[Array, Array]:
        """Map points (n, d) of the box to u and to log u', each of shape (n, d).

        Far out u rounds to 0 or 1, unless the ends are open; log u' stays accurate.
        """
        start, length = self._intervals
        t, log_slopes = np.array(x, np.float64), np.zeros(x.shape)
        z, log_dz = self._scores(x[:, self.bent])
        t[:, self.bent], log_dt = _core_line(z) if self.open_ends else _squash(z)
        log_slopes[:, self.bent] = log_dz + log_dt
        u = (t - start) / length
        return u if self.open_ends else u.clip(0, 1), log_slopes - np.log(length)

    def from_cube(self, u: Array) -> Array:
        """The inverse of `to_cube`. The faces of the cube go to finite points."""
        start, length = self._intervals
        x = start + u * length
        t = x[:, self.bent]
        z = _core_scores(t) if self.open_ends else _unsquash(t)
        centre, width, mean, deviation = self.shapes
        largest = np.finfo(np.float64).max
        with np.errstate(over="ignore"):
            x[:, self.bent] = centre + width * np.sinh(mean + deviation * z)
        return x.clip(*self.box.clip(-largest, largest))

    def column(self, j: int) -> "CubeMap":
        """The map of coordinate j alone."""
        own = self.bent == j
        return CubeMap(self.box[:, [j]], self.bent[own] - j, self.shapes[:, own], self.open_ends)

    def log_uniform(self, u: Array) -> Array:
        """The log density (n,) of u, for an x that the closed map takes to a uniform point."""
        if not self.open_ends:
            return np.zeros(len(u))
        start, length = self._intervals
        z = _core_scores((start + u * length)[:, self.bent])
        return (_squash(z)[1] + math.log(2 * CORE)).sum(axis=1)

    def _scores(self, x: Array) -> tuple[Array, Array]:
        """z and log z' of the bent coordinates."""
        centre, width, mean, deviation = self.shapes
        with np.errstate(over="ignore"):
            w, log_dw = _asinh((x - centre) / width)
        return (w - mean) / deviation, log_dw - np.log(width * deviation)

    @cached_property
    def _intervals(self) -> tuple[Array, Array]:
        """The start and length of what is stretched to [0, 1]: the box, or S of it."""
        ends = self.box.copy()
        ends[:, self.bent] = _squash(self._scores(self.box[:, self.bent])[0])[0]
        return ends[0], ends[1] - ends[0]

    def dump(self) -> State:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(state["box"], state["bent"], state["shapes"], bool(state["open_ends"]))


def _asinh(t: Array) -> tuple[Array, Array]:
    """asinh t, and the logarithm of its derivative 1 / cosh(asinh t), which cannot overflow."""
    w = np.arcsinh(t)
    size = abs(w)
    return w, math.log(2) - size - np.log1p(np.exp(-2 * size))


def _core_line(z: Array) -> tuple[Array, Array]:
    return 0.5 + z / (2 * CORE), np.array(-math.log(2 * CORE))


def _core_scores(t: Array) -> Array:
    return (t - 0.5) * (2 * CORE)


def _squash(z: Array) -> tuple[Array, Array]:
    """S(z) and log S'(z), where S'(z) = sinh(a c) / (2 c (cosh(a z) + cosh(a c)))."""
    edge, depth = RATE * CORE, RATE * abs(z)
    e = np.exp(-depth)
    tail = np.log1p(math.expm1(2 * edge) * e / (math.exp(edge) + e)) / (2 * edge)
    log_slope = math.log(math.sinh(edge) / CORE) - depth - np.log1p(e * (e + 2 * math.cosh(edge)))
    return np.where(z < 0, tail, 1 - tail), log_slope


def _unsquash(s: Array) -> Array:
    edge = RATE * CORE
    tail = np.where(s < 0.5, s.clip(min=1e-300), (1 - s).clip(min=2.0**-54))
    ratio = np.expm1(2 * edge * tail) / math.expm1(2 * edge)
    return np.sign(s - 0.5) * (np.log((1 - ratio) / ratio) / RATE - CORE)


def _likeliest_shape(column: Array, low: float, high: float, straight: bool) -> Array:
    """Search a grid, and then a finer one, for the centre and width that suit a sorted column.

    They are kept only if they beat a straight line by what BIC charges for two parameters.
    """
    n, kept = len(column), min(len(column), QUANTILES)
    y = column[((np.arange(kept) + 0.5) * (n / kept)).astype(np.intp)]
    y = y if y[0] < y[-1] else column[[0, -1]]
    spread, ends = y[-1] - y[0], [end for end in (low, high) if math.isfinite(end)]
    plain, line = _rate(y, ends, y[[len(y) // 2]], np.array([STRAIGHT * spread]))
    distinct = np.unique(y)
    run = max(4, len(distinct) // 50)
    if straight or len(distinct) <= run:
        return line[:, 0]
    # The likelihood has a pole at every point, so a width spans at least a run of them.
    narrowest = max((distinct[run:] - distinct[:-run]).min(), 1e-100 * spread)
    limits = np.array([[0, math.log(narrowest)], [1, math.log(2 * spread)]])
    window, ranks = limits, np.linspace(0, 1, len(y))
    for _ in range(2):
        shares, logs = (
            axis.ravel() for axis in np.meshgrid(*np.linspace(window[0], window[1], 7).T)
        )
        likelihoods, shapes = _rate(y, ends, np.interp(shares, ranks, y), np.exp(logs))
        best = likelihoods.argmax()
        step = (window[1] - window[0]) / 8
        window = np.add([shares[best], logs[best]], [-step, step]).clip(*limits)
    return shapes[:, best] if likelihoods[best] - plain[0] > math.log(n) / n else line[:, 0]


def _rate(y: Array, ends: list[float], centres: Array, widths: Array) -> tuple[Array, Array]:
    """The mean log likelihood (m,) and the shapes (4, m) for m centres and widths.

    z is normal or, for data that pile up against a finite end, half-normal from there.
    """
    w, log_dw = _asinh((y - centres[:, None]) / widths[:, None])
    means = np.array([w.mean(axis=1), *(np.arcsinh((end - centres) / widths) for end in ends)])
    deviations = np.hypot(w.std(axis=1), means - means[0])
    peaks = np.array([1] + [2] * len(ends))[:, None] / deviations
    best = peaks.argmax(axis=0), np.arange(len(centres))
    likelihoods = np.log(peaks[best] / widths) + log_dw.mean(axis=1)
    return likelihoods, np.array([centres, widths, means[best], deviations[best]])
