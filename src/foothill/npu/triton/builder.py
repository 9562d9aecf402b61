"""The interpreter's arithmetic, corrected to be the compiler's, and its accesses to memory.

Each result is computed from the operands' numbers, and rounded once to its type.
"""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime import interpreter

from foothill.npu.triton.memory import Memory
from foothill.npu.triton.values import Array, Handle, handle_of, numbers, numpy_type

# One bit wraps around, where NumPy's booleans saturate or raise.
_ON_ONE_BIT: dict[Any, Any] = {np.add: np.bitwise_xor, np.subtract: np.bitwise_xor}


def _unsigned(data: Array) -> Array:
    return data.view(f"uint{8 * data.itemsize}")


class Builder(interpreter.InterpreterBuilder):  # type: ignore[misc]
    memory: Memory  # the current launch's

    def set_debug(self, is_on: bool) -> None:
        """Without it, `tl.device_assert` does nothing."""
        self.options = interpreter.InterpreterOptions(debug=is_on)

    def get_bf16(self, value: float) -> Handle:
        return handle_of(value, tl.bfloat16)

    def get_all_ones_value(self, dtype: Any) -> Handle:
        return handle_of(-1, dtype.scalar)

    def binary_op(self, lhs: Handle, rhs: Handle, op: Callable[..., Array]) -> Handle:
        if lhs.data.dtype == np.bool_:
            op = _ON_ONE_BIT.get(op, op)
        result = op(numbers(lhs), numbers(rhs))
        return handle_of(result, tl.int1 if result.dtype == np.bool_ else lhs.dtype.scalar)

    def unary_op(self, arg: Handle, op: Callable[..., Array]) -> Handle:
        return handle_of(op(numbers(arg)), arg.dtype.scalar)

    def create_minnumf(self, lhs: Handle, rhs: Handle) -> Handle:
        return self.binary_op(lhs, rhs, np.fmin)

    def create_maxnumf(self, lhs: Handle, rhs: Handle) -> Handle:
        return self.binary_op(lhs, rhs, np.fmax)

    def create_clampf(self, arg: Handle, low: Handle, high: Handle, propagate_nan: Any) -> Handle:
        if propagate_nan == tl.PropagateNan.ALL:
            return self.create_minimumf(self.create_maximumf(arg, low), high)
        return self.create_minnumf(self.create_maxnumf(arg, low), high)

    def create_fma(self, x: Handle, y: Handle, z: Handle) -> Handle:
        product = numbers(x).astype(np.float64) * numbers(y)
        return handle_of(product + numbers(z), z.dtype.scalar)

    def create_ashr(self, lhs: Handle, rhs: Handle) -> Handle:
        """Triton's own changes its operands' types."""
        signed = lhs.data.view(f"int{8 * lhs.data.itemsize}")
        return handle_of(signed >> rhs.data.astype(signed.dtype), lhs.dtype.scalar)

    def create_umulhi(self, lhs: Handle, rhs: Handle) -> Handle:
        bits = 8 * lhs.data.itemsize
        wide = object if bits == 64 else np.uint64
        product = _unsigned(lhs.data).astype(wide) * _unsigned(rhs.data).astype(wide)
        return handle_of((product >> bits).astype(np.uint64), lhs.dtype.scalar)

    def create_dot(self, a: Handle, b: Handle, total: Handle, *precision: Any) -> Handle:
        start = numbers(total)
        product = np.matmul(numbers(a), numbers(b), dtype=start.dtype)
        return handle_of(product + start, total.dtype.scalar)

    def create_histogram(self, values: Handle, bins: int, mask: Handle | None) -> Handle:
        """A value that has no bin is dropped."""
        counted = (values.data >= 0) & (values.data < bins) & (mask is None or mask.data)
        return handle_of(np.bincount(values.data[counted], minlength=bins), tl.int32)

    def cast_impl(self, source: Handle, target: Any) -> Handle:
        return handle_of(numbers(source), target.scalar)

    def create_fp_to_fp(self, source: Handle, target: Any, rounding: Any) -> Handle:
        exact, dtype = numbers(source), target.scalar
        if dtype.is_fp8():  # Triton's casts to these saturate
            largest = float(ml_dtypes.finfo(numpy_type(dtype)).max)
            exact = np.clip(exact, -largest, largest)
        result = handle_of(exact, dtype)
        if rounding == ir.ROUNDING_MODE.RTZ:
            bits = _unsigned(result.data)
            bits -= np.abs(numbers(result)) > np.abs(exact)
        return result

    def create_int_to_ptr(self, source: Handle, target: Any) -> Handle:
        self.memory.has_raw_addresses = True
        return handle_of(source.data, target.scalar)

    def create_masked_load(
        self, pointers: Handle, mask: Handle, other: Handle | None, *hints: Any, **named: Any
    ) -> Handle:
        dtype = pointers.get_element_ty()
        wanted = _flags(mask, pointers)
        inside = self.memory.read(pointers.data, wanted, numpy_type(dtype).itemsize)
        loaded = super().create_masked_load(
            pointers, handle_of(inside, tl.int1), other, None, None, False
        )
        if inside is not wanted:
            # A device reads whatever lies there, and a right kernel may discard it.
            poison = b"\xff" if dtype.is_floating() else b"\x7f"
            filler = np.frombuffer(poison * loaded.data.itemsize, loaded.data.dtype)
            loaded.data[wanted & ~inside] = filler
        return loaded

    def create_tensor_pointer_load(
        self, block: Any, boundary_check: Any, padding: Any, *hints: Any
    ) -> Handle:
        pointers, mask = block.materialize_pointers(boundary_check)
        return self._load_padded(pointers, mask, padding)

    def create_descriptor_load(self, descriptor: Any, indices: Any, *hints: Any) -> Handle:
        pointers, mask = descriptor.materialize_pointers(indices)
        return self._load_padded(pointers, mask, descriptor.padding)

    def _load_padded(self, pointers: Handle, mask: Array, padding: Any) -> Handle:
        filler = np.nan if padding == ir.PADDING_OPTION.PAD_NAN else 0
        other = handle_of(np.full(mask.shape, filler), pointers.get_element_ty())
        return self.create_masked_load(pointers, mask, other)

    def create_masked_store(self, pointers: Handle, value: Handle, mask: Any, *hints: Any) -> None:
        self.memory.write(pointers.data, _flags(mask, pointers), value.data.itemsize)
        super().create_masked_store(pointers, value, mask, None, None)

    def create_atomic_cas(self, pointers: Handle, old: Handle, new: Handle, *order: Any) -> Handle:
        self.memory.update(pointers.data, np.ones(pointers.data.shape, bool), new.data.itemsize)
        return super().create_atomic_cas(*_dense(pointers, old, new), *order)

    def create_atomic_rmw(
        self, op: Any, pointers: Handle, value: Handle, mask: Handle, *order: Any
    ) -> Handle:
        self.memory.update(pointers.data, _flags(mask, pointers), value.data.itemsize)
        pointers, value, mask = _dense(pointers, value, mask)
        if op == ir.ATOMIC_OP.XCHG:  # which the interpreter has only for integers
            bits = interpreter.TensorHandle(value.data.view(f"i{value.data.itemsize}"), value.dtype)
            old = super().create_atomic_rmw(op, pointers, bits, mask, *order)
            return interpreter.TensorHandle(old.data.view(value.data.dtype), value.dtype.scalar)
        if op != ir.ATOMIC_OP.FADD or value.data.itemsize != 2:
            return super().create_atomic_rmw(op, pointers, value, mask, *order)
        return self._add_halves(pointers, value, _flags(mask, pointers))

    def _add_halves(self, pointers: Handle, value: Handle, mask: Array) -> Handle:
        """Lanes that share an address take turns, and each sum is rounded."""
        before, waiting = np.zeros(mask.shape, value.data.dtype), mask.copy()
        while waiting.any():
            lanes = np.flatnonzero(waiting)
            turn = np.zeros(mask.shape, bool)
            turn.flat[lanes[np.unique(pointers.data.flat[lanes], return_index=True)[1]]] = True
            old = self.create_masked_load(pointers, turn, None)
            self.create_masked_store(pointers, self.create_fadd(old, value), turn)
            before[turn] = old.data[turn]
            waiting &= ~turn
        return interpreter.TensorHandle(before, value.dtype.scalar)


def _dense(pointers: Handle, *others: Handle) -> list[Handle]:
    """Triton's atomics read each array as if it were contiguous, whatever its strides."""
    return [
        interpreter.TensorHandle(np.broadcast_to(x.data, pointers.data.shape).copy(), x.dtype)
        for x in (pointers, *others)
    ]


def _flags(mask: Handle | Array, pointers: Handle) -> Array:
    """A block pointer's mask is a bare array."""
    flags = mask if isinstance(mask, np.ndarray) else mask.data
    return np.broadcast_to(flags.astype(bool, copy=False), pointers.data.shape)
