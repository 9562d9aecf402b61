"""Views over NumPy, PyTorch and DLPack arrays, without a copy."""

import functools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill import _native
from foothill.core import dtypes
from foothill.core.errors import AclError, describe
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import dlpack, pool
from foothill.core.tensor.spec import Array, Shape, Spec, View

__all__ = ["Array", "Shape", "Spec", "View"]


@functools.cache
def _pytorch() -> ModuleType:
    """Imported on the first tensor, so that foothill never loads PyTorch itself."""
    from foothill.core.tensor import pytorch

    return pytorch


def is_array(value: Any) -> bool:
    """Of any library. PyTorch 2.7's compiler hides NumPy's `__dlpack__`."""
    return isinstance(value, np.ndarray) or hasattr(value, "__dlpack__")


def is_array_or_list(value: Any) -> bool:
    if isinstance(value, (int, float)):  # torch.compile cannot ask a symbolic one for attributes
        return False
    return isinstance(value, (list, tuple, range)) or is_array(value)


def is_pytorch(array: Array) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, getattr(torch, "Tensor", ()))


def needs_dispatcher(
    data: Sequence[Any], arguments: Sequence[Any], autocast_to: str | None
) -> bool:
    """Whether a tensor among the arguments, or in a tuple among them, is more than its memory, or
    autocast changes the type of some `data`. The results must be tensors, as the first data is.
    """
    if not is_pytorch(data[0]):
        return False
    flat = (a for arg in arguments for a in (arg if isinstance(arg, (tuple, list)) else [arg]))
    if any(is_pytorch(value) and _pytorch().why_dispatcher_is_needed(value) for value in flat):
        return True
    return _pytorch().autocast_type(data, autocast_to) is not None


def read(name: str, array: Array) -> View:
    if isinstance(array, np.ndarray):
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise AclError(f"{name} is a masked array; fill or compress it first")
        spec = Spec(name, dtypes.numpy_name(array.dtype), array.shape, array.strides)
        return View(spec, _native.buffer_address(array), array)
    if is_pytorch(array):
        view: View = _pytorch().read(name, array)
        return view
    if hasattr(array, "__dlpack__"):
        return dlpack.read(name, array)
    raise AclError(f"{name} is {describe(array)}; it must be a NumPy, PyTorch or DLPack array")


def write(name: str, array: Array) -> View:
    if is_pytorch(array):
        _pytorch().check_writable(name, array)
    elif not isinstance(array, np.ndarray):
        raise AclError(f"{name} is {describe(array)}; an output must be a NumPy or PyTorch array")
    elif not array.flags.writeable:
        raise AclError(f"{name} is read-only; an output must be writable")
    return read(name, array)


def read_listed(name: str, values: Any, dtype: str) -> View:
    """As `read`, but Python numbers and lists of them are converted to `dtype`."""
    if isinstance(values, np.generic):
        return read(name, np.asarray(values))
    if not isinstance(values, (list, tuple, range, int, float)):
        return read(name, values)
    return read(name, _converted(name, values, dtype))


@standard_floats
def _converted(name: str, values: Any, dtype: str) -> NDArray[Any]:
    storage = dtypes.storage(dtype)
    try:
        array = np.asarray(values)
        numeric = array.size == 0 or array.dtype.kind in ("iuf" if storage.kind == "f" else "iu")
    except (ValueError, TypeError, RuntimeError, OverflowError):
        numeric = False
    if numeric:
        converted = array.astype(storage)
        if storage.kind == "f" or np.array_equal(converted, array):
            return converted
    raise AclError(f"{name} is not a regular list of {dtype} values; pass one, or an array")


def is_in_host_memory(array: Array) -> bool:
    return not getattr(array, "is_cuda", False)


def on_cpu(view: View) -> View:
    """For code that is about to read or write the memory itself."""
    if view.spec.device not in ("cpu", ""):
        raise AclError(f"{view.spec.name} is on {view.spec.device}; here it must be on the CPU")
    return view


def mark_written(view: View) -> None:
    if is_pytorch(view.owner):
        _pytorch().mark_written(view.owner)


def allocator(spec: Spec, like: Array) -> Callable[[], Array]:
    """Makes tensors if `like` is one, and otherwise NumPy arrays, which must be row-major."""
    size = spec.size * spec.itemsize
    if not is_pytorch(like):
        make = functools.partial(np.empty, spec.shape, dtypes.storage(spec.dtype))
        return functools.partial(pool.array, make) if pool.serves(size) else make
    new_tensor: Callable[[], Array] = _pytorch().allocator(spec, like.device)
    if like.is_cpu and pool.serves(size):
        over = functools.partial(_pytorch().over_storage, spec)
        return functools.partial(pool.tensor, new_tensor, over, size)
    return new_tensor


def _even_if_the_pool_must_go(make: Callable[[], Array]) -> Array:
    try:
        return make()
    except (MemoryError, RuntimeError):
        pool.empty()
        return make()


def allocate(spec: Spec, like: Array) -> View:
    make = allocator(spec, like)
    try:
        array = _even_if_the_pool_must_go(make) if getattr(like, "is_cpu", True) else make()
    except (RuntimeError, ValueError, TypeError) as failure:  # how sizes are refused
        if is_pytorch(like) and _pytorch().is_virtual(like):
            raise  # the device's own words: it is full, or the type is past a limit
        raise MemoryError(f"no memory for {spec.name} of shape {spec.shape}") from failure
    address = _native.buffer_address(array) if isinstance(array, np.ndarray) else array.data_ptr()
    if is_in_host_memory(array):
        _native.advise_huge_pages(address, spec.size * spec.itemsize)
    return View(spec, address, array)


def unwrap_scalar(array: Array) -> Array:
    """A 0-d NumPy array becomes a scalar, as NumPy's own results do."""
    return array[()] if isinstance(array, np.ndarray) and array.ndim == 0 else array
