"""Pilot samples for the methods that tune constants on them, as `contracts.Calibrated` says."""

from collections.abc import Callable
from typing import Any

from numpy.random import Generator

from simstudy.contracts import Calibrated, Calibrator, Kind, Sample, Scalar

PURPOSE = "calibration"
"""Names the random streams of the pilot samples."""


class TuningError(Exception):
    """Stands in the place of a fit whose tuning raised its cause."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the calibration failed: {reason}")


def tuner_of(method: Any) -> Calibrator | None:
    """What the method wants to run on pilot samples, if anything."""
    asks = hasattr(method, "calibrator") and isinstance(method, Calibrated)
    return method.calibrator() if asks else None


def pilot_samples(
    tuner: Calibrator, target: Kind, stream: Callable[..., Generator]
) -> list[Sample]:
    size = tuner.size
    return [target.draw(size, stream(PURPOSE, size, number)) for number in range(tuner.samples)]


def tuned(method: Any, constants: dict[str, Scalar]) -> Any:
    return method.with_calibration(constants)
