"""Element types in device memory. Kernels compute in float32, or in float64 for float64.

Rounding is mostly integer arithmetic. Triton's own casts to bfloat16 and the 8-bit floats are wrong
in its interpreter, and sm_80 has no cast to E4M3.
"""

import triton
import triton.language as tl

_IS_INTERPRETED = tl.constexpr(bool(triton.knobs.runtime.interpret))


@triton.jit
def pointer(address, TYPE: tl.constexpr):
    start = address if address.dtype.is_ptr() else address.to(tl.int64)
    if TYPE == "float16":
        result = start.to(tl.pointer_type(tl.float16))
    elif TYPE == "bfloat16" or TYPE == "int16":
        result = start.to(tl.pointer_type(tl.int16))
    elif TYPE == "float32":
        result = start.to(tl.pointer_type(tl.float32))
    elif TYPE == "float64":
        result = start.to(tl.pointer_type(tl.float64))
    elif TYPE == "int32":
        result = start.to(tl.pointer_type(tl.int32))
    elif TYPE == "int64":
        result = start.to(tl.pointer_type(tl.int64))
    else:
        result = start.to(tl.pointer_type(tl.int8))
    return result


@triton.jit
def offset(index, axes):
    """Of the index-th element of several axes walked as one. `axes` is (sizes, strides)."""
    rest = index
    total = tl.cast(index, tl.int64) * 0
    for axis in tl.static_range(len(axes[0]) - 1):
        total += tl.cast(rest % axes[0][axis], tl.int64) * axes[1][axis]
        rest = rest // axes[0][axis]
    last = tl.cast(rest, tl.int64) * axes[1][len(axes[0]) - 1]
    if len(axes[0]) > 1:
        last += total
    return last


@triton.jit
def place(matrix, rows, columns, TYPE: tl.constexpr):
    """Pointers to a tile. A matrix is (address, row axes, column axes), innermost axis first."""
    start = pointer(matrix[0], TYPE) + offset(rows, matrix[1])
    return start[:, None] + offset(columns, matrix[2])[None, :]


@triton.jit
def _bits(values):
    return values.to(tl.int32, bitcast=True)


@triton.jit
def from_bits(bits):
    return bits.to(tl.float32, bitcast=True)


@triton.jit
def _widen(stored, TYPE: tl.constexpr):
    if TYPE == "bfloat16":
        result = from_bits(stored.to(tl.int32) << 16)
    elif TYPE == "float16":
        result = stored.to(tl.float32)
    elif TYPE == "uint8":  # every one-byte type is loaded as int8
        result = stored.to(tl.int32) & 0xFF
    else:
        result = stored
    return result


@triton.jit
def load(pointers, mask, TYPE: tl.constexpr):
    return _widen(tl.load(pointers, mask, other=0), TYPE)


@triton.jit
def _float8(
    values, MANTISSA: tl.constexpr, LEAST: tl.constexpr, LARGEST: tl.constexpr, NAN: tl.constexpr
):
    """Adding a power of two whose last place is the format's makes the adder round half to even."""
    DROPPED: tl.constexpr = 23 - MANTISSA
    SMALLEST_NORMAL: tl.constexpr = (127 + LEAST) << 23
    size = tl.minimum(tl.abs(values), LARGEST)
    binade = tl.maximum(_bits(size) & 0x7F800000, SMALLEST_NORMAL)
    rounder = binade + (DROPPED << 23)
    code = ((binade - SMALLEST_NORMAL) >> DROPPED) + _bits(size + from_bits(rounder)) - rounder
    return tl.where(values != values, NAN, code | (_bits(values) >> 24 & -0x80))


@triton.jit
def hifloat8_codes(values, table):
    """Ties go away from zero, so a float32's top 13 bits decide its code. A NaN must be quiet."""
    return tl.load(pointer(table, "int8") + (values.to(tl.uint32, bitcast=True) >> 19))


@triton.jit
def _byte(values, LOWEST: tl.constexpr, HIGHEST: tl.constexpr):
    """Adding 1.5 * 2^23 leaves the integer, rounded half to even, in the low bits."""
    rounded = _bits(tl.minimum(tl.maximum(values, LOWEST), HIGHEST) + 12582912.0)
    return tl.where(values != values, 0, rounded).to(tl.int8)


@triton.jit
def _int32(values):
    """Rounds half to even and saturates. NaN gives 0."""
    # From 2^23 up, every float32 is an integer. Adding 2^23 to a smaller one rounds it to one.
    size = tl.abs(values)
    rounded = tl.where(size < 8388608.0, size + 8388608.0 - 8388608.0, size)
    # Converting NaN or a value out of range is undefined, so those lanes convert a 0 instead.
    whole = tl.where(size < 2147483648.0, rounded, 0.0).to(tl.int32)
    limit = (_bits(values) >> 31) ^ 0x7FFFFFFF
    return tl.where(size >= 2147483648.0, limit, tl.where(values < 0, -whole, whole))


@triton.jit
def _narrow(values, TYPE: tl.constexpr):
    if TYPE == "bfloat16" and not _IS_INTERPRETED:
        result = values.to(tl.bfloat16).to(tl.int16, bitcast=True)
    elif TYPE == "bfloat16":
        rounded = (_bits(values) + 0x7FFF + (_bits(values) >> 16 & 1)) >> 16
        result = tl.where(values != values, 0x7FC0, rounded).to(tl.int16)
    elif TYPE == "float16":
        result = values.to(tl.float16)
    elif TYPE == "int8":
        result = _byte(values, -128.0, 127.0)
    elif TYPE == "uint8":
        result = _byte(values, 0.0, 255.0)
    elif TYPE == "int32" and values.dtype == tl.float32:  # integers are bits to copy as they are
        result = _int32(values)
    elif TYPE == "float8_e5m2":
        result = _float8(values, 2, -14, 57344.0, 0x7E).to(tl.int8)
    elif TYPE == "float8_e4m3fn":
        result = _float8(values, 3, -6, 448.0, 0x7F).to(tl.int8)
    else:
        result = values
    return result


@triton.jit
def store(pointers, values, mask, TYPE: tl.constexpr):
    tl.store(pointers, _narrow(values, TYPE), mask)


@triton.jit
def round_to(values, TYPE: tl.constexpr):
    return _widen(_narrow(values, TYPE), TYPE)


@triton.jit
def program_indices(block, COUNT: tl.constexpr):
    return tl.cast(block, tl.int64) * COUNT + tl.arange(0, COUNT)


@triton.jit
def tile(height, width, strips, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """This program's rows and columns of a matrix, and which of them exist."""
    rows = program_indices(tl.program_id(0) // strips, ROWS)
    columns = program_indices(tl.program_id(0) % strips, COLUMNS)
    return rows, columns, (rows < height)[:, None] & (columns < width)[None, :]
