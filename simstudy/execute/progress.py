"""What a run says on standard error: a live bar on a terminal, and plain lines anywhere else."""

import math
import sys
from collections import Counter
from time import monotonic
from typing import Any

from simstudy.execute.scheduler import Scheduler

MOST_MESSAGES = 20


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 570:
        return f"{seconds / 60:.1f} min"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60:02} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def precision_reached(scheduler: Scheduler) -> str:
    """The worst of the settings that have finished a round; empty if none has."""
    reached = [r.precision for r in scheduler.rounds.values() if not math.isnan(r.precision)]
    if not (reached and scheduler.plan.precision):
        return ""
    wanted = scheduler.plan.precision.precision
    enough = sum(precision <= wanted for precision in reached)
    settings = counted(len(scheduler.rounds), "setting")
    return f"precision {max(reached):.1%} at worst, {wanted:.1%} in {enough} of {settings}"


def time_left(scheduler: Scheduler, cores: int) -> tuple[float, bool]:
    """Seconds, and whether they leave out work whose cost is not known yet."""
    later = list(scheduler.later_rounds())
    seconds = scheduler.seconds_left + sum(fits * (each or 0) for _, fits, each in later)
    longest = max((item.expected for item in scheduler.items), default=0)
    unknown = any(item.is_guess for item in scheduler.items) or any(not each for *_, each in later)
    unknown |= any(not current.measured_at for current in scheduler.rounds.values())
    return max(seconds / max(1, cores), longest / 2), unknown


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.failures = 0
        """Fits that failed."""
        self.faults: Counter[tuple[str, str]] = Counter()
        """All work that failed, with baselines, by who failed and why."""
        self.compiling = 0
        """Workers that wait for the compiler."""
        self._quiet, self._told = quiet, False
        self._started = self._drawn_at = monotonic()
        self._bar: Any = None

    def say(self, line: str) -> None:
        if self._bar:
            self._bar.console.out(line, highlight=False)
        elif not self._quiet:
            print(line, file=sys.stderr, flush=True)

    def failed(self, who: str, where: str, message: str, fits: int) -> None:
        """Show each distinct message of a method once. `where` names the first fit that has it."""
        self.failures += fits
        if (who, message) not in self.faults and len(self.faults) < MOST_MESSAGES:
            self.say(f"Failed: {where}: {message}")
        elif (who, message) not in self.faults and len(self.faults) == MOST_MESSAGES:
            self.say("Further failures are only counted here; errors.csv has every message.")
        self.faults[who, message] += max(fits, 1)

    def compiles(self, begins: bool) -> None:
        self.compiling += 1 if begins else -1
        if not self._told:
            self._told = True
            self.say("Compiling for this processor. Later runs find the code ready.")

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
        for (who, message), count in self.faults.most_common(MOST_MESSAGES):
            if count > 1:
                self.say(f"{who} failed {count:,} times with: {message}")

    def update(self, scheduler: Scheduler, cores: int) -> None:
        now = monotonic()
        elapsed = now - self._started
        # A log gets fewer lines as a run goes on: from one in 5 seconds to one in 5 minutes.
        if now - self._drawn_at < (0.2 if self._bar else min(300, max(5, elapsed / 10))):
            return
        self._drawn_at = now
        left, unknown = time_left(scheduler, cores)
        done = scheduler.total - scheduler.fits_left - self.failures
        failed = f", {self.failures:,} failed" if self.failures else ""
        outlook = f"{'at least' if unknown else 'about'} {duration(left)} left"
        if self.compiling > 0 or not cores:
            outlook = "compiling" if cores else "waiting for workers"
        elif left < 1 and not done:  # the workers' start takes longer than that, and is not counted
            outlook = "starting"
        parts = [f"{done:,} of {counted(scheduler.total, 'fit')} done{failed}"]
        parts += [precision_reached(scheduler), f"{duration(elapsed)} so far, {outlook}"]
        line = "; ".join(filter(None, parts))
        if self._bar:
            share = elapsed / (elapsed + left)
            self._bar.update(0, completed=share, description=line, refresh=True)
        else:
            self.say(line)
