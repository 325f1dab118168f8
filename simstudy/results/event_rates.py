"""The rates that a kind of study asks `simstudy compare` to guard beside the loss."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from simstudy.contracts import Array


class RateRule(Enum):
    """Which change of a rate counts against a method."""

    AT_MOST_NOMINAL = auto()
    """The event is an error, such as a false rejection. It may not rise above the nominal rate."""
    NEAR_NOMINAL = auto()
    """The event is a success, such as covering. It may not move away from the nominal rate."""
    NEVER_LOST = auto()
    """The event is that a fit gives an optional output. To stop giving it is to fail."""
    SHOWN_ONLY = auto()
    """No change does."""


@dataclass(frozen=True)
class Rate:
    """The share of a method's fits that have some event."""

    name: str
    events: Array
    """For each row of `Results.errors`: 1 or 0, or NaN if the row does not count."""
    rule: RateRule
    nominal: float = np.nan
