"""PyTorch tensors. Only one whose memory holds its plain values may be read by address."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from foothill import _native
from foothill.core import dtypes
from foothill.core.errors import AclError
from foothill.core.tensor.spec import VIRTUAL_DEVICES, Spec, View

_NAMES = {
    dtype: str(dtypes.name_of(dtype))
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}
STORAGE = {name: dtype for dtype, name in _NAMES.items()}
STORAGE |= {dtypes.HIFLOAT8: torch.uint8, dtypes.INT4_PAIRS: STORAGE["int4"]}

_TRACERS = torch._C._len_torch_dispatch_stack, torch._C._is_tracing


def why_dispatcher_is_needed(tensor: torch.Tensor) -> str | None:
    """What a kernel would miss if it only read the tensor's memory, or None."""
    if type(tensor) is not torch.Tensor and type(tensor) is not torch.nn.Parameter:
        return f"is a {type(tensor).__name__}, and not a plain Tensor or a Parameter"
    if tensor.requires_grad and torch.is_grad_enabled():
        return "requires a gradient, and is not detached or under torch.no_grad()"
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "belongs to vmap or another torch.func transform"
    if any(is_on() for is_on in _TRACERS):
        return "is being traced"
    return "is on the meta device" if tensor.is_meta else None


def autocast_type(data: Sequence[Any], wanted: str | None) -> torch.dtype | None:
    """The type that autocast gives an operator's data, or None if it changes nothing."""
    device = data[0].device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return None
    types = [array.dtype for array in data if isinstance(array, torch.Tensor)]
    if any(dtype not in (torch.float16, torch.bfloat16, torch.float32) for dtype in types):
        return None
    # Of any two different types among those three, only float32 holds both.
    target = STORAGE[wanted] if wanted else torch.float32 if len(set(types)) > 1 else types[0]
    return target if any(dtype != target for dtype in types) else None


def is_virtual(tensor: torch.Tensor) -> bool:
    return tensor.device.type in VIRTUAL_DEVICES


def refuse_unsupported(name: str, tensor: torch.Tensor) -> None:
    if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta or is_virtual(tensor)):
        raise AclError(f"{name} is on {tensor.device}; it must be on the CPU or a CUDA device")
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise AclError(f"{name} is sparse, nested or quantised; it must be an ordinary tensor")
    if forward_ad._current_level >= 0 and (
        torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or forward_ad.unpack_dual(tensor).tangent is not None
    ):
        raise AclError(f"{name} may have a forward-mode tangent; only reverse mode is supported")


def spec_of(name: str, tensor: torch.Tensor) -> Spec:
    """Of any tensor, even one that has no memory or has symbolic sizes."""
    strides = tuple([stride * tensor.element_size() for stride in tensor.stride()])
    return Spec(name, _NAMES[tensor.dtype], tuple(tensor.shape), strides, str(tensor.device))


def view_of(name: str, tensor: torch.Tensor) -> View:
    """Of a tensor that foothill has just made, and that needs no checks."""
    return View(spec_of(name, tensor), tensor.data_ptr(), tensor)


def read(name: str, tensor: torch.Tensor) -> View:
    refuse_unsupported(name, tensor)
    if obstacle := why_dispatcher_is_needed(tensor):
        raise AclError(
            f"{name} {obstacle}; outside PyTorch's dispatcher, as beside NumPy data or in a "
            "reference, it must be a tensor that holds plain values"
        )
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    spec = spec_of(name, tensor)
    try:
        address, held = tensor.data_ptr(), tensor.untyped_storage().nbytes()
    except RuntimeError:
        address = held = 0
    reach = sum([(n - 1) * stride for n, stride in zip(spec.shape, spec.strides, strict=True)])
    needed = (tensor.storage_offset() + 1) * tensor.element_size() + reach
    if 0 not in spec.shape and (not address or held < needed):
        raise AclError(f"{name} has no memory for its shape {spec.shape}; was its storage freed?")
    return View(spec, address, tensor)


def check_writable(name: str, tensor: torch.Tensor) -> None:
    if tensor.is_neg():
        raise AclError(f"{name} is a negated view; an output must hold its values as they are")


def mark_written(tensor: torch.Tensor) -> None:
    torch._C._increment_version((tensor,))


def allocator(spec: Spec, device: torch.device) -> Callable[[], torch.Tensor]:
    strides = [stride // spec.itemsize for stride in spec.strides]
    dtype = STORAGE[spec.dtype]
    return functools.partial(torch.empty_strided, spec.shape, strides, dtype=dtype, device=device)


def over_storage(spec: Spec, storage: torch.UntypedStorage) -> torch.Tensor:
    """Like a new tensor, it has version 0."""
    strides = [stride // spec.itemsize for stride in spec.strides]
    result = torch.empty(0, dtype=STORAGE[spec.dtype], device="cpu")
    with torch._C._AutoDispatchBelowADInplaceOrView():
        return result.set_(storage, 0, spec.shape, strides)


def _c_getters() -> list[int]:
    """The addresses of three functions that are quicker than a tensor's methods, if they exist."""
    library = ctypes.CDLL(torch._C.__file__)  # a lookup searches the libraries that it needs too
    names = [f"aoti_torch_get_{fact}" for fact in ("dtype", "storage_size", "storage_offset")]
    if not all(hasattr(library, name) for name in names):
        return []
    return [ctypes.c_void_p.from_buffer(getattr(library, name)).value or 0 for name in names]


_native.register_pytorch(
    torch.Tensor,
    torch.nn.Parameter,
    torch.dtype,
    torch._C._increment_version,
    forward_ad,
    [*_TRACERS, torch._C._are_functorch_transforms_active],
    [torch.is_grad_enabled, torch._C._is_any_autocast_enabled],
)
if addresses := _c_getters():
    _native.register_pytorch_getters(*addresses)
