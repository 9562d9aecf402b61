"""How far a result may be from a golden one, by the operators' accuracy clauses."""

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

    def __post_init__(self) -> None:
        if not (isinstance(self.steps, int) and 0 <= self.steps < 2**63):
            raise AclError(f"steps is {self.steps}; it must be from 0 to 2^63 - 1")
        if not 0 <= self.floor < math.inf:
            raise AclError(f"floor is {self.floor}; it must be finite, and 0 or more")
        if not 0 <= self.rate <= 1:
            raise AclError(f"rate is {self.rate}; it must be from 0 to 1")


EXACT = Tolerance()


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
        _largest(foothill.upsample_nearest3d_backward(**{**arguments, "grad_out": each}))
        for each in (sizes, np.broadcast_to(np.float32(1), sizes.shape))
    )
    return Tolerance(1, accuracy.upsample_slack(terms, sizes.dtype.name) * magnitudes)


def _of_segment_sums(arguments: Mapping[str, Any]) -> Tolerance:
    magnitudes = foothill.exp_segsum_backward(
        *(_sizes(arguments[n]) for n in ("grad_output", "output"))
    )
    return Tolerance(1, accuracy.segsum_slack(magnitudes.shape[-1], _largest(magnitudes)))


@np.errstate(all="ignore")
def of_result(operator: str, output: str, arguments: Mapping[str, Any]) -> Tolerance:
    """The clause for one output of a call, at the element where it allows the most."""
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
    """For a file that records none. Without the inputs, its mean size stands for the terms'."""
    if name == "x" or (dtype not in (*dtypes.FLOATS, dtypes.FLOAT64, *dtypes.QUANTIZED)):
        return EXACT
    sample = array.reshape(-1)[:: array.size // 2**20 | 1]
    sizes = _finite_magnitudes(from_type(sample, dtype))
    slack = accuracy.CODE_SLACK * (2**-29 if dtype == dtypes.FLOAT64 else 1)
    floor = float((slack * sizes / max(sizes.size, 1)).sum())
    return Tolerance(1, floor, accuracy.MISROUNDED_RATE if dtype in dtypes.QUANTIZED else 1)
