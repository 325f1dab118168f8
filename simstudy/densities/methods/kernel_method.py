"""What KDE, SD and FD share: the choice of kernel, and a bandwidth scaled from a calibration."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from numpy.random import Generator
from pydantic import Field, PrivateAttr, model_validator

from simstudy.contracts import Array, Options, Scalar
from simstudy.densities.cube import CubeMap
from simstudy.densities.methods.base import DensityMethod
from simstudy.densities.methods.calibration import CrossValidation
from simstudy.densities.methods.kernels import Kernel, Shape

Width = Annotated[float, Field(gt=0, strict=True)]


class CalibrationSource(Options):
    """The option for which a config's key `calibration` gives the default."""

    calibration: Literal["sample", "fresh"] = "sample"
    """Cross-validate on subsamples, or on `fresh` draws from the truth (a study's default)."""


class KernelMethod(DensityMethod, CalibrationSource):
    """Base of the methods that begin with a kernel estimate."""

    study_defaults: ClassVar[dict[str, Any]] = {"calibration": "fresh"}

    kernel: Shape = "radial"
    """`radial` (Epanechnikov), or `product` for a product of one-dimensional kernels."""
    order: int = Field(default=1, ge=0, le=100)
    """The kernel's moments of degree 1 to this vanish; above 1 it needs `kernel: product`."""
    bandwidth: Any

    _calibrated: dict[str, Scalar] | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _kernel_exists(self) -> Self:
        Kernel(self.kernel, self.order)
        return self

    def fit_density(self, x: Array, rng: Generator) -> Any:
        """Always through the map, so that any bandwidth is in the cube's units."""
        self.demand(x.shape[1], len(x))
        cube = CubeMap.fit(x, self.support_of(x), self.open_ends)
        return self.fit_through(cube, x, rng).normalised()

    def calibrator(self) -> CrossValidation | None:
        if self.bandwidth == "calibrated" and self.calibration == "fresh":
            return self._cross_validation().with_support(self._support)
        return None

    def with_calibration(self, values: Mapping[str, Scalar]) -> Self:
        copy = self.model_copy()
        copy._calibrated = dict(values)
        return copy

    def _cross_validation(self) -> CrossValidation:
        return CrossValidation(kernel=self.kernel, order=self.order)

    def _scaled_bandwidth(self, x: Array, m: int, rate: Callable[[int], float]) -> dict[str, Any]:
        """Carry the reference bandwidth to m points along `rate`; give it as diagnostics."""
        if self.bandwidth != "calibrated":
            return {"bandwidth": self.bandwidth}
        if self.calibration == "sample":
            reference = self._cross_validation().on_subsamples(x)
        elif self._calibrated is not None:
            reference = self._calibrated
        else:
            raise ValueError(
                "`calibration: fresh` draws from the true density, so it works only in a study; "
                "use `calibration: sample`"
            )
        return {
            "bandwidth": float(reference["bandwidth"]) * (rate(m) / rate(int(reference["size"]))),
            "edge_optima": int(reference["edge_optima"]),
        }

    def _seconds_per_point(self, dimension: int, n: int) -> float:
        """Roughly what a kernel sum over n points takes; few of them are near in low dimensions."""
        near = min(1.0, 20 * (1 / n) ** (2 / dimension)) if dimension < 8 else 1.0
        per_coordinate = 2e-11 if self.kernel == "radial" else 5e-11 * (1 + self.order // 2)
        return 3e-7 + n * near * (dimension + 2) * per_coordinate
