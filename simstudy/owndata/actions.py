"""What `fit` and `predict` do: check the arguments, call the work, write and print."""

import csv
import io
import math
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import numpy as np

from simstudy.config.overrides import override
from simstudy.config.yamlfile import Document
from simstudy.errors import InputError
from simstudy.files import write_atomically
from simstudy.owndata.fitting import Problem
from simstudy.owndata.methods import Choice
from simstudy.owndata.model import Model, is_replaceable, load_model
from simstudy.owndata.table import Dialect, read_table, write_table

PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def fit_file(
    data: Path,
    dialect: Dialect,
    *,
    method: str,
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
    choice = Choice.named(method, options.data)
    limits = dict(map(_parse_bounds, bounds))
    table = read_table(data, [name for row in csv.reader(columns) for name in row], dialect)
    _note(table.notes)
    try:
        problem = Problem(table, limits, seed)
        _note(problem.notes())
        held_out = problem.held_out(choice, holdout) if holdout > 0 else None
        model = problem.fit(choice)
    except InputError as error:
        raise InputError(f"{data}: {error}") from error
    buffer = io.BytesIO()
    model.write(buffer)
    write_atomically(output, buffer.getvalue())
    _describe(model, len(table.values))
    if held_out is not None:
        click.echo(f"Held-out log-likelihood: {held_out}")
    click.echo(f"Model: {output}")
    if plot is not None:
        from simstudy.owndata.plots import pair_plot

        buffer = io.BytesIO()
        pair_plot(model, problem.x).savefig(buffer, format=plot.suffix[1:].lower(), dpi=130)
        write_atomically(plot, buffer.getvalue())
        click.echo(f"Plot: {plot}")


def predict_file(model_file: Path, points: Path, dialect: Dialect) -> None:
    model = load_model(model_file)
    table = read_table(points, model.columns, dialect)
    _note(table.notes)
    if outside := np.count_nonzero(~model.support.contains(table.values)):
        _note([f"{outside} row(s) lie outside the model's support, and have density 0"])
    names = [f"{name} (data)" if name == "density" else name for name in model.columns]
    values = np.column_stack([table.values, model.pdf(table.values)])
    write_table(sys.stdout.buffer, [*names, "density"], values)


def _note(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {note}", err=True)


def _describe(model: Model, rows: int) -> None:
    click.echo(f"Fitted {model.choice.name} to {rows} rows. Columns and their support:")
    width = max(map(len, model.columns))
    for name, (low, high) in zip(model.columns, model.support.limits.T, strict=True):
        click.echo(f"  {name:<{width}}  {low:.6g} to {high:.6g}")
    if abs(model.mass - 1) > 0.01:
        _note([f"the estimate had mass {model.mass:.3g} on the support, and was scaled to 1"])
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
    for path in filter(None, (model, plot)):
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InputError(f"{path}: its folder does not exist, or cannot be written to")
