"""triton.language.extra.cann.extension: what Ascend's Triton adds to the language."""

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import triton.language as tl

from foothill.npu.triton.values import array_of, constant, tensor_of


def _window(block: Any, offsets: Any, sizes: Any, strides: Any) -> tuple[slice, ...]:
    shape = array_of(block).shape
    if not len(offsets) == len(sizes) == len(strides) == len(shape):
        raise ValueError(f"a block of shape {shape} needs an offset, a size and a stride for each")
    window = []
    for dim, entries in enumerate(zip(offsets, sizes, strides, strict=True)):
        offset, size, stride = map(operator.index, entries)
        last = offset + (size - 1) * stride
        if offset < 0 or size < 1 or stride < 1 or last >= shape[dim]:
            raise IndexError(
                f"offset {offset}, size {size} and stride {stride} do not fit dimension {dim} of "
                f"a block of shape {shape}"
            )
        window.append(slice(offset, last + 1, stride))
    return tuple(window)


def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
    return tensor_of(array_of(ful)[_window(ful, offsets, sizes, strides)], ful.dtype)


def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
    result, window = array_of(ful).copy(), _window(ful, offsets, sizes, strides)
    if sub.dtype != ful.dtype or array_of(sub).shape != result[window].shape:
        raise ValueError(
            f"cannot insert a {sub.type} into a window of shape {result[window].shape} of a "
            f"{ful.type}"
        )
    result[window] = array_of(sub)
    return tensor_of(result, ful.dtype)


def get_element(src: Any, indice: Sequence[Any]) -> Any:
    ones = [1] * len(indice)
    return tensor_of(array_of(src)[_window(src, indice, ones, ones)].reshape(()), src.dtype)


def flip(ptr: Any, dim: Any = -1) -> Any:
    return tensor_of(np.flip(array_of(ptr), constant(dim)), ptr.dtype)


def sort(ptr: Any, dim: Any = -1, descending: Any = False) -> Any:
    ascending = tensor_of(np.sort(array_of(ptr), constant(dim)), ptr.dtype)
    return flip(ascending, dim) if descending else ascending


def cast(input: Any, dtype: Any, fp_downcast_rounding: Any = None, bitcast: Any = False) -> Any:
    return tl.cast(input, dtype, fp_downcast_rounding, bitcast)


def compile_hint(ptr: Any, hint_name: Any, hint_val: Any = None) -> None:
    """A hint to the compiler, which changes no value."""


def multibuffer(src: Any, size: Any) -> None:
    """A hint to the compiler, which changes no value."""


def parallel(*bounds: Any, **hints: Any) -> Any:
    """A loop whose turns a device may share among its cores."""
    return tl.range(*bounds, **hints)


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"foothill's triton.language.extra.cann.extension has no {name!r}")
