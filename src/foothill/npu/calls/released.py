"""The calls that run directly on kernel operators. released_operators.py declares them."""

import contextvars
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foothill.core import attributes, products, tensor
from foothill.core.dtypes import INT8, INT32, QUANTIZED, UINT8
from foothill.core.errors import AclError, describe, listing, require
from foothill.core.tensor import Shape
from foothill.npu import limits
from foothill.npu.calls import quantization, rules, type_numbers
from foothill.npu.calls.type_numbers import INT4
from foothill.ops import add_rms_norm_quant, quantize, rms_norm

PAGE_LIMIT = limits.Limit(
    "npu_add_rms_norm_quant",
    "the types, the shapes and div_mode must be ones that the product takes for AddRmsNormQuant",
    "the reference page of AddRmsNormQuant",
    tuple(products.PRODUCTS),
)


def _schema_int(value: Any) -> Any:
    """PyTorch takes a bool for a schema's `int`, so a direct call does too."""
    return int(value) if isinstance(value, bool) else value


def _require_tensor(name: str, value: Any) -> None:
    if not isinstance(value, Tensor):
        raise AclError(f"{name} is {describe(value)}; it must be a tensor")


def _check_self(value: Any) -> None:
    """The operators would refuse it too, but under their own name for it, which is x."""
    if not isinstance(value, Tensor):
        require(self=value)
        tensor.read("self", value)
    else:
        rules.floats(self=value)


def _within_the_page_limit(compute: Callable[[], Any], x1: Tensor) -> Any:
    """Runs a kernel operator that makes a product's checks itself, and treats those as a limit."""
    if torch.compiler.is_compiling():
        return compute()
    on_device = x1.device.type == "npu"

    def compute_under(product: str | None) -> Any:
        limits.caller_reports.set(True)
        with products.product(product):
            return compute()

    chosen = limits.product_in_force(on_device)
    # In a copy of the context, so that not even Ctrl-C can leave these settings behind.
    try:
        return contextvars.copy_context().run(compute_under, chosen.name if chosen else None)
    except AclError as refusal:
        if not on_device and limits.mode() == "refuse":
            raise
        detail = str(refusal)
    # A fault that is no product's raises again.
    results = contextvars.copy_context().run(compute_under, None)
    limits.meet(PAGE_LIMIT, detail, on_device)
    return results


def npu_add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None = None,
    scales2: Tensor | None = None,
    zero_points2: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-06,
    div_mode: bool = True,
    dst_type: int | torch.dtype | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """x = x1 + x2;  y = rms_norm(x) * gamma + beta;  y1 = round(y / scales1 + zero_points1).

    It is foothill.add_rms_norm_quant, under torch_npu's names.

    Args:
        x1, x2: floats of one type and shape.
        gamma, beta: floats, with the trailing dimensions of x1 that the mean runs over.
        scales1, zero_points1, scales2, zero_points2: of gamma's shape. A missing zero point is 0.
        div_mode: if it is false, the scales multiply.
        dst_type: int8, which is the default, or an 8-bit float.

    Returns:
        y1, y2: as x1, in `dst_type`.
        x: as x1.

    Readings:
        Without scales2, y2 is zeros. One source takes scales2 to be 1.
    """
    require(x1=x1, x2=x2, gamma=gamma, scales1=scales1)
    arrays = x1, x2, gamma, beta, scales1, zero_points1, scales2, zero_points2
    dtype = INT8 if dst_type is None else type_numbers.read("dst_type", dst_type, QUANTIZED)
    _require_tensor("x1", x1)
    axis = _schema_int(axis)
    y1, y2, x = _within_the_page_limit(
        lambda: add_rms_norm_quant.run(*arrays, epsilon, div_mode, dtype, "fused", axis, None), x1
    )
    return y1, torch.zeros_like(y1) if y2 is None else y2, x


def npu_add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-06
) -> tuple[Tensor, Tensor, Tensor]:
    """x = x1 + x2, and then npu_rms_norm of x.

    Args:
        x1, x2: floats of one type and shape.
        gamma: floats, with the trailing dimensions of x1 that the mean runs over.

    Returns:
        y, rstd: as from npu_rms_norm.
        x: as x1.
    """
    return rms_norm.add_rms_norm(x1, x2, gamma, epsilon=epsilon)


def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-06) -> tuple[Tensor, Tensor]:
    """rstd = 1 / sqrt(mean(self**2) + epsilon);  y = self * rstd * gamma.

    Args:
        self: floats.
        gamma: floats, with the trailing dimensions of `self` that the mean runs over.

    Returns:
        y: as `self`.
        rstd: float32, with 1s in place of gamma's dimensions.
    """
    _check_self(self)
    return rms_norm.rms_norm(self, gamma, epsilon=epsilon)


def npu_quantize(
    self: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    dtype: int | torch.dtype,
    axis: int = 1,
    div_mode: bool = True,
) -> Tensor:
    """self / scales + zero_points, or with * if div_mode is false, rounded to `dtype`.

    Args:
        self: floats.
        scales, zero_points: each a vector along `axis`, the same with the rank of `self` and 1s
            elsewhere, or one element.
        dtype: int8, uint8, int32, quint4x2 or an 8-bit float.
        axis: if div_mode is false, every axis above -2, the default too, means the last dimension.

    Returns:
        y: as `self`, in `dtype`. For quint4x2 it is int32, with eight codes in each element.
    """
    _check_self(self)
    require(scales=scales, dtype=dtype)
    name = type_numbers.read("dtype", dtype, (*QUANTIZED, UINT8, INT32, INT4))
    axis = attributes.integer("axis", _schema_int(axis))
    divide = attributes.flag("div_mode", div_mode)
    if name == INT4:
        _check_packable(self)
    parameters = {"scales": scales, "zero_points": zero_points}
    vectors, axis = _along_an_axis(self, parameters, axis, divide)
    codes: Tensor = quantize.quantize(
        self, vectors[0], vectors[1], INT8 if name == INT4 else name, axis, divide
    )
    return quantization.packed_int4(codes) if name == INT4 else codes


def _shape(name: str, value: Any) -> Shape:
    """Whatever is not an ordinary array counts as a scalar here, and is left to the operator."""
    if isinstance(value, Tensor):
        return tuple(value.shape) if value.layout == torch.strided and not value.is_nested else ()
    if isinstance(value, (list, tuple, range)):
        return (len(value),)
    if value is None or not tensor.is_array(value):
        return ()
    return tuple(value.shape) if hasattr(value, "shape") else tensor.read(name, value).spec.shape


def _shapes_along(shape: Shape, axis: int) -> tuple[Shape, Shape]:
    """A parameter along `axis` is a vector, or has the input's rank with 1s off the axis."""
    padded = [1] * len(shape)
    padded[axis] = shape[axis]
    return (shape[axis],), tuple(padded)


def _along_an_axis(
    x: Any, parameters: dict[str, Any], axis: int, divide: bool
) -> tuple[list[Any], int]:
    """The parameters as the vectors that the operator takes, and the axis that they lie along."""
    given = list(parameters.values())
    if axis == -1 and all(getattr(each, "ndim", 0) <= 1 for each in given):
        return given, axis  # the usual call, which needs no translation
    shape = _shape("self", x)
    shapes = {name: _shape(name, value) for name, value in parameters.items()}
    varying = {name: each for name, each in shapes.items() if math.prod(each) != 1}
    # torch_npu's multiplying kernel reads every axis above -2, even the default 1, as the last.
    # Parameters that cannot lie there, but fit `axis`, have only that one meaning, and keep it.
    means_last = not divide and axis > -2
    readings = [-1, axis] if means_last else [axis]
    readings = [each for each in readings if -len(shape) <= each < len(shape)]
    if not (varying and readings):
        return given, axis

    for reading in readings:
        if all(each in _shapes_along(shape, reading) for each in varying.values()):
            return [_as_vector(*each) for each in zip(given, shapes.values(), strict=True)], reading
    if torch.compiler.is_dynamo_compiling():
        # Raising now would break the graph. The operator refuses the call when the graph runs.
        return given, readings[0]
    accepted = _shapes_along(shape, readings[0])
    misfit = next(name for name, each in varying.items() if each not in accepted)
    note = " (the last, since div_mode is false)" if means_last else ""
    raise AclError(
        f"{misfit} has shape {varying[misfit]}; for axis {axis}{note} of shape {shape} it must be "
        f"{listing(accepted)}, or have one element"
    )


def _as_vector(parameter: Any, shape: Shape) -> Any:
    return parameter.flatten() if len(shape) > 1 and hasattr(parameter, "flatten") else parameter


def _check_packable(x: Any) -> None:
    _require_tensor("self", x)
    if shape := _shape("self", x):
        quantization.codes_like("self", shape, INT4)
