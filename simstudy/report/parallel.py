"""Draws a report's figures in this process and in a pool of workers at once."""

import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import cloudpickle

from simstudy.execute.pool import LocalPool

if TYPE_CHECKING:
    from simstudy.report.figures.rendering import Drawing, RenderedFigure


class FigureDrawer:
    def __init__(self, pool: LocalPool | None, file: Path) -> None:
        """The drawings share the study's rows, so each worker reads them once, from this file."""
        self._pool, self._file = pool, file
        self._drawings: Sequence[Drawing] = ()
        self._futures: dict[int, Future[RenderedFigure]] = {}

    def start(self, drawings: "Sequence[Drawing]") -> None:
        """Let the workers begin, at the first figure."""
        self._drawings = drawings
        if self._pool:
            self._file.write_bytes(cloudpickle.dumps(drawings))
            for number in range(len(drawings)):
                self._futures[number] = self._pool.call(partial(_draw_from, self._file, number))

    def finish(self) -> "list[RenderedFigure]":
        """Join in, from the last figure. One that a worker failed at is drawn here, and raises."""
        from simstudy.report.figures.rendering import draw

        drawn = {}
        for number in reversed(range(len(self._drawings))):
            future = self._futures.get(number)
            if future is None or future.cancel() or future.exception():
                drawn[number] = draw(self._drawings[number])
            else:
                drawn[number] = future.result()
        return [drawn[number] for number in sorted(drawn)]


@contextmanager
def figure_drawer(workers: int) -> Iterator[FigureDrawer]:
    """The workers import matplotlib at once, while this process reads the tables."""
    if not workers:
        yield FigureDrawer(None, Path())
        return
    with TemporaryDirectory() as scratch, closing(LocalPool(workers)) as pool:
        for _ in range(workers):
            pool.call(_import_libraries)
        yield FigureDrawer(pool, Path(scratch, "drawings"))


def _import_libraries() -> None:
    import simstudy.report.document  # noqa: F401


@cache
def _drawings_in(file: Path) -> "Sequence[Drawing]":
    drawings: Sequence[Drawing] = pickle.loads(file.read_bytes())
    return drawings


def _draw_from(file: Path, number: int) -> "RenderedFigure":
    from simstudy.report.figures.rendering import draw

    return draw(_drawings_in(file)[number])
