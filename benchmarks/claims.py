"""The claims of Bos and Schmidt-Hieber, each with an estimate and a 95% interval.

    python -m benchmarks.claims results/replicated

The folder holds a run of configs/paper.yaml or configs/replicated.yaml, or part of one. Intervals
hold Monte Carlo error alone, and need two replicates of every setting that they cover.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import simstudy
from benchmarks.timing import print_table
from simstudy.contracts import Array
from simstudy.densities.cube import unit_box
from simstudy.densities.methods.kernels import Kernel
from simstudy.results import inference
from simstudy.results.inference import Interval, Logs, Paired

SETTING = ["target", "dimension", "sample_size"]
SAMPLE = [*SETTING, "replicate"]
BOUNDARY_POINTS = 1000  # fresh for each sample, so the intervals hold their error too

Row = tuple[str, str, Interval, str, float]
"""A claim, what measures it, the estimate, and the side of a number on which the claim puts it."""


def grid(values: pd.Series, where: str) -> pd.DataFrame:
    """A number for each sample, as a row for each chosen setting and a column per replicate."""
    return values.unstack("replicate").query(where).astype(float)


def mean(values: pd.Series, where: str = "dimension > 0", least: float = 0) -> Interval:
    """The mean over settings of the expectation of a number between `least` and 1."""
    table = grid(values, where).dropna(how="all")
    if table.empty:
        return Interval(*np.full(3, np.nan))
    n, weights = table.count(axis=1).to_numpy(), np.full(len(table), 1 / len(table))
    variance, degrees = inference.welch(weights, table.var(axis=1).to_numpy() / n, n)
    half = 0.0 if variance == 0 else inference.t_quantile(degrees) * np.sqrt(variance)
    value = table.mean(axis=1).mean()
    return Interval(value, *np.clip([value - half, value + half], least, 1))


def ratio(a: pd.Series, b: pd.Series, where: str = "dimension > 0") -> Interval:
    """The geometric mean over settings of a ratio of risks."""
    return inference.geometric_mean_ratio(Paired.of(*(grid(x, where).to_numpy() for x in (a, b))))


def slope(a: pd.Series, b: pd.Series, where: str) -> Interval:
    """The slope of log(E a / E b) on log n, as a mean over the densities."""
    table = grid(a, where)
    paired = Paired.of(table.to_numpy(), grid(b, where).to_numpy())
    x = np.log(table.index.get_level_values("sample_size").to_numpy(float))
    x -= x.mean()
    moments = paired.log_variance, paired.log_bias, paired.pairs
    logs = Logs(np.log(paired.a / paired.b), *moments, paired.stretch_b, paired.stretch_a)
    return inference.log_contrast(x / (x @ x), logs)


def boundary_term(bandwidths: pd.Series) -> pd.Series:
    """E f(X)^2 (1 - m(X))^2, with m(x) the mass that the kernel around x has in the cube.

    A kernel estimate's mean is about f m, so this is the squared bias that the boundary causes.
    """
    rng, terms = np.random.default_rng(0), []
    for (target, dimension, _, _), h in bandwidths.items():
        density = simstudy.density(target, dimension=dimension)
        x = density.sample(BOUNDARY_POINTS, rng)
        lost = 1 - Kernel("radial", 1).mass_in_box(x, unit_box(dimension), h)
        terms.append(np.mean(np.square(density.pdf(x) * lost)))
    return pd.Series(terms, bandwidths.index)


class Study:
    def __init__(self, folder: Path) -> None:
        rows = pd.read_csv(folder / "errors.csv", low_memory=False).query("status == 'ok'")
        answers = rows[rows["selected"].astype(bool)].set_index([*SAMPLE, "method"])
        self.errors = answers["test_error"].unstack("method")
        self.errors["one"] = 1.0
        self.bandwidths = answers["bandwidth"].unstack("method")["FD"]
        self.networks = rows[rows["network"].notna()]
        # The zero function's error is E f^2, and the best constant's is E f^2 - (E f)^2.
        known = pd.read_csv(folder / "baselines.csv").pivot(
            index=SETTING[:2], columns="baseline", values="error"
        )
        uniform = known["zero"] - 2 * np.sqrt(known["zero"] - known["constant"]) + 1
        self.errors = self.errors.join(uniform.rename("uniform")).reorder_levels(SAMPLE)

    def over_networks(self, values: pd.Series) -> pd.Series:
        """The mean over each sample's networks, of both methods."""
        return values.astype(float).groupby([self.networks[key] for key in SAMPLE]).mean()

    def correlations(self) -> pd.DataFrame:
        """Of training and test error among the networks of one sample and method."""
        groups = self.networks.query("target == 'NBs'").groupby([*SAMPLE, "method"])
        return groups[["train_error", "test_error"]].corr().iloc[::2, 1].droplevel(-1).unstack()

    def claims(self) -> Iterator[Row]:
        nets, errors = self.networks, self.errors
        fd, sd, kde = errors["FD"], errors["SD"], errors["KDE"]
        near = self.over_networks((nets["test_error"] / nets["zero_error"] - 1).abs() < 0.01)
        claim = "At small n, errors cluster near that of the zero function"
        for d in (4, 12):
            share = mean(near, f"dimension == {d} and sample_size == 200")
            yield claim, f"share of networks within 1% of it, d = {d}, n = 200", share, "above", 0.1

        found, claim = self.correlations(), "On NBs, test error rises with training error"
        usual, odd = (mean(found["SD"], f"sample_size {op} 1000", -1) for op in ("!=", "=="))
        yield claim, "their correlation, FD", mean(found["FD"], least=-1), "above", 0
        yield claim, "SD, but for n = 1000", usual, "above", 0
        yield "It does not for SD at n = 1000", "their correlation", odd, "below", 0

        medians = nets.groupby([*SAMPLE, "method"])["test_error"].median().unstack("method")
        claim = "The network of least training error does particularly well"
        for method in ("FD", "SD"):
            gain = ratio(errors[method], medians[method])
            yield claim, f"its risk over the median network's, {method}", gain, "below", 1

        low, high = "dimension == 4", "dimension == 12"
        yield "At d = 4, FD is best", "KDE / FD", ratio(kde, fd, low), "above", 1
        yield "At d = 4, FD is best", "SD / FD", ratio(sd, fd, low), "above", 1
        claim = "At d = 4, SD's error falls fastest"
        for method in ("KDE", "FD"):
            gap = slope(sd, errors[method], low)
            yield claim, f"SD's log-log slope minus {method}'s", gap, "below", 0
        yield "At d = 12, FD is mostly best", "KDE / FD", ratio(kde, fd, high), "above", 1
        small = ratio(kde, fd, "sample_size <= 1000")
        yield "For small samples, FD generally beats KDE", "KDE / FD, n ≤ 1000", small, "above", 1
        yield "Splitting the sample does not pay", "SD / FD", ratio(sd, fd), "above", 1
        collapsed = mean(self.over_networks(nets["collapsed"]))
        claim = "The idea is not yet a stable algorithm"
        yield claim, "share of networks that collapse to a constant", collapsed, "above", 0.1

    def rates(self) -> Iterator[str]:
        """Slopes in n, and the part of FD's error that the boundary explains."""
        errors = self.errors.assign(boundary=boundary_term(self.bandwidths))
        for d in errors.index.unique("dimension"):
            where = f"dimension == {d}"
            cells = [
                slope(errors[m], errors["one"], where) for m in ("KDE", "SD", "FD", "boundary")
            ]
            cells.append(ratio(errors["boundary"], errors["FD"], where))
            yield " | ".join([str(d), *map(shown, cells)])

    def ratios(self, sizes: Array) -> Iterator[str]:
        for d in self.errors.index.unique("dimension"):
            for method in ("KDE", "SD", "uniform"):
                settings = (f"dimension == {d} and sample_size == {n}" for n in sizes)
                cells = (ratio(self.errors[method], self.errors["FD"], one) for one in settings)
                yield " | ".join([str(d), method, *map(shown, cells)])


def shown(interval: Interval) -> str:
    value, low, high = map(float, interval)
    places = 3 if abs(value) < 0.1 or abs(value - 1) < 0.04 else 2
    bounds = "" if np.isnan(low) else f" [{low:.{places}f}, {high:.{places}f}]"
    return "no data" if np.isnan(value) else f"{value:.{places}f}{bounds}"


def verdict(interval: Interval, side: str, threshold: float) -> str:
    if np.isnan(interval.low):
        return "no interval"
    if interval.low <= threshold <= interval.high:
        return "open"
    return "holds" if (interval.low > threshold) == (side == "above") else "fails"


@np.errstate(all="ignore")
def main(folder: Path) -> None:
    study, rows, previous = Study(folder), [], ""
    for claim, measure, interval, side, threshold in study.claims():
        cells = [claim * (claim != previous), measure, shown(interval), f"{side} {threshold}"]
        rows.append(" | ".join([*cells, verdict(interval, side, threshold)]))
        previous = claim
    print_table("The claims", "Claim | Measure | Estimate | Claimed | Verdict", rows)
    sizes = study.errors.index.unique("sample_size").sort_values().to_numpy()
    header = "d | Method | n = " + " | ".join(map(str, sizes))
    print_table("Risks over FD's", header, list(study.ratios(sizes)))
    header = "d | Slope of KDE | SD | FD | Boundary term | Boundary term / FD's risk"
    print_table("Slopes, and the boundary", header, list(study.rates()))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results/replicated"))
