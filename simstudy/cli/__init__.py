"""The command line. Each command parses, calls and prints. It imports its work when it runs."""

import signal
from time import monotonic
from typing import Any

import click

from simstudy.cli import folders, plot_compare, study
from simstudy.cli.common import warn
from simstudy.errors import ChangedError, InputError
from simstudy.owndata import commands as own_data


class _Interrupted(BaseException):
    """Raised by a signal; not an Exception, so that nothing takes it for a fault of its own."""


class _Interrupter:
    """A signal handler. A second signal waits for the clean-up after the first, which is brief."""

    ignores_until = 0.0

    def __call__(self, number: int, frame: object) -> None:
        if monotonic() >= self.ignores_until:
            self.ignores_until = monotonic() + 3
            raise _Interrupted(number)


def _how_to_resume(ctx: click.Context) -> str:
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
            warn(f"Error: {error}")
            ctx.exit(2)
        except ChangedError as error:
            warn(f"Error: {error}")
            ctx.exit(1)
        except _Interrupted as interruption:
            warn(f"Interrupted.{_how_to_resume(ctx)}")
            ctx.exit(128 + interruption.args[0])
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            warn(f"Error: {error.strerror or error}{place}.{_how_to_resume(ctx)}")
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


for command in (
    *(study.run, study.check, study.init, study.list_),
    *(folders.status, folders.report, folders.merge, folders.export),
    *(folders.replay, folders.verify, folders.archive),
    *(plot_compare.plot, plot_compare.compare),
    *(own_data.fit, own_data.predict, own_data.sample),
):
    main.add_command(command)
