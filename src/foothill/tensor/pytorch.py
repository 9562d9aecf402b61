"""PyTorch tensors. Only one whose memory holds its plain values may be read by address."""

import functools
from collections.abc import Callable

import torch
from torch.autograd import forward_ad

from foothill import _native, dtypes
from foothill.errors import AclError
from foothill.tensor.spec import Spec, View

_NAMES = {
    dtype: str(dtypes.name_of(dtype))
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}
_STORAGE = {name: dtype for dtype, name in _NAMES.items()} | {dtypes.HIFLOAT8: torch.uint8}
_CPU = torch.device("cpu")


def _is_tracing() -> bool:
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def _obstacle(tensor: torch.Tensor) -> str | None:
    if type(tensor) is not torch.Tensor and type(tensor) is not torch.nn.Parameter:
        return f"is a {type(tensor).__name__}; it must be a plain Tensor or a Parameter"
    if not tensor.is_cpu:
        return f"is on {tensor.device}; it must be on the CPU"
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        return "is sparse, nested or quantised; it must be an ordinary strided tensor"
    if tensor.requires_grad and torch.is_grad_enabled():
        return "requires a gradient, which this call cannot give; detach it or use torch.no_grad()"
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        return "has a forward-mode tangent, which this call cannot carry; pass its primal"
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "belongs to vmap or another torch.func transform; call foothill outside it"
    if _is_tracing():
        return "is being traced, and the trace would miss this call; call foothill outside it"
    return None


def read(name: str, tensor: torch.Tensor) -> View:
    if obstacle := _obstacle(tensor):
        raise AclError(f"{name} {obstacle}")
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
    spec = Spec(name, _NAMES[tensor.dtype], shape, tuple([stride * size for stride in strides]))
    return View(spec, address, tensor)


def check_writable(name: str, tensor: torch.Tensor) -> None:
    if tensor.is_neg():
        raise AclError(f"{name} is a negated view; an output must hold its values as they are")


def mark_written(tensor: torch.Tensor) -> None:
    torch._C._increment_version((tensor,))


def allocator(spec: Spec) -> Callable[[], torch.Tensor]:
    strides = [stride // spec.itemsize for stride in spec.strides]
    dtype = _STORAGE[spec.dtype]
    return functools.partial(torch.empty_strided, spec.shape, strides, dtype=dtype, device=_CPU)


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
