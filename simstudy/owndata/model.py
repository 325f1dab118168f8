"""A fitted density in the data's own units, and its file."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.random import Generator

from simstudy.contracts import Array, State
from simstudy.errors import InputError
from simstudy.numerics.arrays import as_points, nest, part
from simstudy.owndata.format1 import Format1
from simstudy.owndata.layout import clean_name
from simstudy.owndata.methods import NamedMethod
from simstudy.owndata.table import match_column

FORMAT = 2
KIND = "simstudy model"
MAX_BYTES = 2**32
BLOCK = 2**16


@dataclass(frozen=True, eq=False)
class Model:
    """A density of named columns: nowhere negative, and of mass 1 on its support."""

    columns: list[str]
    choice: NamedMethod
    estimate: Any
    box: Array
    """Shape (2, d): the ends of the support."""
    overhang: Array
    """Shape (2, d): half a step where a column counts steps from a bound, and otherwise 0."""

    def log_pdf(self, x: Any) -> Array:
        """Map points (n, d) to log densities (n,). A data frame's columns are found by name."""
        if hasattr(x, "columns"):
            names = [clean_name(str(name)) for name in x.columns]
            x = x[[x.columns[match_column(name, names)] for name in self.columns]]
        x = as_points(x, len(self.columns))
        blocks = np.split(x, range(BLOCK, len(x), BLOCK))
        return np.concatenate([self.estimate.log_pdf(block) for block in blocks])

    def pdf(self, x: Any) -> Array:
        """Map points (n, d) to densities (n,) in the data's units."""
        return np.exp(self.log_pdf(x))

    def sample(self, n: int, rng: Generator | int | None = None) -> Array:
        """Draw n rows, shape (n, d). A column that counts from a bound is rounded to its steps."""
        if n < 0:
            raise ValueError(f"the number of draws cannot be negative, but is {n}")
        x = self.estimate.sample(n, np.random.default_rng(rng))
        bounds = self.box + [[1], [-1]] * self.overhang
        for side, j in np.argwhere(self.overhang):
            end, step = bounds[side, j], 2 * self.overhang[side, j]
            x[:, j] = (end + step * np.round((x[:, j] - end) / step)).clip(*bounds[:, j])
        return x

    def write(self, file: BinaryIO) -> None:
        """Write a NumPy .npz archive: a header in JSON, and plain arrays."""
        header = {
            "kind": KIND,
            "format": FORMAT,
            "columns": self.columns,
            "method": self.choice.name,
            "options": self.choice.options,
        }
        arrays: dict[str, Any] = nest("estimate", self.estimate.dump())
        arrays |= {"box": self.box, "overhang": self.overhang}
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
            return _assemble(header, dict(archive))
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
    method = NamedMethod.build(header["method"]).method
    choice = NamedMethod(header["method"], header["options"], method)
    estimate = method.restore(part("estimate", state))
    if header["format"] == 1:
        core, tails = (np.array(header[name], float) for name in ("core", "tails"))
        estimate = Format1(estimate, core, tails, float(header["mass"]))
        state = {"box": estimate.box, "overhang": np.zeros_like(core)}
    model = Model(header["columns"], choice, estimate, state["box"], state["overhang"])
    # This fails here, and not in use, if the parts do not fit together.
    model.log_pdf(model.overhang.clip(*model.box))
    return model
