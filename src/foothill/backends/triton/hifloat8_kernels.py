"""Converts whole arrays to and from HiFloat8."""

import numpy as np
import triton
import triton.language as tl

from foothill.backends import cpu
from foothill.backends.triton import launching
from foothill.backends.triton.formats import load, offset, pointer, program_indices, store
from foothill.backends.triton.launching import Pointer, takes_pointers
from foothill.core import tensor
from foothill.core.dtypes import FLOAT32, HIFLOAT8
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
        store(pointer(target, "hifloat8") + index, values, mask, "unbounded hifloat8")


def _every_value(device: str) -> launching.Table:
    codes = tensor.read("codes", np.arange(256, dtype=np.uint8)).retyped(HIFLOAT8)
    values = tensor.allocate(Spec.dense("values", FLOAT32, (256,)), codes.owner)
    cpu.hifloat8(codes.spec, values.spec).run(codes.address, values.address)
    return launching.Table(values.owner, device)


def hifloat8(source: Spec, target: Spec) -> Launch:
    layout, device = launching.axes(source, range(source.rank)), source.device
    table = _every_value(device) if source.dtype == HIFLOAT8 else None

    @takes_pointers
    def launch(source_at: Pointer, target_at: Pointer) -> None:
        arguments = (source_at, layout), target_at, table.use() if table else 0
        programs = launching.blocks(source.size, _BLOCK)
        launching.start(convert, programs, device, *arguments, source.size, source.dtype, _BLOCK)

    return Launch(launch, (source, target))
