"""The commands `fit` and `predict`. They import their work late, so that `--help` is quick."""

import codecs
from collections.abc import Callable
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
    ]
    for option in options:
        command = option(command)
    return command


@click.command()
@click.argument("data", type=_FILE)
@click.option("--method", "-m", default="lindsey", show_default=True, help="A density method.")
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
def fit(data: Path, header: int | None, decimal: str | None, encoding: str, **options: Any) -> None:
    """Estimate the density of the columns of a CSV file."""
    from simstudy.owndata.actions import fit_file
    from simstudy.owndata.fitting import FitError
    from simstudy.owndata.table import Dialect

    try:
        fit_file(data, Dialect(header, decimal, encoding), **options)
    except FitError as error:
        raise click.ClickException(str(error)) from error


@click.command()
@click.argument("model", type=_FILE)
@click.argument("points", type=_FILE)
@_csv_options
def predict(model: Path, points: Path, **dialect: Any) -> None:
    """Print a fitted model's density at the rows of a CSV file."""
    from simstudy.owndata.actions import predict_file
    from simstudy.owndata.table import Dialect

    predict_file(model, points, Dialect(**dialect))
