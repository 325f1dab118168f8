"""What a run says on standard error: a live bar on a terminal, and plain lines anywhere else."""

import sys
from time import monotonic
from typing import Any

from simstudy.runner.backlog import Backlog

MOST_FAILURES_SHOWN = 50


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60:02} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.failures = 0
        """Fits that failed."""
        self.faults = 0
        """All work that failed, with calibrations and baselines."""
        self._quiet = quiet
        self._started = self._drawn_at = monotonic()
        self._bar: Any = None

    def say(self, line: str) -> None:
        if self._bar:
            self._bar.console.out(line, highlight=False)
        elif not self._quiet:
            print(line, file=sys.stderr, flush=True)

    def failed(self, line: str, is_fit: bool) -> None:
        self.failures += is_fit
        self.faults += 1
        if self.faults <= MOST_FAILURES_SHOWN:
            self.say(f"Failed: {line}")
        elif self.faults == MOST_FAILURES_SHOWN + 1:
            self.say("Further failures are only counted here; errors.csv has every message.")

    def start(self) -> None:
        if sys.stderr.isatty() and not self._quiet:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=24),
                progress.TextColumn("{task.description}", markup=False),
                console=console.Console(stderr=True),
                auto_refresh=False,
                transient=True,
            )
            self._bar.add_task("", total=1)
            self._bar.start()

    def stop(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def update(self, backlog: Backlog, cores: int) -> None:
        now = monotonic()
        elapsed = now - self._started
        # A log gets fewer lines as a run goes on: from one in 5 seconds to one in 5 minutes.
        if now - self._drawn_at < (0.2 if self._bar else min(300, max(5, elapsed / 10))):
            return
        self._drawn_at = now
        left = backlog.seconds_left / max(1, cores)
        done = backlog.total - backlog.fits_left - self.failures
        failed = f", {self.failures:,} failed" if self.failures else ""
        line = f"{done:,} of {counted(backlog.total, 'fit')} done{failed}; "
        line += f"{duration(elapsed)} so far, "
        line += f"about {duration(left)} left" if cores else "waiting for workers"
        if self._bar:
            self._bar.update(
                0, completed=elapsed / (elapsed + left), description=line, refresh=True
            )
        else:
            self.say(line)
