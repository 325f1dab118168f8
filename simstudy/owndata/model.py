"""A fitted density in the data's own units, and its file."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.npyio import NpzFile

from simstudy.arrays import as_points, nest, part
from simstudy.contracts import Array, State
from simstudy.errors import InputError
from simstudy.owndata.layout import clean_name
from simstudy.owndata.methods import Choice
from simstudy.owndata.support import Support
from simstudy.owndata.table import match_column

FORMAT = 1
KIND = "simstudy model"
MAX_BYTES = 2**32
BLOCK = 2**16


@dataclass(frozen=True, eq=False)
class Model:
    """f(x) = g(u(x))+ u'(x) / mass, for an estimate g on the unit cube."""

    columns: list[str]
    support: Support
    choice: Choice
    estimate: Any
    mass: float
    """The integral of g+ over the cube."""

    def log_pdf(self, x: Any) -> Array:
        """Map points (n, d) to log densities (n,). A data frame's columns are found by name."""
        if hasattr(x, "columns"):
            names = [clean_name(str(name)) for name in x.columns]
            x = x[[x.columns[match_column(name, names)] for name in self.columns]]
        x = as_points(x, len(self.columns))
        logs = np.full(len(x), -np.inf)
        for start in range(0, len(x), BLOCK):
            rows = start + np.flatnonzero(self.support.contains(x[start : start + BLOCK]))
            u, log_jacobian = self.support.to_cube(x[rows])
            with np.errstate(divide="ignore"):
                logs[rows] = np.log(self.cube_pdf(u)) + log_jacobian
        return logs

    def pdf(self, x: Any) -> Array:
        """Map points (n, d) to densities (n,) in the data's units."""
        return np.exp(self.log_pdf(x))

    def cube_pdf(self, u: Array) -> Array:
        return np.maximum(self.estimate.pdf(u), 0, dtype=np.float64) / self.mass

    def write(self, file: BinaryIO) -> None:
        """Write a NumPy .npz archive: a header in JSON, and plain arrays."""
        header = {
            "kind": KIND,
            "format": FORMAT,
            "columns": self.columns,
            "method": self.choice.name,
            "options": self.choice.options,
            "core": self.support.core.tolist(),
            "tails": self.support.tails.tolist(),
            "mass": self.mass,
        }
        arrays: dict[str, Any] = nest("estimate", self.estimate.dump())
        text = np.array(json.dumps(header, sort_keys=True).encode())
        np.savez(file, allow_pickle=False, header=text, **arrays)


def load_model(path: Path | str) -> Model:
    """Read a model file. It holds only data, and can name no code but the built-in methods."""
    try:
        with Path(path).open("rb") as file, NpzFile(file) as archive:
            header = _header(archive)
            if header["format"] > FORMAT:
                raise InputError(
                    f"this model has format {header['format']}, and this simstudy reads up to "
                    f"format {FORMAT}; upgrade simstudy"
                )
            return _assemble(header, part("estimate", dict(archive)))
    except InputError as error:
        problem = str(error)
    except OSError as error:
        problem = error.strerror or str(error)
    except Exception:  # a damaged file can fail in any way, in zipfile, NumPy or the method
        problem = "this is not a model from `simstudy fit`, or it is damaged"
    raise InputError(f"{path}: {problem}")


def is_replaceable(path: Path) -> bool:
    """Whether writing a model here loses nothing but a model that this release could read."""
    if not path.is_file():
        return not path.exists()
    try:
        with Path(path).open("rb") as file, NpzFile(file) as archive:
            return bool(_header(archive)["format"] <= FORMAT)
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile):
        return path.stat().st_size == 0


def _header(archive: Any) -> dict[str, Any]:
    if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
        raise InputError(f"the model is larger than the limit of {MAX_BYTES // 2**30} GiB")
    header: dict[str, Any] = json.loads(archive["header"].item())
    if header["kind"] != KIND:
        raise ValueError(header["kind"])
    return header


def _assemble(header: dict[str, Any], state: State) -> Model:
    # The options are kept as a record only: a later release may have renamed them.
    choice = Choice(header["method"], header["options"], Choice.named(header["method"]).method)
    support = Support(np.array(header["core"], float), np.array(header["tails"], float))
    estimate = choice.method.restore(state)
    model = Model(header["columns"], support, choice, estimate, float(header["mass"]))
    model.log_pdf(support.core)  # fails here, and not in use, if the parts do not fit together
    return model
