"""Collects the warnings of each fit, alike whichever fits a worker has run before."""

import traceback
import warnings
from typing import Any

from simstudy.execute.tasks import steady

_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)
_MOST = 5


class Notices(warnings.catch_warnings):
    """While entered, warnings between `listen` and `heard` are kept. Others are shown, once."""

    def __init__(self) -> None:
        super().__init__(record=False)
        self._heard: dict[str, None] | None = None
        self._shown: set[str] = set()

    def __enter__(self) -> None:
        super().__enter__()
        self._show = warnings.showwarning
        warnings.showwarning = self._receive
        warnings.simplefilter("always")
        for category in _FOR_DEVELOPERS:
            warnings.simplefilter("ignore", category)

    def listen(self) -> None:
        self._heard = {}

    def heard(self) -> str:
        heard, self._heard = self._heard, None
        return "; ".join(heard) if heard else ""

    def _receive(self, message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        text = steady(f"{category.__name__}: {' '.join(str(message).split())[:300]}")
        if self._heard is not None and not _happens_once(category):
            if len(self._heard) < _MOST:
                self._heard[text] = None
        elif text not in self._shown:
            self._shown.add(text)
            self._show(message, category, *place, **more)


def _happens_once(category: type[Warning]) -> bool:
    """Only a worker's first fit imports and compiles."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    compiling = category.__module__.startswith("numba.")
    return compiling or any(file.startswith("<frozen importlib") for file in files)
