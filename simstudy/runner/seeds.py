"""Random streams and store keys, both derived from what they are for and from nothing else."""

import hashlib
import json
from typing import Any

from numpy.random import PCG64, Generator


def digest(*parts: Any) -> str:
    """128 bits, in hexadecimal, that stand for JSON data whatever the order of its mappings."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def entropy(root: str, *purpose: str | int | None) -> bytes:
    """`root` is the digest of the study's seed, a target and a dimension."""
    return hashlib.sha256("\0".join([root, *map(str, purpose)]).encode()).digest()[:16]


def stream(root: str, *purpose: str | int | None) -> Generator:
    return Generator(PCG64(int.from_bytes(entropy(root, *purpose), "little")))


def sample_stream(root: str, sample_size: int, replicate: int) -> Generator:
    """The stream of the one sample that all methods share on a replicate."""
    return stream(root, "sample", sample_size, replicate)
