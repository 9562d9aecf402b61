"""The record of RMSNorm's gradients."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from foothill import reference
from foothill.catalog.arrays import Lazy
from foothill.catalog.bounds import Bounds
from foothill.catalog.recipe import (
    Draws,
    Recipe,
    in_each_float,
    tie_factors,
    typed,
    with_special_values,
)
from foothill.catalog.record import Arguments, Golden, Record
from foothill.catalog.row_ranges import rank_of_rows
from foothill.catalog.summation import ROUNDING, sum_slack
from foothill.catalog.tolerance import Range, Ranges
from foothill.catalog.workload import Workload, shape_label
from foothill.core.dtypes import BFLOAT16, FLOAT32
from foothill.core.tensor import Array, Shape
from foothill.ops.rms_norm import RmsNormBackward, rms_norm_backward
from foothill.reference.accuracy import ROW_SLACK
from foothill.reference.pieces import pieces, plain, rows_in_pieces
from foothill.reference.rms_norm import rms_norm_backward as backward_reference
from foothill.reference.rounding import Float64, values_of


def _slacks(grad_y: Array, x: Array, gamma: Array, rstd: Array) -> list[Float64]:
    """The slacks of grad_x and grad_gamma: a share of the magnitudes of each sum's terms."""
    grad, x, weights, rstd = (np.abs(values_of(array)) for array in (grad_y, x, gamma, rstd))
    shape, row = x.shape, weights.reshape(-1)
    grad, x_hat = (array.reshape(rstd.size, row.size) for array in (grad, x * rstd))
    terms = grad * x_hat
    projection = (terms @ row)[:, None] / row.size
    for_x = ((grad * row + x_hat * projection) * rstd.reshape(-1, 1)).reshape(shape)
    return [
        ROW_SLACK * magnitudes + 2.0**-140
        for magnitudes in (for_x, terms.sum(0).reshape(weights.shape))
    ]


_BOUNDS = Bounds(backward_reference, _slacks)


def _grad_x_ranges(arguments: Arguments) -> Iterator[Range]:
    """The accuracy clause's slack, and that of the sum along each row."""
    arrays, rank = [plain(arguments[n]) for n in ("grad_y", "x", "rstd")], rank_of_rows(arguments)
    gamma, width = values_of(arguments["gamma"]), math.prod(arrays[0].shape[-rank:])
    for place, (grad_y, x, rstd) in rows_in_pieces(arrays, rank):
        call = [arrays[0][place], arrays[1][place], plain(arguments["gamma"]), arrays[2][place]]
        exact, _ = backward_reference(*call, rounded=False)
        terms = (grad_y * x * rstd).reshape(rstd.size, width) * gamma.reshape(-1)
        of_mean = sum_slack(terms).reshape(rstd.shape) / width
        yield Range.around(place, exact, _slacks(*call)[0] + np.abs(x * rstd**2) * of_mean)


def _grad_gamma_ranges(arguments: Arguments) -> Iterator[Range]:
    grad_y, x, rstd, gamma = (plain(arguments[n]) for n in ("grad_y", "x", "rstd", "gamma"))
    # Each row becomes one entry of a last axis, along which the sums then run.
    grad_y, x = (np.moveaxis(a.reshape(rstd.size, *gamma.shape), 0, -1) for a in (grad_y, x))
    for place in pieces(gamma.shape, rstd.size):
        terms = grad_y[place].astype(np.float64, order="C") * x[place] * rstd.reshape(-1)
        of_products = 4 * ROUNDING * np.abs(terms).sum(-1) + 2.0**-140
        yield Range.around(place, terms.sum(-1), sum_slack(terms) + of_products)


def _tolerance(name: str, arguments: Arguments) -> Ranges:
    ranges = _grad_x_ranges if name == "grad_x" else _grad_gamma_ranges
    return Ranges(ranges(arguments), cancels=True)


def with_rstd(grad_y: Array, x: Array, gamma: Array) -> Arguments:
    return {"grad_y": grad_y, "x": x, "gamma": gamma, "rstd": reference.rms_norm(x, gamma)[1]}


def _cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    def call(shape: Shape, row_rank: int = 1) -> Arguments:
        grad_y, x = (draws.uniform(shape, -2, 2, dtype) for _ in range(2))
        return with_rstd(grad_y, x, draws.uniform(shape[-row_rank:], 0.5, 1.5, dtype))

    shapes = {"aligned": (8, 256), "tails": (33, 135), "wide": (2, 8199), "empty": (0, 64)}
    yield from (Recipe(name, call(shape)) for name, shape in shapes.items())
    yield Recipe("many-rows", call((2100, 8)))
    yield Recipe("two-axes", call((3, 4, 40), 2))
    special = call((12, 72))
    with_special_values(special["grad_y"])
    yield Recipe("special-values", special)
    # With x at 0 and rstd at 1, only the product of grad_y and gamma is left to round.
    bare = {"x": typed(np.zeros((2, 72)), dtype), "rstd": typed(np.ones((2, 1)), FLOAT32)}
    yield Recipe("rounding", call((2, 72)) | bare, is_exact=True)
    factors = {"grad_y": tie_factors((2, 72), dtype), "gamma": typed(np.full(72, 1.5), dtype)}
    yield Recipe("ties", factors | bare, is_exact=True)


def formula(grad_y: Any, x: Any, gamma: Any, rstd: Any) -> tuple[Any, Any]:
    x_hat, grad_x_hat = x * rstd, grad_y * gamma.to(rstd.dtype)
    projection = (grad_x_hat * x_hat).mean(tuple(range(-gamma.ndim, 0)), keepdim=True)
    grad_x = (grad_x_hat - x_hat * projection) * rstd
    return grad_x.to(x.dtype), (grad_y * x_hat).sum_to_size(gamma.shape).to(gamma.dtype)


def _workload(shape: Shape) -> Workload:
    x, gamma = Lazy.normal(shape, BFLOAT16), Lazy.uniform(shape[-1:], 0.5, 1.5, BFLOAT16)
    rstd = Lazy((*shape[:-1], 1), FLOAT32, lambda: reference.rms_norm(x.make(), gamma.make())[1])
    arguments = {"grad_y": Lazy.normal(shape, BFLOAT16, 1), "x": x, "gamma": gamma, "rstd": rstd}
    return Workload(f"{shape_label(shape)} bfloat16", arguments)


RECORDS = [
    Record(
        rms_norm_backward,
        RmsNormBackward,
        reference=backward_reference,
        accuracy=_BOUNDS.accuracy,
        golden=Golden(_tolerance, in_each_float(_cases)),
        workloads={"rms_norm_backward": lambda: [_workload((8192, 4096))]},
        peers=lambda _: {"eager": formula},
    )
]
