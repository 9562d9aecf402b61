"""PyTorch tensors. Only one whose memory holds its plain values may be read by address."""

import functools
from collections.abc import Callable

import torch
from torch.autograd import forward_ad

from foothill import _native
from foothill.core import dtypes
from foothill.core.errors import AclError
from foothill.core.tensor.spec import Outline, Spec, View

_NAMES = {
    dtype: str(dtypes.name_of(dtype))
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}
STORAGE = {name: dtype for dtype, name in _NAMES.items()} | {dtypes.HIFLOAT8: torch.uint8}


def _is_tracing() -> bool:
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def beyond_memory(tensor: torch.Tensor) -> str | None:
    """What a kernel would miss by reading the tensor's memory. PyTorch's dispatcher sees to it."""
    if type(tensor) is not torch.Tensor and type(tensor) is not torch.nn.Parameter:
        return f"is a {type(tensor).__name__}, and not a plain Tensor or a Parameter"
    if tensor.requires_grad and torch.is_grad_enabled():
        return "requires a gradient, and is not detached or under torch.no_grad()"
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "belongs to vmap or another torch.func transform"
    if _is_tracing():
        return "is being traced"
    return "is on the meta device" if tensor.is_meta else None


def _refuse_unsupported(name: str, tensor: torch.Tensor) -> None:
    if not (tensor.is_cpu or tensor.is_cuda or tensor.is_meta):
        raise AclError(f"{name} is on {tensor.device}; it must be on the CPU or a CUDA device")
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise AclError(f"{name} is sparse, nested or quantised; it must be an ordinary tensor")
    if forward_ad._current_level >= 0 and (
        torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or forward_ad.unpack_dual(tensor).tangent is not None
    ):
        raise AclError(f"{name} may have a forward-mode tangent; only reverse mode is supported")


def outline(tensor: torch.Tensor) -> Outline:
    _refuse_unsupported("an argument", tensor)
    dtype, shape = _NAMES[tensor.dtype], tuple(tensor.shape)
    return Outline(Spec("", dtype, shape, (0,) * len(shape), "outline"))


def read(name: str, tensor: torch.Tensor) -> View:
    _refuse_unsupported(name, tensor)
    if obstacle := beyond_memory(tensor):
        raise AclError(f"{name} {obstacle}; here it must be a tensor that holds plain values")
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    shape, strides, size = tuple(tensor.shape), tensor.stride(), tensor.element_size()
    last = tensor.storage_offset() + sum([(n - 1) * s for n, s in zip(shape, strides, strict=True)])
    try:
        address, held = tensor.data_ptr(), tensor.untyped_storage().nbytes()
    except RuntimeError:
        address = held = 0
    if 0 not in shape and (not address or held < (last + 1) * size):
        raise AclError(f"{name} has no memory for its shape {shape}; was its storage freed?")
    byte_strides = tuple([stride * size for stride in strides])
    spec = Spec(name, _NAMES[tensor.dtype], shape, byte_strides, str(tensor.device))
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


def _mode() -> bool | None:
    """For the shortcut: whether grad mode is on, or None while tensors may carry more."""
    if (
        _is_tracing()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
    ):
        return None
    return torch.is_grad_enabled()


if _api := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
    _native.register_pytorch(
        torch.Tensor, torch.nn.Parameter, torch.dtype, _mode, mark_written, _api
    )
