"""Simulation studies in nonparametric statistics.

Each call imports what it needs, so importing the package costs nothing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from simstudy.lazy import exports

if TYPE_CHECKING:
    from os import PathLike

    from pandas import DataFrame

    from simstudy.commands.replay import Replayed
    from simstudy.config.resolve import ConfigSource
    from simstudy.owndata.estimator import DensityEstimator

__all__ = [
    "DensityEstimator",
    "density",
    "estimator",
    "functional",
    "load",
    "regression",
    "replay",
    "run",
]

__getattr__, __dir__ = exports(__name__, ["simstudy.owndata.estimator:DensityEstimator"])


def run(
    config: ConfigSource,
    output: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    keep: bool = False,
    report: bool = True,
    quiet: bool = False,
) -> DataFrame:
    """Run what the output folder's store lacks, and return the errors table.

    `config` is the path of a YAML file, or a dict of the same keys. A dict that names no output
    keeps no files. With `keep`, stored work is kept across changes of code, data and libraries.
    A bad config raises ValueError; a failed fit is a row with its message.
    """
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from simstudy.commands.run import Run, RunOptions

    if jobs is not None and jobs < 1:
        raise ValueError(f"jobs must be at least 1, not {jobs}")
    with TemporaryDirectory() as scratch:
        folder = None if output is None else Path(output)
        options = RunOptions(folder, jobs=jobs, scheduler=scheduler, keep=keep, quiet=quiet)
        study = Run(config, options, Path(scratch))
        study.execute(report and study.keeps_files)
        return load(study.folder.path)


def load(folder: str | PathLike[str]) -> DataFrame:
    """Read the errors table of an output folder. Labels stay text, even `NA`."""
    from pathlib import Path

    from simstudy.storage.folder import Folder

    return Folder(Path(folder).expanduser(), print).errors()


def replay(
    folder: str | PathLike[str],
    *,
    target: str | None = None,
    dimension: int | None = None,
    sample_size: int | None = None,
    replicate: int | None = None,
    method: str | None = None,
    network: int | None = None,
    trust_code: bool = False,
    current: bool = False,
) -> Replayed:
    """Make one row's fit again, in this process, or raise what it raised.

    The result has `sample`, `truth` and `estimate`. A key may be left out where the study has one
    value for it, and `network` for the method's answer. Plug-ins run only with `trust_code`,
    and with `current` as they are now. It warns if the fit does not give its row.
    """
    import warnings
    from pathlib import Path

    from simstudy.commands import replay
    from simstudy.commands.row_filter import RowFilter
    from simstudy.storage.folder import Folder

    choice = RowFilter.of_one(
        target=target,
        dimension=dimension,
        sample_size=sample_size,
        replicate=replicate,
        method=method,
    )
    opened = Folder(Path(folder).expanduser(), print)
    replayed = replay.replay(opened, choice, network, trust_code, current)
    if replayed.difference:
        warnings.warn(replayed.difference, stacklevel=2)
    return replayed


def density(name: str, /, dimension: int, **options: Any) -> Any:
    """Build a density by the name that a config would use. It has `pdf(x)` and `sample(n, rng)`."""
    from simstudy.config.building import make

    return make("truth", name, options, "density", dimension)


def regression(name: str, /, dimension: int, **options: Any) -> Any:
    """Build a regression function by the name that a config would use. It has `value(x)`."""
    from simstudy.config.building import make

    return make("truth", name, options, "regression", dimension)


def functional(name: str, /, dimension: int = 32, **options: Any) -> Any:
    """Build a functional of a Brownian path on a grid of `dimension` cells."""
    from simstudy.config.building import make

    return make("truth", name, options, "functional", dimension)


def estimator(name: str, kind: str | None = None, /, **options: Any) -> Any:
    """Build a method by the name that a config would use. Its `fit` returns an estimate.

    Where kinds of study share a name, `kind` chooses, as in `estimator("knn", "regression")`;
    without it, the first of density, functional and regression does.
    """
    from simstudy.config.building import make

    return make("method", name, options, kind)
