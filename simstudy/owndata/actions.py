"""What `fit`, `predict` and `sample` do: check the arguments, call the work, write and print."""

import csv
import io
import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click
import numpy as np

from simstudy.config.overrides import override
from simstudy.config.yamlfile import Document
from simstudy.errors import InputError
from simstudy.files import is_own_plot, signed, write_atomically
from simstudy.numerics.arrays import inside
from simstudy.owndata.fitting import FitError, HeldOut, Observations, bounds_box
from simstudy.owndata.methods import NamedMethod
from simstudy.owndata.model import Model, is_replaceable, load_model
from simstudy.owndata.screening import unfit_columns
from simstudy.owndata.table import Data, Dialect, read_table, write_table

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
FEWEST_ROWS = 10
MAX_COLUMNS = 100
DRAWS = 2**16
"""How many are made, and printed, at a time."""


def fit_file(
    data: Path,
    dialect: Dialect,
    *,
    methods: Sequence[str],
    output: Path | None,
    settings: Sequence[str],
    columns: Sequence[str],
    bounds: Sequence[str],
    holdout: float,
    plot: Path | None,
    seed: int,
) -> None:
    output = output or Path(f"{data.stem}.model")
    _check_outputs(output, plot)
    options = Document({})
    for assignment in settings:
        override(options, assignment)
    if options.data.get("regressor") is not None:
        raise InputError("a model file holds only data, so it cannot hold a `regressor`")
    choices = NamedMethod.build_all(methods, options.data)
    if len(choices) > 1 and not holdout:
        raise InputError("methods are compared on held-out rows, so --holdout cannot be 0")
    limits = dict(map(_parse_bounds, bounds))
    table = read_table(data, [name for row in csv.reader(columns) for name in row], dialect)
    _note(table.notes)
    try:
        observations = _observations(table, limits, seed, screen=not columns)
        _note(observations.notes())
        choice, verdict = _judge(observations, choices, holdout)
        model = observations.fit(choice)
    except InputError as error:
        raise InputError(f"{data}: {error}") from error
    buffer = io.BytesIO()
    model.write(buffer)
    write_atomically(output, buffer.getvalue())
    _describe(model, len(table.values))
    click.echo("\n".join([*verdict, f"Model: {output}"]))
    if plot is not None:
        from simstudy.owndata.plots import pair_plot

        buffer = io.BytesIO()
        figure = pair_plot(model, observations.rows)
        figure.savefig(buffer, format=plot.suffix[1:].lower(), dpi=130)
        write_atomically(plot, signed(buffer.getvalue()))
        click.echo(f"Plot: {plot}")


def predict_file(model_file: Path, points: Path, dialect: Dialect) -> None:
    model = load_model(model_file)
    table = read_table(points, model.columns, dialect)
    _note(table.notes)
    if outside := np.count_nonzero(~inside(table.values, model.box)):
        _note([f"{outside} row(s) lie outside the model's support, and have density 0"])
    logs = model.log_pdf(table.values)
    with np.errstate(over="ignore"):
        density = np.exp(logs)
    if lost := np.count_nonzero(np.isfinite(logs) & ((density == 0) | np.isinf(density))):
        _note([f"the density of {lost} row(s) is beyond the range of a float; use log_density"])
    results = ["density", "log_density"]
    names = [f"{name} (data)" if name in results else name for name in model.columns]
    values = np.column_stack([table.values, density, logs])
    write_table(sys.stdout.buffer, names + results, [values])


def sample_file(model_file: Path, rows: int, seed: int) -> None:
    model, rng = load_model(model_file), np.random.default_rng(seed)
    blocks = (model.sample(min(DRAWS, rows - start), rng) for start in range(0, rows, DRAWS))
    write_table(sys.stdout.buffer, model.columns, blocks)


def _observations(
    table: Data, limits: Mapping[str | None, tuple[float, float]], seed: int, screen: bool
) -> Observations:
    rows, width = table.values.shape
    if width > MAX_COLUMNS:
        raise InputError(
            f"{width} columns are more than the limit of {MAX_COLUMNS}; choose with --columns"
        )
    if rows < FEWEST_ROWS:
        raise InputError(f"too few rows: there are {rows}, and a fit needs at least {FEWEST_ROWS}")
    box = bounds_box(limits, table.names)
    unfit = unfit_columns(table.values, table.names) if screen else {}
    _note(
        f"left out column '{table.names[j]}', which {reason}; --columns can name it"
        for j, reason in unfit.items()
    )
    kept = [j for j in range(width) if j not in unfit]
    names = [table.names[j] for j in kept]
    return Observations(table.values[:, kept], names, box[:, kept], seed, table.lines)


def _judge(
    observations: Observations, choices: Sequence[NamedMethod], share: float
) -> tuple[NamedMethod, list[str]]:
    """The method to keep, and the lines that say how each did on held-out rows."""
    if len(choices) == 1:
        if not share:
            return choices[0], []
        score = observations.held_out(choices[0], share)
        rows, zeros = score.counts.sum(), score.counts[np.isinf(score.logs)].sum()
        return choices[0], [
            f"Held-out log-likelihood: -inf, as {zeros} of {rows} rows have density 0"
            if zeros
            else f"Held-out log-likelihood: {score.mean:.4f} per row "
            f"(standard error {score.standard_error:.4f}, {rows} rows)"
        ]
    scores: list[tuple[NamedMethod, HeldOut]] = []
    for choice in choices:
        try:
            scores.append((choice, observations.held_out(choice, share, every_fold=True)))
        except FitError as error:
            _note([f"left out {error}"])
    if not scores:
        raise FitError("no method found a density")
    scores.sort(key=lambda pair: -pair[1].mean)
    kept, best = scores[0]
    lines = [f"Cross-validated log-likelihood per row (standard error), {best.counts.sum()} rows:"]
    for choice, score in scores:
        lag = best - score
        gap = "kept" if choice is kept else f"behind by {lag.mean:.4f} ({lag.standard_error:.4f})"
        lines.append(f"  {choice.name:<16} {score.mean:9.4f} ({score.standard_error:.4f})  {gap}")
    return kept, lines


def _note(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {note}", err=True)


def _describe(model: Model, rows: int) -> None:
    click.echo(f"Fitted {model.choice.name} to {rows} rows. Columns and their support:")
    width = max(map(len, model.columns))
    for name, (low, high) in zip(model.columns, model.box.T, strict=True):
        click.echo(f"  {name:<{width}}  {low:.6g} to {high:.6g}")
    if getattr(model.estimate, "diagnostics", {}).get("edge_optima"):
        _note(["calibration reached the edge of its grid; consider --set bandwidth=VALUE"])


def _parse_bounds(text: str) -> tuple[str | None, tuple[float, float]]:
    name, _, pair = text.rpartition("=")
    try:
        low, high = pair.split(":")
        bounds = float(low.strip() or -math.inf), float(high.strip() or math.inf)
    except ValueError:
        raise InputError(
            f"--bounds {text}: write [COLUMN=]LOW:HIGH, as in 0:1, weight=0.5:200 or age=0:"
        ) from None
    if not bounds[0] < bounds[1]:
        raise InputError(f"--bounds {text}: the lower bound must be less than the upper")
    return name or None, bounds


def _check_outputs(model: Path, plot: Path | None) -> None:
    if not is_replaceable(model):
        raise InputError(
            f"{model} exists, and is not a model that this simstudy can read; "
            "it is left as it is, so choose another --output"
        )
    if plot is not None and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"--plot {plot}: the name must end in {', '.join(PLOT_SUFFIXES)}")
    if plot is not None and plot.resolve() == model.resolve():
        raise InputError("--plot and --output name the same file")
    if plot is not None and plot.exists() and not is_own_plot(plot):
        raise InputError(
            f"{plot} exists, and is not a plot as `simstudy fit` left it; "
            "it is left as it is, so delete it or choose another --plot"
        )
    for path in filter(None, (model, plot)):
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InputError(f"{path}: its folder does not exist, or cannot be written to")
