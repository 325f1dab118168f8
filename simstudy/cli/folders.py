"""The commands that take an output folder, apart from `plot` and `compare`."""

import sys
from pathlib import Path
from typing import Any

import click

from simstudy.cli.common import PATH, open_folder, report_option, show_results, warn
from simstudy.cli.plot_compare import metric_option, reference_option
from simstudy.errors import ChangedError, InputError

trust_option = click.option(
    "--trust-code", is_flag=True, help="Run the plug-ins that the folder names."
)


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
def status(folder: Path) -> None:
    """Count a study's done, failed and missing fits, also while it runs."""
    from simstudy.commands.status import status

    click.echo(status(open_folder(folder)))


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@metric_option
@reference_option
def report(folder: Path, **choices: str | None) -> None:
    """Write the tables and the report from what is stored so far."""
    from simstudy.commands.report import report

    report(open_folder(folder), **choices)
    show_results(folder, **choices)


@click.command()
@click.argument("output", type=PATH, metavar="OUT")
@click.argument("folders", type=PATH, metavar="DIR...", nargs=-1, required=True)
@report_option
def merge(output: Path, folders: tuple[Path, ...], no_report: bool) -> None:
    """Join the folders of one study's shards into OUT."""
    from simstudy.commands.merge import merge
    from simstudy.commands.status import summary_line

    counts = merge(open_folder(output), [*map(open_folder, folders)], not no_report)
    warn(f"{output}: {summary_line(counts)}")
    if not no_report:
        show_results(output)
    sys.exit(0 if counts["ok"] == counts.total() else 1)


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--target", multiple=True, metavar="LABEL")
@click.option("--dimension", multiple=True, type=int, metavar="D")
@click.option("--sample-size", multiple=True, type=int, metavar="N")
@click.option("--replicate", multiple=True, type=int, metavar="R")
@click.option("--method", multiple=True, metavar="LABEL")
@click.option("--network", multiple=True, type=int, metavar="K", help="[default: the selected one]")
@click.option("--all-networks", is_flag=True, help="Every network, not only the selected one.")
@click.option("--samples", is_flag=True, help="Write the samples as CSV, and no networks.")
@click.option("--output", "-o", type=PATH, metavar="DIR", help="[default: DIR/export]")
@trust_option
def export(
    folder: Path,
    network: tuple[int, ...],
    all_networks: bool,
    samples: bool,
    output: Path | None,
    trust_code: bool,
    **columns: Any,
) -> None:
    """Write a study's networks as Keras 3 files, or its samples as CSV.

    The first six options pick rows of errors.csv, and each may be repeated.
    """
    from simstudy.commands.export import Export
    from simstudy.commands.row_filter import RowFilter

    if bool(network) + all_networks + samples > 1:
        raise click.UsageError("give only one of --network, --all-networks and --samples")
    job = Export(open_folder(folder), RowFilter(**columns), output or folder / "export", trust_code)
    for path in job.samples() if samples else job.members(None if all_networks else network):
        click.echo(path)


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--target", metavar="LABEL")
@click.option("--dimension", type=int, metavar="D")
@click.option("--sample-size", type=int, metavar="N")
@click.option("--replicate", type=int, metavar="R")
@click.option("--method", metavar="LABEL")
@click.option("--network", type=int, metavar="K", help="[default: the method's answer]")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where the fit raises.")
@click.option("--current", is_flag=True, help="Use your code and data as they are now.")
@trust_option
def replay(
    folder: Path, network: int | None, debug: bool, current: bool, trust_code: bool, **keys: Any
) -> None:
    """Make the fit of one row of errors.csv again, in this process.

    It prints the row's numbers, or the full traceback. An option may be left out where the study
    has one value for it.
    """
    import pdb
    import traceback

    from simstudy.commands.replay import replay
    from simstudy.commands.row_filter import RowFilter

    try:
        replayed = replay(
            open_folder(folder), RowFilter.of_one(**keys), network, trust_code, current
        )
    except (InputError, ChangedError):
        raise
    except (Exception, SystemExit) as error:
        traceback.print_exception(error)
        if debug:
            pdb.post_mortem(error.__traceback__)
        sys.exit(1)
    click.echo(replayed)
    if replayed.difference:
        warn(
            f"Error: {replayed.difference}. It may read something that has changed. If it loops "
            "over a set, run this command with PYTHONHASHSEED=0, as a study's workers have it."
        )
        sys.exit(1)


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option(
    "--fits",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many to make again. [default: up to 24, for about ten seconds]",
)
@trust_option
def verify(folder: Path, fits: int | None, trust_code: bool) -> None:
    """Check a folder: its checksums, its summaries, and a sample of its fits."""
    from simstudy.commands.verify import verify

    verdict = verify(open_folder(folder), fits, trust_code)
    lines = [*verdict.checked, *(f"Fault: {fault}" for fault in verdict.faults)]
    lines.append(f"{folder} is not verified." if verdict.faults else f"{folder} is verified.")
    click.echo("\n".join(lines))
    sys.exit(1 if verdict.faults else 0)


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--output", "-o", type=PATH, required=True, metavar="FILE", help="A .zip.")
@click.option("--with-data", is_flag=True, help="Also take the data that the study reads.")
def archive(folder: Path, output: Path, with_data: bool) -> None:
    """Bundle a study's results, config, code and library versions, to publish or to send.

    It lists each file that it takes.
    """
    from simstudy.commands.archive import archive

    archived = archive(open_folder(folder), output, with_data)
    click.echo("\n".join(archived.names))
    for name in archived.left_out:
        warn(f"Left out: {name}, which is data; --with-data takes it.")
    warn(f"Wrote {output}.")
