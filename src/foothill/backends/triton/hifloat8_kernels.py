"""Converts whole arrays to and from HiFloat8."""

import functools
from typing import Any

import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray

from foothill.backends import cpu
from foothill.backends.triton import launching
from foothill.backends.triton.formats import hifloat8_codes, load, offset, pointer, program_indices
from foothill.backends.triton.launching import Pointer, Start
from foothill.core import tensor
from foothill.core.dtypes import FLOAT32, HIFLOAT8, LARGEST
from foothill.core.operator import Launch
from foothill.core.tensor import Spec

_BLOCK = 2048


@triton.jit
def convert(source, target, table, count, TYPE: tl.constexpr, BLOCK: tl.constexpr):
    index = program_indices(tl.program_id(0), BLOCK)
    mask = index < count
    values = load(pointer(source[0], TYPE) + offset(index, source[1]), mask, TYPE)
    if TYPE == "hifloat8":
        decoded = tl.load(pointer(table, "float32") + (values.to(tl.int32) & 0xFF))
        tl.store(pointer(target, "float32") + index, decoded, mask)
    else:
        if TYPE == "float64":  # rounding could lift a value that lies just under a tie onto it
            truncated = (values.to(tl.int64, bitcast=True) >> 29 << 29).to(tl.float64, bitcast=True)
            values = tl.where(values != values, values, truncated).to(tl.float32)
        codes = hifloat8_codes(tl.where(values != values, float("nan"), values), table)
        tl.store(pointer(target, "hifloat8") + index, codes, mask)


def _converted_on_cpu(array: NDArray[Any], source_type: str, target_type: str) -> Any:
    source = tensor.read("source", array).retyped(source_type)
    target = tensor.allocate(Spec.dense("target", target_type, array.shape), array)
    cpu.hifloat8(source.spec, target.spec).run(source.address, target.address)
    return target.owner


@functools.cache
def _values(device: str) -> launching.Table:
    codes = np.arange(256, dtype=np.uint8)
    return launching.Table(_converted_on_cpu(codes, HIFLOAT8, FLOAT32), device)


@functools.cache
def codes_table(device: str, saturates: bool) -> launching.Table:
    """What `hifloat8_codes` looks up."""
    values = (np.arange(2**13, dtype=np.uint32) << 19).view(np.float32)
    bounded = np.clip(values, -LARGEST[HIFLOAT8], LARGEST[HIFLOAT8]) if saturates else values
    return launching.Table(_converted_on_cpu(bounded, FLOAT32, HIFLOAT8), device)


def hifloat8(source: Spec, target: Spec) -> Launch:
    layout, device = launching.axes(source, range(source.rank)), source.device
    table = _values(device) if source.dtype == HIFLOAT8 else codes_table(device, saturates=False)

    def launch(start: Start, source_at: Pointer, target_at: Pointer) -> None:
        arguments = (source_at, layout), target_at, table.use()
        programs = launching.blocks(source.size, _BLOCK)
        start(convert, programs, *arguments, source.size, source.dtype, _BLOCK)

    return launching.launch_of(launch, (source, target))
