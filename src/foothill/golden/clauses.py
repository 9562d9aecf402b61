"""Each operator's accuracy clause as a tolerance. It follows from the inputs, with no kernel."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from foothill.core import dtypes
from foothill.golden.stored import Stored
from foothill.golden.tolerance import EXACT, MOST_FLOORS, Tolerance, with_floors
from foothill.reference import accuracy, segment_sums, upsampling
from foothill.reference.pieces import pieces
from foothill.reference.rms_norms import read_parameter
from foothill.reference.rounding import Float64

Arguments = Mapping[str, Any]


def _of_codes(name: str, result: Stored, arguments: Arguments) -> Tolerance:
    """A code's error is a share of q's terms, which add up to at most |q| + 2 * |added terms|."""
    if name == "x":
        return EXACT
    x_type, row = arguments["x1"].dtype, read_parameter(arguments["gamma"]).shape or (1,)
    is_stepwise, is_integer = arguments.get("rounding") == "stepwise", result.dtype == dtypes.INT8
    share = accuracy.stepwise_slack(x_type.name) if is_stepwise else accuracy.CODE_SLACK
    parameters = [
        np.broadcast_to(read_parameter(0.0 if arguments.get(n) is None else arguments[n]), row)
        for n in ("gamma", "beta", f"scales{name[1]}", f"zero_points{name[1]}")
    ]

    def floors() -> Iterator[Float64]:
        for index in pieces(row):
            gamma, beta, scales, zeros = (np.abs(p[index].astype(np.float64)) for p in parameters)
            factors = 1 / scales if arguments.get("div_mode", True) else scales
            floor = share * 2 * (beta * factors + zeros)
            if is_stepwise:
                # Among the subnormals, a rounding moves a value by more than a share of itself.
                floor += float(ml_dtypes.finfo(x_type).smallest_subnormal) * (gamma + 2) * factors
            # Where the floor spans a step of an 8-bit float, the last rounding can double it.
            yield floor * (2 if is_stepwise and not is_integer else 1)

    # y1 and y2 share the room for floors.
    base, width = Tolerance(1, rate=accuracy.MISROUNDED_RATE), math.prod(row)
    allowed = with_floors(base, floors(), width, MOST_FLOORS // 2)
    allowed = replace(allowed, period=width if allowed.floors else 0)
    if is_stepwise and is_integer:
        return replace(
            allowed, steps=min(int(1 + allowed.floor + share * 128), 255), relative=share
        )
    return allowed


def _of_upsample_sums(name: str, result: Stored, arguments: Arguments) -> Tolerance:
    bounds = (
        accuracy.upsample_slack(part.counts(), str(result.dtype))
        * part._replace(terms=np.abs(part.terms)).sums()
        for part in upsampling.boxes(**arguments)
    )
    return with_floors(Tolerance(1), bounds, result.array.size)


def _of_segment_sums(name: str, result: Stored, arguments: Arguments) -> Tolerance:
    magnitudes = segment_sums.gradients(arguments["grad_output"], arguments["output"], np.abs)
    bounds = (accuracy.segsum_slack(sums.shape[-1], sums) for _, sums in magnitudes)
    return with_floors(Tolerance(1), bounds, result.array.size)


# Each takes an output's name, that output, and the call's arguments.
CLAUSES: dict[str, Callable[[str, Stored, Arguments], Tolerance]] = {
    "add_rms_norm_quant": _of_codes,
    "upsample_nearest3d": lambda *_: EXACT,
    "upsample_nearest3d_backward": _of_upsample_sums,
    "exp_segsum": lambda _, result, __: Tolerance(2 if result.dtype == dtypes.FLOAT32 else 1),
    "exp_segsum_backward": _of_segment_sums,
    "normf": lambda *_: Tolerance(1),
    "norm": lambda *_: Tolerance(1),
}
