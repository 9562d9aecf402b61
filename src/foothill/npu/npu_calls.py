"""The four torch_npu calls, under torch_npu's names and argument order."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from foothill.core import attributes, tensor
from foothill.core.dtypes import E4M3FN, E5M2, HIFLOAT8, INT8, INT32, UINT8
from foothill.core.errors import AclError, describe, listing, require
from foothill.core.tensor import Shape
from foothill.ops import add_rms_norm_quant, quantize, rms_norm

Result = TypeVar("Result")

# torch_npu's own types, which are attributes of the module.
TYPE_NUMBERS = {
    "hifloat8": 290,
    "float8_e5m2": 291,
    "float8_e4m3fn": 292,
    "float8_e8m0fnu": 293,
    "float4_e2m1fn_x2": 296,
    "float4_e1m2fn_x2": 297,
}

_INT4 = "int4"
_INT4S_IN_A_WORD = 8

# Every way to name each output type. Through torch.ops a dtype arrives as PyTorch's number for it.
_DST_TYPES: dict[str, tuple[Any, ...]] = {
    INT8: (torch.int8, 1),
    HIFLOAT8: (TYPE_NUMBERS[HIFLOAT8],),
    E5M2: (torch.float8_e5m2, 23, TYPE_NUMBERS[E5M2]),
    E4M3FN: (torch.float8_e4m3fn, 24, TYPE_NUMBERS[E4M3FN]),
}
_QUANTIZE_TYPES = {
    **_DST_TYPES,
    INT8: (*_DST_TYPES[INT8], torch.qint8, 12),
    UINT8: (torch.uint8, 0, torch.quint8, 13),
    INT32: (torch.int32, 3, torch.qint32, 14),
    _INT4: (torch.quint4x2, 16),
}


def _output_type(name: str, value: Any, known: dict[str, tuple[Any, ...]]) -> str:
    is_a_type = isinstance(value, int | torch.dtype)
    for dtype, spellings in known.items():
        if is_a_type and value in spellings:
            return dtype
    accepted = [f"{dtype} ({listing(spellings)})" for dtype, spellings in known.items()]
    given = value if is_a_type else describe(value)
    raise AclError(f"{name} is {given}; it must name {listing(accepted)}")


def _schema_int(value: Any) -> Any:
    """PyTorch takes a bool for a schema's `int`, so a direct call does too."""
    return int(value) if isinstance(value, bool) else value


def _require_tensor(name: str, value: Any) -> None:
    if not isinstance(value, Tensor):
        raise AclError(f"{name} is {describe(value)}; it must be a tensor")


def _takes_input_for_self(call: Callable[..., Result]) -> Callable[..., Result]:
    """Newer releases of torch_npu call the first argument `input`, where the schema says `self`."""

    @functools.wraps(call)
    def with_either_name(*args: Any, **kwargs: Any) -> Result:
        if "input" not in kwargs:
            return call(*args, **kwargs)
        if args or "self" in kwargs:
            raise AclError("input and self are both given; they are two names for one argument")
        return call(kwargs.pop("input"), **kwargs)

    return with_either_name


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
    """(y1, y2, x), as foothill.add_rms_norm_quant. Without `scales2`, y2 is zeros."""
    require(x1=x1, x2=x2, gamma=gamma, scales1=scales1)
    arrays = x1, x2, gamma, beta, scales1, zero_points1, scales2, zero_points2
    dtype = INT8 if dst_type is None else _output_type("dst_type", dst_type, _DST_TYPES)
    _require_tensor("x1", x1)
    axis = _schema_int(axis)
    y1, y2, x = add_rms_norm_quant.run(*arrays, epsilon, div_mode, dtype, "fused", axis, None)
    return y1, torch.zeros_like(y1) if y2 is None else y2, x


def npu_add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-06
) -> tuple[Tensor, Tensor, Tensor]:
    """(y, rstd, x): x = x1 + x2, rstd = 1 / sqrt(mean(x**2) + epsilon), y = x * rstd * gamma."""
    return rms_norm.add_rms_norm(x1, x2, gamma, epsilon=epsilon)


@_takes_input_for_self
def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-06) -> tuple[Tensor, Tensor]:
    """(y, rstd), as npu_add_rms_norm with nothing to add."""
    return rms_norm.rms_norm(self, gamma, epsilon=epsilon)


@_takes_input_for_self
def npu_quantize(
    self: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    dtype: int | torch.dtype,
    axis: int = 1,
    div_mode: bool = True,
) -> Tensor:
    """self / scales + zero_points, or with * if div_mode is false, rounded to `dtype`.

    The scales and zero points lie along `axis`. But if div_mode is false, every axis above -2
    means the last dimension. torch.quint4x2 gives int32, with eight codes in each element.
    """
    require(self=self, scales=scales, dtype=dtype)
    name = _output_type("dtype", dtype, _QUANTIZE_TYPES)
    axis = attributes.integer("axis", _schema_int(axis))
    divide = attributes.flag("div_mode", div_mode)
    if name == _INT4:
        _check_packable(self)
    parameters = {"scales": scales, "zero_points": zero_points}
    vectors, axis = _along_an_axis(self, parameters, axis, divide)
    codes: Tensor = quantize.quantize(
        self, vectors[0], vectors[1], INT8 if name == _INT4 else name, axis, divide
    )
    return _packed_int4(codes) if name == _INT4 else codes


def _shape(name: str, value: Any) -> Shape:
    """Whatever is not an ordinary array counts as a scalar here, and is left to the operator."""
    if isinstance(value, Tensor):
        return tuple(value.shape) if value.layout == torch.strided and not value.is_nested else ()
    if isinstance(value, list | tuple | range):
        return (len(value),)
    if value is None or not hasattr(value, "__dlpack__"):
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
    if (shape := _shape("self", x)) and shape[-1] % _INT4S_IN_A_WORD:
        raise AclError(
            f"self has shape {shape}; for torch.quint4x2 its last dimension must be a multiple of "
            f"{_INT4S_IN_A_WORD}"
        )


def _packed_int4(codes: Tensor) -> Tensor:
    """Saturates int8 codes to [-8, 7], and packs each eight into an int32, the first lowest."""
    codes = codes.clamp(-8, 7)
    *lower, highest = [codes[..., i::_INT4S_IN_A_WORD] for i in range(_INT4S_IN_A_WORD)]
    # The highest code keeps its sign, which becomes the word's, so nothing overflows.
    words = highest.int()
    for code in reversed(lower):
        words = words * 16 + (code & 15)
    return words


SCHEMAS: dict[Callable[..., Any], str] = {
    npu_add_rms_norm_quant: "(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, "
    "Tensor? zero_points1, Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *, "
    "int axis=-1, float epsilon=1e-06, bool div_mode=True, int? dst_type=None) "
    "-> (Tensor, Tensor, Tensor)",
    npu_add_rms_norm: "(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) "
    "-> (Tensor, Tensor, Tensor)",
    npu_rms_norm: "(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
    npu_quantize: "(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1, "
    "bool div_mode=True) -> Tensor",
}
