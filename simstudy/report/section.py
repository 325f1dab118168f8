"""How a kind of study adds to the report.

A section is a module that a built-in kind names in `Kind.report`. It may define any of these, of
which the report's own modules have the first five too:

- `findings(analysis)`, which yields `Finding`s;
- `tables(analysis)`, which yields `Table`s; those without rows are left out;
- `notes(analysis)`, which yields paragraphs on its statistics;
- `figures(context)`, which yields functions that each draw one figure. They may be called in
  another process. A module that has other parts too imports matplotlib in this function only;
- `terminal(analysis)`, which yields the `Table`s that end a run, above the section's warnings;
- `rates(results)`, which yields the `Rate`s that `simstudy compare` guards beside the loss;
- `COLUMNS`, the further numeric columns of errors.csv that it reads. Absent ones are NaN;
- `LEADS = True`, to come before the generic sections and not after them;
- `OMITS`, the generic modules to leave out, such as "simstudy.report.figures.box_plots".
"""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from simstudy.plan.model import PLOTTED_METHODS

MAX_METHODS = PLOTTED_METHODS
"""The most methods that figures show, and that every other method is compared with."""


class Finding(NamedTuple):
    claim: str
    """One sentence, which the page prints in bold."""
    detail: str = ""
    warning: bool = False
    """Warnings come first, and their claims are printed at the end of a run."""


def collect(
    function: str, generic: Sequence[ModuleType], sections: Sequence[ModuleType], argument: Any
) -> Iterator[Any]:
    """Call the function of this name in the generic modules and a kind's sections, in order."""
    leading = [module for module in sections if getattr(module, "LEADS", False)]
    omitted = {name for module in sections for name in getattr(module, "OMITS", ())}
    for module in dict.fromkeys([*leading, *generic, *sections]):
        if hasattr(module, function) and module.__name__ not in omitted:
            yield from getattr(module, function)(argument)
