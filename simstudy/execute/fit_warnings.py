"""Collects the warnings of each fit, alike whichever fits a worker has run before."""

import traceback
import warnings
from typing import Any

from simstudy.execute.tasks.base import without_addresses

_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)
_MOST = 5


class WarningRecorder(warnings.catch_warnings):
    """While entered, warnings between `start` and `stop` are kept. Others are shown, once."""

    def __init__(self) -> None:
        super().__init__(record=False)
        self._recorded: dict[str, None] | None = None
        self._shown: set[str] = set()

    def __enter__(self) -> None:
        super().__enter__()
        self._show = warnings.showwarning
        warnings.showwarning = self._receive
        warnings.simplefilter("always")
        for category in _FOR_DEVELOPERS:
            warnings.simplefilter("ignore", category)

    def start(self) -> None:
        self._recorded = {}

    def stop(self) -> str:
        """Return the distinct warnings since `start`, as one line."""
        recorded, self._recorded = self._recorded, None
        return "; ".join(recorded) if recorded else ""

    def _receive(self, message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        text = without_addresses(f"{category.__name__}: {' '.join(str(message).split())[:300]}")
        if self._recorded is not None and not _happens_once(category):
            if len(self._recorded) < _MOST:
                self._recorded[text] = None
        elif text not in self._shown:
            self._shown.add(text)
            self._show(message, category, *place, **more)


def _happens_once(category: type[Warning]) -> bool:
    """Only a worker's first fit imports and compiles."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    compiling = category.__module__.startswith("numba.")
    return compiling or any(file.startswith("<frozen importlib") for file in files)
