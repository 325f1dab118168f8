"""The commands. Each parses, calls and prints, and imports what it needs only when it runs."""

import re
import shlex
import signal
import sys
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import click

from simstudy.cli.results import compare, metric_option, plot, reference_option
from simstudy.errors import InputError
from simstudy.owndata.commands import fit, predict, sample

if TYPE_CHECKING:
    from simstudy.storage.folder import Folder

_TEMPLATES = Path(__file__).parents[1] / "templates"
_PATH = click.Path(path_type=Path)


class _Interrupted(BaseException):
    """Raised by a signal; not an Exception, so that nothing takes it for a fault of its own."""


class _Interrupter:
    """A signal handler. A second signal waits for the clean-up after the first, which is brief."""

    deaf_until = 0.0

    def __call__(self, number: int, frame: object) -> None:
        if monotonic() >= self.deaf_until:
            self.deaf_until = monotonic() + 3
            raise _Interrupted(number)


def _warn(line: str) -> None:
    click.echo(line, err=True)


def _outlook(ctx: click.Context) -> str:
    resumes = ctx.invoked_subcommand == "run"
    return " Stored fits are kept; the same command goes on from there." if resumes else ""


class _Commands(click.Group):
    """Turns every expected ending into one line and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        interrupt = _Interrupter()
        before = {name: signal.signal(name, interrupt) for name in (signal.SIGINT, signal.SIGTERM)}
        try:
            return super().invoke(ctx)
        except InputError as error:
            _warn(f"Error: {error}")
            ctx.exit(2)
        except _Interrupted as interruption:
            _warn(f"Interrupted.{_outlook(ctx)}")
            ctx.exit(128 + interruption.args[0])
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            _warn(f"Error: {error.strerror or error}{place}.{_outlook(ctx)}")
            ctx.exit(1)
        finally:
            for name, handler in before.items():
                signal.signal(name, handler)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="simstudy")
def main() -> None:
    """Simulation studies in nonparametric statistics.

    Start with `simstudy init`, then `simstudy run study.yaml`.
    """


main.add_command(fit)
main.add_command(predict)
main.add_command(sample)
main.add_command(plot)
main.add_command(compare)

_set_option = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change the config, as in training.epochs=5 or methods.FD.networks=10. Repeats.",
)
_trust_option = click.option(
    "--trust-code", is_flag=True, help="Run the plug-ins that the folder names."
)
_report_option = click.option("--no-report", is_flag=True, help="Write the tables only.")


def _folder(path: Path) -> "Folder":
    from simstudy.storage.folder import Folder

    return Folder(path, _warn)


def _shard(ctx: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write I/N with I from 1 to N, as in 2/8")
    return int(match[1]), int(match[2])


def _show_results(folder: Path, **lead: str | None) -> None:
    from simstudy.report import terminal_table

    click.echo(terminal_table(folder, **lead))
    _warn(f"Report: {folder / 'report.html'}")


@main.command()
@click.argument("config", type=_PATH)
@click.option(
    "--output", "-o", type=_PATH, metavar="DIR", help="[default: results/<config's name>]"
)
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    metavar="N",
    help="Worker processes. [default: the CPUs that this job was given]",
)
@click.option("--dry-run", is_flag=True, help="Say what is stored and what is left; do nothing.")
@_set_option
@_report_option
@click.option("--shard", callback=_shard, metavar="I/N", help="Run one of N shares; no tables.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this dask cluster.")
def run(
    config: Path,
    output: Path | None,
    jobs: int | None,
    dry_run: bool,
    overrides: tuple[str, ...],
    no_report: bool,
    shard: tuple[int, int] | None,
    scheduler: str | None,
) -> None:
    """Run a study, or what is left of it, and write its tables and report."""
    from simstudy.commands.run import Placement, Run
    from simstudy.execute.scheduler import Shard

    if jobs and scheduler and not dry_run:
        raise click.UsageError("--jobs is for local workers; with --scheduler the cluster decides")
    study = Run(config, output, overrides, Placement(jobs, scheduler, shard and Shard(*shard)))
    if dry_run:
        click.echo(study.preview())
        return
    failures = study.execute(report=not no_report)
    if not no_report and not shard:
        _show_results(study.folder.path)
    sys.exit(1 if failures else 0)


@main.command()
@click.argument("folder", type=_PATH, metavar="DIR")
def status(folder: Path) -> None:
    """Count a study's done, failed and missing fits, also while it runs."""
    from simstudy.commands import outputs

    click.echo(outputs.status(_folder(folder)))


@main.command()
@click.argument("folder", type=_PATH, metavar="DIR")
@metric_option
@reference_option
def report(folder: Path, **lead: str | None) -> None:
    """Write the tables and the report from what is stored so far."""
    from simstudy.commands import outputs

    outputs.report(_folder(folder), **lead)
    _show_results(folder, **lead)


@main.command()
@click.argument("output", type=_PATH, metavar="OUT")
@click.argument("folders", type=_PATH, metavar="DIR...", nargs=-1, required=True)
@_report_option
def merge(output: Path, folders: tuple[Path, ...], no_report: bool) -> None:
    """Join the folders of one study's shards into OUT."""
    from simstudy.commands import outputs

    counts = outputs.merge(_folder(output), [*map(_folder, folders)], not no_report)
    _warn(f"{output}: {outputs.summary_line(counts)}")
    if not no_report:
        _show_results(output)
    sys.exit(0 if counts["ok"] == counts.total() else 1)


@main.command()
@click.argument("config", type=_PATH)
@_set_option
def check(config: Path, overrides: tuple[str, ...]) -> None:
    """Validate a config, and test each target against itself.

    For example, a density must have mass 1, and its sampler must agree with its pdf.
    """
    from simstudy import machine
    from simstudy.commands.check import check_targets
    from simstudy.config.resolve import load_study
    from simstudy.execute.progress import counted
    from simstudy.plan.planner import make_plan

    plan = make_plan(load_study(config, overrides), machine.process_memory())
    click.echo(f"{config} is valid: {counted(plan.fits, 'fit')}.")
    sound = True
    for problem, faults in check_targets(plan):
        sound &= not faults
        for line in faults or ["ok"]:
            click.echo(
                f"{problem.label}, {plan.layout.dimension_symbol}={problem.dimension}: {line}"
            )
    sys.exit(0 if sound else 1)


@main.command()
@click.argument("folder", type=_PATH, metavar="DIR")
@click.option("--target", multiple=True, metavar="LABEL")
@click.option("--dimension", multiple=True, type=int, metavar="D")
@click.option("--sample-size", multiple=True, type=int, metavar="N")
@click.option("--replicate", multiple=True, type=int, metavar="R")
@click.option("--method", multiple=True, metavar="LABEL")
@click.option("--network", multiple=True, type=int, metavar="K", help="[default: the selected one]")
@click.option("--all-networks", is_flag=True, help="Every network, not only the selected one.")
@click.option("--samples", is_flag=True, help="Write the samples as CSV, and no networks.")
@click.option("--output", "-o", type=_PATH, metavar="DIR", help="[default: DIR/export]")
@_trust_option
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
    from simstudy.commands.export import Choice, Export

    if bool(network) + all_networks + samples > 1:
        raise click.UsageError("give only one of --network, --all-networks and --samples")
    job = Export(_folder(folder), Choice(**columns), output or folder / "export", trust_code)
    for path in job.samples() if samples else job.networks(None if all_networks else network):
        click.echo(path)


@main.command()
@click.argument("folder", type=_PATH, metavar="DIR")
@click.option("--target", metavar="LABEL")
@click.option("--dimension", type=int, metavar="D")
@click.option("--sample-size", type=int, metavar="N")
@click.option("--replicate", type=int, metavar="R")
@click.option("--method", metavar="LABEL")
@click.option("--network", type=int, metavar="K", help="[default: the method's answer]")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where the fit raises.")
@_trust_option
def replay(folder: Path, debug: bool, **keys: Any) -> None:
    """Make the fit of one row of errors.csv again, in this process.

    It prints the row's numbers, or the full traceback. An option may be left out where the study
    has one value for it.
    """
    import pdb
    import traceback

    import simstudy

    try:
        replayed = simstudy.replay(folder, **keys)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        traceback.print_exception(error)
        if debug:
            pdb.post_mortem(error.__traceback__)
        sys.exit(1)
    click.echo(replayed)


@main.command()
@click.argument("folder", type=_PATH, metavar="DIR")
@click.option(
    "--fits",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many to make again. [default: up to 24, for about ten seconds]",
)
@_trust_option
def verify(folder: Path, fits: int | None, trust_code: bool) -> None:
    """Check a folder: its checksums, its summaries, and a sample of its fits."""
    from simstudy.commands.verify import verify

    verdict = verify(_folder(folder), fits, trust_code)
    lines = [*verdict.checked, *(f"Differs: {fault}" for fault in verdict.faults)]
    click.echo("\n".join([*lines, f"{folder} is {'not ' * bool(verdict.faults)}verified."]))
    sys.exit(1 if verdict.faults else 0)


@main.command()
@click.argument(
    "template",
    default="density",
    metavar="[TEMPLATE]",
    type=click.Choice(
        sorted(path.stem for path in _TEMPLATES.glob("*.yaml")), case_sensitive=False
    ),
)
@click.option("--output", "-o", type=_PATH, default="study.yaml", show_default=True)
def init(template: str, output: Path) -> None:
    """Write a commented config to start from.

    TEMPLATE is density (the default), regression, scenario, chaos, paper, or plugin for your own
    method and density.
    """
    files = {output: _TEMPLATES / f"{template}.yaml"}
    if output.is_dir():
        raise InputError(f"{output} is a folder; name the file, as in {output / 'study.yaml'}")
    for name in re.findall(r'^[^#\n]*"(\w+\.py):', files[output].read_text(), re.MULTILINE):
        files[output.with_name(name)] = _TEMPLATES / name
    for path in files:
        if path.exists() and path.stat().st_size:  # `init > study.yaml` has made an empty one
            raise InputError(f"{path} exists already; move it, or choose a place with --output")
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, source in files.items():
        path.write_bytes(source.read_bytes())
    _warn(f"Wrote {' and '.join(map(str, files))}. Next: simstudy run {shlex.quote(str(output))}")


@main.command("list")
@click.argument("name", required=False)
def list_(name: str | None) -> None:
    """Show the built-in targets and methods with their options.

    NAME picks one of them, or one group: methods, or the key of a kind, such as densities.
    """
    from simstudy.config.listing import listing

    click.echo(listing(name))
