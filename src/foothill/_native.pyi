from collections.abc import Callable, Sequence
from contextvars import ContextVar
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from foothill import _native_acl

acl = _native_acl

_T = TypeVar("_T")

class Type(Enum):
    float16 = 0
    bfloat16 = 1
    float32 = 2
    float64 = 3
    int32 = 4
    int8 = 5
    hifloat8 = 6
    float8_e5m2 = 7
    float8_e4m3fn = 8
    uint8 = 9
    int64 = 10

class Isa(Enum):
    baseline = 0
    avx2 = 1
    avx512 = 2
    neon = 3

class Axes:
    def __init__(self, sizes_and_strides: Sequence[tuple[int, int]], /) -> None: ...

class Matrix:
    def __init__(self, type: Type, rows: Axes, columns: Axes, /) -> None: ...

class Volume:
    def __init__(self, type: Type, batch: Axes, depth: int, height: int, line: Axes, /) -> None: ...

class Heads:
    def __init__(self, type: Type, *strides_then_columns: int | Axes) -> None: ...

class AttentionSequence:
    def __init__(self, *fields: int) -> None: ...

class Paging:
    def __init__(self, block_table: Matrix, blocks: int, block_size: int, /) -> None: ...

class Spans:
    def __init__(self, begin: NDArray[np.int32], end: NDArray[np.int32], /) -> None: ...

class Kernel:
    def __call__(self, *addresses: int) -> None: ...

class AddRmsNormQuant(Kernel):
    def __init__(
        self,
        operands: Sequence[Matrix | None],
        epsilon: float,
        divide: bool,
        stepwise: bool,
        zero_scale_messages: Sequence[str],
        /,
    ) -> None: ...

class DynamicQuant(Kernel):
    def __init__(
        self, operands: Sequence[Matrix | None], epsilon: float, largest_code: float, /
    ) -> None: ...

class RmsNormBackward(Kernel):
    def __init__(self, *matrices: Matrix) -> None: ...

class Swiglu(Kernel):
    def __init__(self, x: Matrix, y: Matrix, /) -> None: ...

class SwigluBackward(Kernel):
    def __init__(self, grad_y: Matrix, x: Matrix, grad_x: Matrix, /) -> None: ...

class Rotary(Kernel):
    def __init__(
        self, x: Matrix, cos: Matrix, sin: Matrix, y: Matrix, interleaves: bool, transposes: bool, /
    ) -> None: ...

class Upsample(Kernel):
    def __init__(
        self,
        source: Volume,
        target: Volume,
        depth: Spans,
        height: Spans,
        width: Spans,
        channels: int,
        copies_bits: bool,
        /,
    ) -> None: ...

class ExpSegsum(Kernel):
    def __init__(self, x: Matrix, out: Matrix, /) -> None: ...

class ExpSegsumBackward(Kernel):
    def __init__(self, grad_output: Matrix, output: Matrix, grad_input: Matrix, /) -> None: ...

class Norm(Kernel):
    def __init__(self, a: Matrix, out: Matrix, /) -> None: ...

class PrefixNorms(Kernel):
    def __init__(self, a: Matrix, count: int, /) -> None: ...

class HiFloat8(Kernel):
    def __init__(self, source: Matrix, target: Matrix, /) -> None: ...

class Int8Product(Kernel):
    def __init__(
        self, rows: int, depth: int, width: int, weight_stride: int, is_transposed: bool, /
    ) -> None: ...

class FloatProduct(Kernel):
    def __init__(
        self,
        operands: Sequence[Matrix | None],
        batches: int,
        group_size: int,
        rounds_to_float16: bool,
        /,
    ) -> None: ...

class Dequantize(Kernel):
    def __init__(self, operands: Sequence[Matrix | None], /) -> None: ...

class IndexedCopy(Kernel):
    def __init__(
        self,
        table: Matrix,
        rows: Matrix,
        indices: Matrix,
        writes_table: bool,
        lowest_index: int,
        refuses_repeats: bool,
        /,
    ) -> None: ...

class Function(Enum):
    copy = 0
    add = 1
    multiply = 2
    divide = 3
    scale = 4
    silu = 5
    sine = 6
    cosine = 7

class Elementwise(Kernel):
    def __init__(
        self, operands: Sequence[Matrix | None], function: Function, factor: float, /
    ) -> None: ...

class Attention(Kernel):
    def __init__(
        self,
        operands: Sequence[Heads | None],
        sequences: Sequence[AttentionSequence],
        key_heads: int,
        group: int,
        scale: float,
        paging: Paging | None,
        is_backward: bool,
        /,
    ) -> None: ...

class Traffic(Kernel):
    def __init__(self, read: Sequence[int], written: Sequence[int], bypass: bool, /) -> None: ...

class Memcpy(Kernel):
    def __init__(self, size: int, /) -> None: ...

class Operand:
    def __init__(
        self,
        array: int = -1,
        allocate: Callable[[], Any] | None = None,
        size: int = 0,
        address: int = 0,
        result: int = -1,
    ) -> None: ...

class Recipe:
    def __init__(
        self,
        kernel: Callable[..., None],
        operands: Sequence[Operand],
        result_count: int,
        kept: object,
        /,
    ) -> None: ...

class Shortcut:
    def __init__(
        self,
        chosen_product: ContextVar[str],
        long_way: Callable[[Any, list[Any] | None, int], tuple[list[Any], Recipe | None]],
        /,
    ) -> None: ...
    def run(self, arguments: tuple[Any, ...], /) -> list[Any]: ...

def register_pytorch(
    tensor: type,
    parameter: type,
    dtype: type,
    increment_versions: Callable[[list[Any]], None],
    forward_ad: object,
    tracers: list[Callable[[], object]],
    modes: list[Callable[[], object]],
    /,
) -> None: ...
def register_pytorch_getters(*addresses: int) -> None: ...
def in_standard_float_mode(function: Callable[[], _T], /) -> _T: ...
def set_kernel_observer(address: int, /) -> None: ...
def getenv(name: str, /) -> str: ...
def supported_isas() -> list[Isa]: ...
def active_isa() -> Isa: ...
def set_active_isa(isa: Isa, /) -> None: ...
def default_thread_limit() -> int: ...
def thread_limit() -> int: ...
def set_thread_limit(threads: int, /) -> None: ...
def buffer_address(array: object, /) -> int: ...
def read_dlpack(
    array: object, /
) -> tuple[int, list[int], list[int], tuple[int, int, int], Any]: ...
def advise_huge_pages(address: int, size: int, /) -> None: ...
def with_numpy_pool(api: object, limit: int, make: Callable[[], Any], /) -> Any: ...
def empty_numpy_pool() -> None: ...
