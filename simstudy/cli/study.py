"""The commands that take a config, or help to write one: `run`, `check`, `init` and `list`."""

import re
import shlex
import sys
from pathlib import Path

import click

from simstudy.cli.common import PATH, report_option, show_results, warn
from simstudy.errors import InputError

_TEMPLATES = Path(__file__).parents[1] / "templates"

set_option = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change the config, as in replicates=5 or methods.KDE.bandwidth=0.2. Repeats.",
)


def _shard(ctx: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write I/N with I from 1 to N, as in 2/8")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("config", type=PATH)
@click.option("--output", "-o", type=PATH, metavar="DIR", help="[default: results/<config's name>]")
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    metavar="N",
    help="Worker processes. [default: the CPUs that this job was given]",
)
@click.option("--dry-run", is_flag=True, help="Say what is stored and what is left; do nothing.")
@click.option(
    "--keep",
    is_flag=True,
    help="Keep stored work across changes of code, data and libraries, and take over tables that "
    "have no store. Some of it is made again, to check it.",
)
@set_option
@report_option
@click.option("--shard", callback=_shard, metavar="I/N", help="Run one of N shares; no tables.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this dask cluster.")
def run(
    config: Path,
    output: Path | None,
    jobs: int | None,
    dry_run: bool,
    keep: bool,
    overrides: tuple[str, ...],
    no_report: bool,
    shard: tuple[int, int] | None,
    scheduler: str | None,
) -> None:
    """Run a study, or what is left of it, and write its tables and report."""
    from simstudy.commands.run import Run, RunOptions
    from simstudy.plan.shards import Shard

    if jobs and scheduler and not dry_run:
        raise click.UsageError("--jobs is for local workers; with --scheduler the cluster decides")
    study = Run(
        config, RunOptions(output, overrides, jobs, scheduler, shard and Shard(*shard), keep)
    )
    if dry_run:
        click.echo(study.preview())
        return
    failures = study.execute(report=not no_report)
    if not no_report and not shard:
        show_results(study.folder.path)
    sys.exit(1 if failures else 0)


@click.command()
@click.argument("config", type=PATH)
@set_option
def check(config: Path, overrides: tuple[str, ...]) -> None:
    """Validate a config, and test each target against itself.

    For example, a density must have mass 1, and its sampler must agree with its pdf.
    """
    from simstudy import machine
    from simstudy.commands.check import check_targets
    from simstudy.config.resolve import load_study
    from simstudy.execute.progress import counted
    from simstudy.plan.planner import make_plan
    from simstudy.plugins import imports

    sound = True
    with imports.isolated():
        plan = make_plan(load_study(config, overrides), machine.process_memory())
        click.echo(f"{config} is valid: {counted(plan.fits, 'fit')}.")
        for problem, faults in check_targets(plan):
            sound &= not faults
            for line in faults or ["ok"]:
                click.echo(f"{plan.describe(problem)}: {line}")
    sys.exit(0 if sound else 1)


@click.command()
@click.argument(
    "template",
    default="density",
    metavar="[TEMPLATE]",
    type=click.Choice(
        sorted(path.stem for path in _TEMPLATES.glob("*.yaml")), case_sensitive=False
    ),
)
@click.option("--output", "-o", type=PATH, default="study.yaml", show_default=True)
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
    warn(f"Wrote {' and '.join(map(str, files))}. Next: simstudy run {shlex.quote(str(output))}")


@click.command("list")
@click.argument("name", required=False)
def list_(name: str | None) -> None:
    """Show the built-in targets and methods with their options.

    NAME picks one of them, or one group: methods, or the key of a kind, such as densities.
    """
    from simstudy.config.listing import listing

    click.echo(listing(name))
