"""The commands `plot` and `compare`. They import their work late, so that `--help` is quick."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from simstudy import files
from simstudy.errors import InputError

_PATH = click.Path(path_type=Path)

metric_option = click.option(
    "--metric", metavar="NAME", help="The loss to go by.  [default: the config's report.metric]"
)
reference_option = click.option(
    "--reference",
    metavar="LABEL",
    help="The method to compare with.  [default: the config's report.reference, or the best]",
)


@contextmanager
def _as_input_error() -> Iterator[None]:
    """A folder that cannot be read is a mistake of the user's, and gets no traceback."""
    try:
        yield
    except (FileNotFoundError, ValueError) as error:
        raise InputError(str(error)) from error


@click.command()
@click.argument("folder", type=_PATH, metavar="DIR")
@click.option(
    "--x",
    required=True,
    metavar="COLUMN",
    help="sample_size, dimension, target, or a swept option such as method.bandwidth.",
)
@metric_option
@click.option("--panels", metavar="COLUMN", help="The column whose values stand side by side.")
@click.option("--output", "-o", type=_PATH, required=True, metavar="FILE", help="A .pdf or .png.")
def plot(folder: Path, x: str, metric: str | None, panels: str | None, output: Path) -> None:
    """Draw risks with their intervals against a column, with a line for each method."""
    if output.suffix.lower() not in (".pdf", ".png"):
        raise InputError(f"{output} must end in .pdf or .png")
    if output.exists() and not files.is_own_plot(output):
        raise InputError(
            f"{output} exists, and is not a plot as simstudy left it; it is left as it is, so "
            "delete it or choose another --output"
        )
    from simstudy.report.figures import line_plots, rendering
    from simstudy.report.figures.context import FigureContext
    from simstudy.results.analysis import Analysis
    from simstudy.results.reading import Results

    with _as_input_error():
        analysis = Analysis(Results(folder), metric)
    context = FigureContext(analysis, limit=0)
    figure = rendering.draw(lambda: line_plots.custom_figure(context, x, panels))
    output.parent.mkdir(parents=True, exist_ok=True)
    content = figure.pdf if output.suffix.lower() == ".pdf" else figure.png
    files.write_atomically(output, files.signed(content))
    click.echo(f"Wrote {output}. {figure.caption}", err=True)


def _tolerance(_context: click.Context, _option: click.Parameter, value: str) -> float:
    is_percent = value.endswith("%")
    try:
        share = float(value.removesuffix("%")) / (100 if is_percent else 1)
    except ValueError:
        share = math.nan
    # A plain 5 is more likely meant as 5% than as 500%.
    if not 0 <= share < (math.inf if is_percent else 1):
        raise click.BadParameter(
            "give a share below 1, such as 0.05, or a percentage, such as 150%"
        )
    return share


@click.command()
@click.argument("base", type=_PATH)
@click.argument("new", type=_PATH)
@click.option(
    "--tolerance",
    default="0.05",
    show_default=True,
    callback=_tolerance,
    metavar="SHARE",
    help="By how much a risk or an error rate may get worse.",
)
@metric_option
def compare(base: Path, new: Path, tolerance: float, metric: str | None) -> None:
    """Say in Markdown whether a method got worse from one output folder to another.

    The exit status is 1 if one did, beyond the tolerance and Monte Carlo error, or now fails. It
    is 2 if something of the baseline could not be judged.
    """

    from simstudy.report import run_comparison

    with _as_input_error():
        words, status = run_comparison.compare(base, new, tolerance, metric)
    click.echo(words, nl=False)
    sys.exit(status)
