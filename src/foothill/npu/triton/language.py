"""Runs a kernel's Python as Triton's compiler would read it."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter

from foothill.npu.triton import libdevice, rewriting
from foothill.npu.triton.builder import Builder
from foothill.npu.triton.values import array_of, constant, tensor_of


class _Semantic(TritonSemantic):  # type: ignore[misc]
    def arange(self, start: int, end: int, *, ret_ty: Any = None) -> Any:
        """On Ascend, its length need not be a power of two."""
        if not isinstance(start, int) or not isinstance(end, int):
            raise ValueError("arange's arguments must be of type tl.constexpr")
        if not 0 <= start < end <= 2**31:
            raise ValueError(f"arange needs 0 <= start < end <= 2^31, but has {start} and {end}")
        count_elements([end - start])
        return tensor_of(np.arange(start, end), tl.int32)

    def binary_op_sanitize_overflow_impl(self, *operands: Any) -> None:
        """It would repeat each integer operation in 64 bits, for an assertion that is off."""


builder = Builder()
semantic = _Semantic(builder)


def count_elements(shape: Sequence[int]) -> int:
    if not all(isinstance(size, int) for size in shape):
        raise TypeError(f"a block's sizes must be of type tl.constexpr, but are {shape}")
    if (count := math.prod(shape)) > tl.TRITON_MAX_TENSOR_NUMEL:
        raise ValueError(f"a block has {count} elements; the most is {tl.TRITON_MAX_TENSOR_NUMEL}")
    return count


# Calls


def bound(builtin: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        return builtin(*args, **kwargs, _semantic=semantic)

    return call


@functools.cache
def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    return rewriting.rewritten(function, sys.modules[__name__])


def call_helper(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    return interpreted(kernel.fn)(*args, **kwargs)


def as_method(kernel: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: call_helper(kernel, *args, **kwargs)


def callee(function: Any) -> Any:
    """What a kernel calls in place of `function`, by whichever name it has imported that."""
    function = constant(function)
    if replacement := REPLACEMENTS.get(id(function)):
        return replacement
    if isinstance(function, triton.JITFunction | interpreter.InterpretedFunction):
        return interpreted(function.fn)
    if isinstance(function, triton.KernelInterface):  # under `heuristics` or `autotune`
        return callee(function.fn)
    if getattr(function, "__module__", None) == "triton.language.extra.libdevice":
        return getattr(libdevice, function.__name__)
    return bound(function) if tl.core.is_builtin(function) else function


def with_care_padding(load: Callable[..., Any]) -> Callable[..., Any]:
    """Without `care_padding`, a device may leave masked lanes undefined. Here they are filled."""
    return lambda *args, care_padding=True, **kwargs: load(*args, **kwargs)


def _extremum(of_constants: Callable[..., Any], name: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(constant(arg), tl.tensor) for arg in args):
            return of_constants(*args, **kwargs)
        return functools.reduce(functools.partial(getattr(tl, name), **kwargs), args)

    return call


# Variables and control flow


def variable(value: Any) -> Any:
    """A number that is assigned without `tl.constexpr` becomes a tensor."""
    value = constant(value)
    return semantic.to_tensor(value) if isinstance(value, int | float) else value


def variables(values: Any) -> list[Any]:
    return [variable(value) for value in values]


def owner(value: Any, attribute: str) -> Any:
    """A constant has the attributes of its value, and `value` itself."""
    if attribute == "value":
        return value if hasattr(value, attribute) else tl.constexpr(value)
    return constant(value)


def loop(arg1: Any, arg2: Any = None, step: Any = None, *hints: Any, **named: Any) -> Iterator[Any]:
    """`range` and `tl.range`, whose variable is a tensor of the bounds' common type."""
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    bounds = [semantic.to_tensor(bound) for bound in (start, end, 1 if step is None else step)]
    dtype = functools.reduce(semantic.integer_promote_impl, [bound.dtype for bound in bounds])
    return (tensor_of(index, dtype) for index in range(*bounds))


def as_index(tensor: Any) -> int:
    return operator.index(array_of(tensor).item())


def condition(value: Any) -> bool:
    if not isinstance(value := constant(value), tl.tensor):
        return bool(value)
    if value.handle.data.size != 1:
        raise ValueError(f"a condition must be a scalar, but is a {value.type}; use tl.where")
    return bool(array_of(value).item())


def assertion(value: Any, message: str = "") -> None:
    tl.device_assert(value, message)


def _connect(operands: Sequence[Callable[[], Any]], decisive: bool, combine: Any) -> Any:
    """`and` and `or` stop early only at a constant, and combine tensors lane by lane."""
    tensors = []
    for operand in operands:
        value = constant(operand())
        if isinstance(value, tl.tensor):
            tensors.append(value)
        elif bool(value) == decisive:
            return value
    return functools.reduce(combine, tensors) if tensors else value


def both(*operands: Callable[[], Any]) -> Any:
    return _connect(operands, False, semantic.logical_and)


def either(*operands: Callable[[], Any]) -> Any:
    return _connect(operands, True, semantic.logical_or)


def negation(value: Any) -> Any:
    value = constant(value)
    return semantic.not_(value) if isinstance(value, tl.tensor) else not value


# Reductions. The usual ones are NumPy's, and any other calls its function on each element.

_UFUNCS: dict[Any, np.ufunc] = {
    tl.standard._sum_combine.fn: np.add,
    tl.standard._prod_combine.fn: np.multiply,
    tl.standard._elementwise_max.fn: np.fmax,
    tl.standard._elementwise_min.fn: np.fmin,
    tl.standard._xor_combine.fn: np.bitwise_xor,
}
_SEARCHES: dict[Any, tuple[Any, Any]] = {
    tl.standard._argmax_combine_tie_break_left.fn: (np.max, np.argmax),
    tl.standard._argmin_combine_tie_break_left.fn: (np.min, np.argmin),
}


def _axis(axis: Any, blocks: Any) -> int | None:
    rank = len((blocks if isinstance(blocks, tl.tensor) else blocks[0]).shape)
    if (axis := constant(axis)) is not None and not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for a block of {rank} dimensions")
    return None if axis is None else int(axis % rank)


def _keeping_types(combine_fn: Any, blocks: Any) -> SimpleNamespace:
    """tl.maximum, for one, widens bfloat16, and the interpreter would store that as bits."""
    dtypes = [block.dtype for block in ([blocks] if isinstance(blocks, tl.tensor) else blocks)]

    def combine(*operands: Any) -> tuple[Any, ...]:
        results = callee(combine_fn)(*operands)
        results = results if isinstance(results, tuple | list | tl.tuple) else [results]
        pairs = zip(results, dtypes, strict=True)
        return tuple(semantic.cast(semantic.to_tensor(value), dtype) for value, dtype in pairs)

    return SimpleNamespace(fn=combine)


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **_: Any) -> Any:
    axis, keep = _axis(axis, input), bool(keep_dims)
    if (ufunc := _UFUNCS.get(combine_fn.fn)) and isinstance(input, tl.tensor):
        return tensor_of(ufunc.reduce(array_of(input), axis, keepdims=keep), input.dtype)
    if search := _SEARCHES.get(combine_fn.fn):
        value, index = (find(array_of(input[0]), axis, keepdims=keep) for find in search)
        return tensor_of(value, input[0].dtype), tensor_of(index, tl.int32)
    combine = _keeping_types(combine_fn, input)
    return interpreter.ReduceOps(axis, combine, keep).apply(input)


def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **_: Any) -> Any:
    axis = _axis(axis, input)
    if (ufunc := _UFUNCS.get(combine_fn.fn)) and isinstance(input, tl.tensor):
        order = functools.partial(np.flip, axis=axis) if reverse else np.asarray
        return tensor_of(order(ufunc.accumulate(order(array_of(input)), axis or 0)), input.dtype)
    combine = _keeping_types(combine_fn, input)
    return interpreter.ScanOps(axis, combine, bool(reverse)).apply(input)


# By the id of what they replace. patches.py adds those of triton.language.
REPLACEMENTS: dict[int, Any] = {
    id(range): loop,
    id(min): _extremum(min, "minimum"),
    id(max): _extremum(max, "maximum"),
}
