"""Tiny targets and methods for the runner's tests. What they do is written to $TOY_LOG."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def log(*words):
    if path := os.environ.get("TOY_LOG"):
        with Path(path).open("a") as file:
            print(*words, file=file)


def pause():
    time.sleep(float(os.environ.get("TOY_PAUSE", 0)))


def misbehave(fault):
    if os.environ.get("TOY_MENDED"):
        return
    if fault == "raise":
        raise ValueError(f"no good: {object()}")
    if fault == "exit":
        sys.exit(3)
    if fault == "quit":
        os._exit(7)
    if fault == "segfault":
        os.kill(os.getpid(), signal.SIGSEGV)
    if fault == "hang":
        log("hanging", os.getpid())
        ctypes.PyDLL(None).sleep(10**4)  # never releases the interpreter's lock
    if fault == "parricide":
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)


class Flat:
    def __init__(self, dimension, tilt=0.0):
        self.dimension, self.tilt = dimension, tilt

    def pdf(self, x):
        return (1 + self.tilt) * x[:, 0] ** self.tilt

    def sample(self, n, rng):
        x = rng.random((n, self.dimension))
        x[:, 0] **= 1 / (1 + self.tilt)
        return x


class Level:
    """A constant that depends on the sample and on the stream. It returns itself from fit."""

    def __init__(self, shift=0.0, fault=None, below=1.0):
        self.shift, self.fault, self.below = shift, fault, below

    def fit(self, x, rng):
        log("fit", type(self).__name__, len(x), x[0, 0])
        pause()
        self.faulty = x[0, 0] < self.below
        misbehave(self.fault if self.faulty else None)
        self.level = x.mean() + rng.random() + self.shift
        self.diagnostics = {"first": x[0, 0], "level": self.level}
        return None if self.faulty and self.fault == "none" else self

    def pdf(self, x):
        fault = self.fault if self.faulty else None
        misbehave(str(fault).removeprefix("pdf-") if str(fault).startswith("pdf-") else None)
        if fault == "shape":
            return np.ones((len(x), 2))
        return np.full(len(x), np.nan if fault == "nan" else self.level)


class Team:
    """An ensemble of constants, with a data form."""

    unkeyed = ("networks", "average")

    def __init__(self, networks=4, epochs=1, average=False, fault=None, below=0.3):
        self.members, self.combines = networks, average
        self.epochs, self.fault, self.below = epochs, fault, below

    def fit_members(self, sample, rngs):
        for rng in rngs:
            draw = rng.random()
            log("train", len(sample[0]), draw)
            pause()
            misbehave(self.fault if draw < self.below else None)
            yield self.restore({"level": sample[0].mean() + draw * self.epochs, "draw": draw})

    def combine(self, members):
        return self.restore({"level": np.mean([member.level for member in members]), "draw": 0.0})

    def dump(self, member):
        return {"level": member.level, "draw": member.diagnostics["train_error"]}

    def restore(self, state):
        level = float(state["level"])
        diagnostics = {"train_error": float(state["draw"]), "level": level}
        return SimpleNamespace(
            level=level, diagnostics=diagnostics, pdf=lambda x: x[:, 0] * 0 + level
        )


class Vandal:
    """Writes to all that it is given, reseeds the global generator, and prints."""

    def fit(self, x, rng):
        self.diagnostics = {"first": x[0, 0], "noise": np.random.random()}  # noqa: NPY002
        np.random.seed(1)  # noqa: NPY002
        x[:] = 0
        print("chatter")
        return self

    def pdf(self, x):
        x[:] = 0.5
        return np.ones(len(x))


class Careless(Flat):
    """Ignores its stream, and draws from the global generator."""

    def sample(self, n, rng):
        return np.random.random((n, self.dimension))  # noqa: NPY002


class Heavy(Flat):
    def pdf(self, x):
        return 1.2 * super().pdf(x)


class Skewed(Flat):
    def sample(self, n, rng):
        return super().sample(n, rng) ** 1.2


class Headstrong(Flat):
    def sample(self, n, rng):
        return super().sample(n, np.random.default_rng())


class Fickle(Flat):
    def __init__(self, dimension):
        super().__init__(dimension, np.random.default_rng().random())


class Deadly(Flat):
    def sample(self, n, rng):
        os._exit(9)


class Spy:
    """Reports on the process that it runs in."""

    def fit(self, x, rng):
        from threadpoolctl import threadpool_info

        self.diagnostics = {
            "threads": max(pool["num_threads"] for pool in threadpool_info()),
            "tensorflow": "tensorflow" in sys.modules,
            "polars": os.environ["POLARS_MAX_THREADS"],
            "status": "=1+1",
        }
        return self

    def pdf(self, x):
        return np.ones(len(x))


class Endpoint:
    """A functional: the path's last value."""

    def __init__(self, dimension):
        self.dimension = dimension

    def value(self, paths):
        return paths[:, -1]
