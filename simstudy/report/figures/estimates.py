"""Each method's fit of median loss beside the truth: as curves, contours or slices."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from simstudy.report import text
from simstudy.report.figures import scales
from simstudy.report.figures.sheet import WIDTH, Drawing, Plot, Sheet, axis_labels, headings
from simstudy.report.figures.subject import Look, Subject
from simstudy.results import PROBLEM

_TRUTH = "#b4b4b4"
_MARKERS = 5
"""How many a curve has."""


def figures(subject: Subject) -> Iterator[Drawing]:
    table = subject.results.table("estimates")
    groups = table.groupby(PROBLEM).indices
    for problem in filter(groups.__contains__, subject.problems):
        rows = table.iloc[groups[problem]]
        truth, fits = rows[rows["method"].isna()], rows[rows["method"].notna()]
        # The largest sample size at which each method has a fit.
        fits = fits[fits["sample_size"] == fits.groupby("method")["sample_size"].transform("max")]
        methods = dict(iter(fits.groupby("method")))
        shown = [(look, methods[look.label]) for look in subject.looks if look.label in methods]
        if shown and np.isfinite(truth["value"]).any():
            yield partial(
                _figure, subject, problem, truth.drop_duplicates(["panel", "x", "y"]), shown
            )


def _figure(
    subject: Subject,
    problem: tuple[str, int],
    truth: pd.DataFrame,
    fits: Sequence[tuple[Look, pd.DataFrame]],
) -> Plot:
    sizes = [int(rows["sample_size"].iloc[0]) for _, rows in fits]
    panels = dict(iter(truth.groupby("panel", sort=False, dropna=False)))
    surfaces = [name for name, rows in panels.items() if rows["y"].notna().all()]
    count = len(panels) + len(surfaces) * (len(fits) - 1)
    columns = 2 if count == 4 else min(count, 3)
    legend = [("truth", Line2D([], [], color=_TRUTH, lw=2.4))]
    legend += [
        (
            look.name + f", n = {n}" * (len(set(sizes)) > 1),
            Line2D([], [], **look.point | {"ls": "-"}),
        )
        for (look, _), n in zip(fits, sizes, strict=True)
    ]
    width = WIDTH if columns > 1 else 0.7 * WIDTH
    sheet = Sheet(math.ceil(count / columns), 1.5 if columns > 2 else 2.2, legend, width=width)
    places = iter(range(count))
    for name, true in panels.items():
        own = [(look, rows[rows["panel"].isin([name])]) for look, rows in fits]
        title = "" if pd.isna(name) else str(name)
        for some in [[fit] for fit in own] if name in surfaces else [own]:
            axes = sheet.panel(next(places), columns, margin=0.5)
            if name in surfaces:
                _contours(axes, true, *some[0])
                headings(axes, some[0][0].label, "")
                axis_labels(axes, "$x_1$")
                axes.set_ylabel("$x_2$", parse_math=True)
            else:
                _curves(sheet, axes, subject, true, some)
                headings(axes, problem[0], "")
                axis_labels(axes, text.one_line(title, 36), formula=False)
    name = subject.results.name_of((*problem, *sizes[: len(set(sizes)) == 1]))
    caption = (
        f"Each method's fit of median {subject.results.metric(None).label}, in replicate "
        + text.listing([f"{rows['replicate'].iloc[0]:.0f} for {k.label}" for k, rows in fits], 12)
        + "."
    )
    if surfaces:
        caption += " Its contours are at the levels of the truth's."
    elif problem[1] > 1 and len(panels) > 1:
        caption += " Each panel is a slice."
    stem = f"estimates_{subject.stems[problem[0]]}_d{problem[1]}"
    return sheet.finish("Estimates", stem, f"Estimates and truth for {name}", caption)


def _curves(
    sheet: Sheet,
    axes: Axes,
    subject: Subject,
    truth: pd.DataFrame,
    fits: Sequence[tuple[Look, pd.DataFrame]],
) -> None:
    axes.plot(truth["x"].to_numpy(), truth["value"].to_numpy(), color=_TRUTH, lw=2.4)
    values = truth["value"][np.isfinite(truth["value"])]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    extent, reach = [low, high], 2 * max(high - low, abs(high)) or np.inf
    for slot, (look, rows) in enumerate(fits):
        x, y = rows["x"].to_numpy(), rows["value"].to_numpy()
        step = max(1, len(x) // _MARKERS)
        marked = slice((2 * slot + 1) * step // (2 * len(fits)), None, step)
        axes.plot(x, y, **look.point | {"ls": "-", "lw": 0.9, "ms": 3.6}, markevery=marked)
        if len(rows) and (row := _row(subject, rows.iloc[0])) is not None:
            sheet.link(axes, x[marked], y[marked], np.full(len(x[marked]), row))
        # A wild estimate leaves the panel, and does not flatten the others.
        extent += [*np.clip(y, low - reach, high + reach)]
    scales.set_scale(axes, "x", truth["x"], log=False, pad=0.02)
    scales.set_scale(axes, "y", np.array(extent), log=False)


def _row(subject: Subject, fit: pd.Series) -> int | None:
    if min(fit["setting_place"], fit["method_place"]) < 0:
        return None
    errors = subject.results.errors
    rows = errors.iloc[subject.results.rows_of(fit["setting_place"], fit["method_place"])]
    return next(iter(rows.index[rows["selected"] & (rows["replicate"] == fit["replicate"])]), None)


def _contours(axes: Axes, truth: pd.DataFrame, look: Look, fit: pd.DataFrame) -> None:
    values = truth["value"][np.isfinite(truth["value"])]
    # Quantiles, since the extremes of an unbounded truth would leave one small ring.
    levels = np.unique(np.linspace(*values.quantile([0.01, 0.995]), 8)[1:-1])
    for rows, colour, width in ((truth, _TRUTH, 1.8), (fit, look.colour, 0.8)):
        grid = rows.pivot_table("value", "y", "x", dropna=False)
        if min(grid.shape) > 1 and np.isfinite(grid).any(axis=None):
            z = np.ma.masked_invalid(grid.to_numpy())
            style = {"colors": colour, "linewidths": width, "linestyles": "solid"}
            axes.contour(grid.columns, grid.index, z, levels, **style)
    scales.set_scale(axes, "x", truth["x"], log=False, pad=0.01)
    scales.set_scale(axes, "y", truth["y"], log=False, pad=0.01)
