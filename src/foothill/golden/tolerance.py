"""How far a result may be from a golden one, by the operators' accuracy clauses."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import foothill
from foothill import dtypes
from foothill.errors import AclError
from foothill.reference import accuracy
from foothill.reference.rounding import from_type, values_of


@dataclass(frozen=True)
class Tolerance:
    """An element passes if it is within `steps` of its type, or within `floor`."""

    steps: int = 0
    floor: float = 0
    rate: float = 1  # the share of elements that may differ at all
    # Lower floors for equal runs of the elements, in base64: the top 16 bits of each float64.
    floors: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.steps, int) and 0 <= self.steps < 2**63):
            raise AclError(f"steps is {self.steps}; it must be from 0 to 2^63 - 1")
        if not 0 <= self.floor < math.inf:
            raise AclError(f"floor is {self.floor}; it must be finite, and 0 or more")
        if not 0 <= self.rate <= 1:
            raise AclError(f"rate is {self.rate}; it must be from 0 to 1")
        if len(base64.b64decode(self.floors, validate=True)) % 2:
            raise AclError("the recorded floors are cut short")

    def floors_at(self, places: NDArray[Any], size: int) -> NDArray[Any] | float:
        if not self.floors:
            return self.floor
        tops = np.frombuffer(base64.b64decode(self.floors), "<u2").astype(np.uint64)
        floors = (tops << _DROPPED_BITS).view(np.float64)
        return np.asarray(np.minimum(floors[places // -(-size // floors.size)], self.floor))

    def summary(self) -> dict[str, Any]:
        return {"steps": self.steps, "floor": self.floor, "rate": self.rate}


EXACT = Tolerance()

# So many floors fit in the comment of a zip archive.
_MOST_FLOORS, _DROPPED_BITS = 2**14, np.uint64(48)


def _of_sums(slack: NDArray[Any]) -> Tolerance:
    """Each sum has its own bound, so that a large one cannot hide a fault in a small one."""
    flat = np.where(np.isfinite(slack), slack, 0).astype(np.float64).reshape(-1)
    if not flat.size:
        return Tolerance(1)
    run = -(-flat.size // min(flat.size, _MOST_FLOORS))
    floors = np.maximum.reduceat(flat, range(0, flat.size, run))
    tops = ((floors.view(np.uint64) + np.uint64(2**48 - 1)) >> _DROPPED_BITS).astype("<u2")
    return Tolerance(1, float(floors.max()), floors=base64.b64encode(tops.tobytes()).decode())


def _finite_magnitudes(values: NDArray[Any]) -> NDArray[Any]:
    return np.extract(np.isfinite(values), np.abs(values))


def _largest(values: NDArray[Any]) -> float:
    return float(_finite_magnitudes(values).max(initial=0))


def _sizes(array: NDArray[Any]) -> NDArray[Any]:
    """Magnitudes to sum, in a type that kernels take."""
    sizes: NDArray[Any] = np.abs(array, dtype=array.dtype if array.itemsize > 2 else np.float32)
    return sizes


def _of_codes(output: str, arguments: Mapping[str, Any]) -> Tolerance:
    """q is near 0 only where the product has the size of the terms that are added to it."""

    def parameter(name: str) -> NDArray[Any]:
        return values_of(0.0 if arguments.get(name) is None else arguments[name])

    scales, power = parameter(f"scales{output[1]}"), -1 if arguments.get("div_mode", True) else 1
    added = _largest(parameter("beta") * scales**power) + _largest(
        parameter(f"zero_points{output[1]}")
    )
    steps = 255 if arguments.get("rounding") == "stepwise" else 1
    return Tolerance(steps, accuracy.CODE_SLACK * 2 * added, accuracy.MISROUNDED_RATE)


def _of_upsample_sums(arguments: Mapping[str, Any]) -> Tolerance:
    sizes = _sizes(arguments["grad_out"])
    magnitudes, terms = (
        foothill.upsample_nearest3d_backward(**{**arguments, "grad_out": each})
        for each in (sizes, np.broadcast_to(np.float32(1), sizes.shape))
    )
    return _of_sums(
        accuracy.upsample_slack(terms.astype(np.float64), sizes.dtype.name) * magnitudes
    )


def _of_segment_sums(arguments: Mapping[str, Any]) -> Tolerance:
    magnitudes = foothill.exp_segsum_backward(
        *(_sizes(arguments[n]) for n in ("grad_output", "output"))
    )
    return _of_sums(accuracy.segsum_slack(magnitudes.shape[-1], magnitudes.astype(np.float64)))


@np.errstate(all="ignore")
def of_result(operator: str, output: str, arguments: Mapping[str, Any]) -> Tolerance:
    """The clause for one output of a call."""
    with foothill.product(None):
        match operator:
            case "add_rms_norm_quant":
                return EXACT if output == "x" else _of_codes(output, arguments)
            case "upsample_nearest3d":
                return EXACT
            case "upsample_nearest3d_backward":
                return _of_upsample_sums(arguments)
            case "exp_segsum_backward":
                return _of_segment_sums(arguments)
            case "exp_segsum":
                return Tolerance(2 if arguments["x"].itemsize > 2 else 1)
    return Tolerance(1)


def estimated(name: str, array: NDArray[Any], dtype: str) -> Tolerance:
    """For a file that records none. Without the inputs, its median size stands for the terms'."""
    if name == "x" or (dtype not in (*dtypes.FLOATS, dtypes.FLOAT64, *dtypes.QUANTIZED)):
        return EXACT
    sample = array.reshape(-1)[:: array.size // 2**20 | 1]
    sizes = _finite_magnitudes(from_type(sample, dtype))
    slack = accuracy.CODE_SLACK * (2**-29 if dtype == dtypes.FLOAT64 else 1)
    floor = float(np.median(slack * sizes[sizes > 0])) if sizes.any() else 0
    return Tolerance(1, floor, accuracy.MISROUNDED_RATE if dtype in dtypes.QUANTIZED else 1)
