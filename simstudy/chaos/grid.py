"""Brownian paths on N equal cells of [0, 1], and their standardised increments Z."""

import numpy as np

from simstudy.contracts import Array

MAX_CELLS = 1024


def increments(w: Array) -> Array:
    """Map Brownian paths (n, N + 1) to Z (n, N), whose entries are independent N(0, 1)."""
    z = np.diff(w, axis=1)
    z *= np.sqrt(z.shape[1])
    return z


def brownian_paths(z: Array) -> Array:
    """Map Z (n, N) to Brownian paths (n, N + 1) that start at 0."""
    w = np.zeros((len(z), z.shape[1] + 1))
    np.cumsum(z, axis=1, out=w[:, 1:])
    w /= np.sqrt(z.shape[1])
    return w


def midpoints(cells: int) -> Array:
    return (np.arange(cells) + 0.5) / cells


def trapezoids(values: Array) -> Array:
    """Map values (n, N + 1) at the grid points to their means (n, N) on the cells."""
    return (values[:, :-1] + values[:, 1:]) / 2


def path_directions(cells: int, times: Array) -> Array:
    """Rows a with a.Z = E[W(t) | Z], for times t that are counted in cells."""
    return np.clip(np.subtract.outer(times, np.arange(cells)), 0, 1) / np.sqrt(cells)


def cosine_basis(cells: int, rank: int) -> Array:
    """Orthonormal columns (N, rank), the j-th proportional to cos(pi j t)."""
    basis = np.cos(np.pi * np.outer(midpoints(cells), np.arange(min(rank, cells))))
    return basis / np.linalg.norm(basis, axis=0)
