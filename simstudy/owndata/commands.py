"""The commands `fit`, `predict` and `sample`. They import their work late, for a quick `--help`."""

import codecs
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

_FILE = click.Path(dir_okay=False, path_type=Path)


def _decimal(_context: Any, _option: Any, value: str | None) -> str | None:
    return {"point": ".", "comma": ","}.get(value or "")


def _encoding(_context: Any, _option: Any, value: str) -> str:
    try:
        "a".encode(value)
    except LookupError:
        raise click.BadParameter(f"'{value}' is not a known text encoding") from None
    return "utf-8-sig" if codecs.lookup(value).name == "utf-8" else value


def _csv_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--encoding", default="utf-8", callback=_encoding, help="The CSV's text encoding."
        ),
        click.option(
            "--decimal",
            type=click.Choice(["point", "comma"]),
            callback=_decimal,
            help="The CSV's decimal mark, if the numbers leave it open.",
        ),
        click.option(
            "--header",
            type=click.IntRange(0),
            metavar="LINE",
            help="The line that names the columns (0: none), if the file leaves it open.",
        ),
        click.option(
            "--missing",
            type=click.Choice(["error", "drop"]),
            default="error",
            show_default=True,
            help="Whether a row with a missing value is refused, or left out and counted.",
        ),
    ]
    for option in options:
        command = option(command)
    return command


@click.command()
@click.argument("data", type=_FILE)
@click.option(
    "--method",
    "-m",
    "methods",
    multiple=True,
    default=["lindsey"],
    show_default=True,
    help="A density method. Of several, cross-validation keeps the best.",
)
@click.option("--output", "-o", type=_FILE, help="The model file.  [default: <DATA's stem>.model]")
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="An option of the method."
)
@click.option("--columns", multiple=True, metavar="A,B,...", help="Fit only these columns.")
@click.option(
    "--bounds",
    multiple=True,
    metavar="[COLUMN=]LOW:HIGH",
    help="Where a column, or every column, can lie: 0:1, or age=0: for one side.",
)
@click.option(
    "--holdout",
    type=click.FloatRange(0, 0.5),
    default=0.2,
    show_default=True,
    help="The share of rows for the held-out log-likelihood; 0 skips it. The model uses all rows.",
)
@click.option("--plot", type=_FILE, help="Draw the margins and pairs in this .png, .pdf or .svg.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the split and the method.")
@_csv_options
def fit(data: Path, **options: Any) -> None:
    """Estimate the density of the columns of a CSV file."""
    from simstudy.owndata.actions import fit_file
    from simstudy.owndata.fitting import FitError
    from simstudy.owndata.table import Dialect

    dialect = Dialect(**{field.name: options.pop(field.name) for field in fields(Dialect)})
    try:
        fit_file(data, dialect, **options)
    except FitError as error:
        raise click.ClickException(str(error)) from error


@click.command()
@click.argument("model", type=_FILE)
@click.argument("points", type=_FILE)
@_csv_options
def predict(model: Path, points: Path, **dialect: Any) -> None:
    """Print a fitted model's density and its logarithm at the rows of a CSV file."""
    from simstudy.owndata.actions import predict_file
    from simstudy.owndata.table import Dialect

    predict_file(model, points, Dialect(**dialect))


@click.command()
@click.argument("model", type=_FILE)
@click.option("--rows", "-n", type=click.IntRange(0, 10**9), required=True, help="How many.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Seeds them.")
def sample(model: Path, rows: int, seed: int) -> None:
    """Print draws from a fitted model, as CSV."""
    from simstudy.owndata.actions import sample_file

    sample_file(model, rows, seed)
