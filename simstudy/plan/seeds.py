"""Random streams and store keys, both derived from what they are for and from nothing else."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence
from numpy.random.bit_generator import ISpawnableSeedSequence

from simstudy.contracts import Array

Purpose = str | int | None


def digest(*parts: Any) -> str:
    """128 bits, in hexadecimal, that stand for JSON data whatever the order of its mappings."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def entropy(root: str, *purpose: Purpose) -> bytes:
    """`root` is the digest of the study's seed, a target and a dimension."""
    return hashlib.sha256("\0".join([root, *map(str, purpose)]).encode()).digest()[:16]


def stream(root: str, *purpose: Purpose) -> Generator:
    return Generator(PCG64(int.from_bytes(entropy(root, *purpose), "little")))


def sample_stream(root: str, sample_size: int, replicate: int) -> Generator:
    """The stream of the one sample that all methods share on a replicate."""
    return stream(root, "sample", sample_size, replicate)


def streams(
    root: str, before: Sequence[Purpose], replicates: Sequence[int], after: Sequence[Purpose] = ()
) -> Iterator[Generator]:
    """`stream(root, *before, replicate, *after)` for each replicate, in a fifth of the time."""
    if len(replicates) < 32:
        return (stream(root, *before, replicate, *after) for replicate in replicates)
    head = "\0".join([root, *map(str, before), ""]).encode()
    tail = "\0".join(["", *map(str, after)]).encode()
    entropies = [hashlib.sha256(b"%b%d%b" % (head, r, tail)).digest()[:16] for r in replicates]
    states = _seed_states(np.frombuffer(b"".join(entropies), "<u4").reshape(-1, 4))
    return map(Generator, map(PCG64, map(_Seed, entropies, states)))


def _seed_states(words: Array) -> Array:
    """`SeedSequence.generate_state(4, uint64)` for each row of four words, all rows at once.

    The steps and constants are NumPy's, and a test checks that the streams agree.
    """

    def hasher(constant: int, factor: int) -> Any:
        def scramble(value: Array) -> Array:
            nonlocal constant
            value = value ^ np.uint32(constant)
            constant = constant * factor % 2**32
            value *= np.uint32(constant)
            return value ^ (value >> 16)

        return scramble

    scramble = hasher(0x43B0D7E5, 0x931E8875)
    pool = [scramble(column) for column in words.T]
    for source in range(4):
        for other in (index for index in range(4) if index != source):
            mixed = 0xCA01F9DD * pool[other] - 0x4973F715 * scramble(pool[source])
            pool[other] = mixed ^ (mixed >> 16)
    scramble = hasher(0x8B51F9DD, 0x58F38DED)
    return np.column_stack([scramble(part) for part in pool * 2]).astype("<u4").view("<u8")


class _Seed(ISpawnableSeedSequence):
    """A SeedSequence whose first state is known. The real one is made only if more is asked."""

    def __init__(self, source: bytes, state: Array | None) -> None:
        self._source, self._state = source, state

    @cached_property
    def _real(self) -> SeedSequence:
        return SeedSequence(int.from_bytes(self._source, "little"))

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        state, self._state = self._state, None
        return self._real.generate_state(n_words, dtype) if state is None else state

    def spawn(self, n_children: int) -> Any:
        return self._real.spawn(n_children)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __reduce__(self) -> Any:
        return self._real.__reduce__()
