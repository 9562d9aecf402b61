"""Importing this module makes a program that was written for CUDA use the npu device."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import device_mesh, distributed_c10d
from torch.utils import _device

from .. import npu

_DEVICE_KEYWORDS = (
    "device",
    "device_type",
    "device_id",
    "device_ids",
    "output_device",
    "map_location",
)

# These take a device by keyword. torch.utils._device lists the other factories.
_FACTORIES = (
    *["empty_like", "full_like", "ones_like", "rand_like", "randint_like", "randn_like"],
    *["zeros_like", "normal"],
)
_METHODS = (
    "to",
    "new_empty",
    "new_empty_strided",
    "new_full",
    "new_ones",
    "new_tensor",
    "new_zeros",
)


def _to_npu(value: Any) -> Any:
    """Changes a CUDA device or its name, alone or in a list or a map_location, and nothing else."""
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("npu", value.index)
    if isinstance(value, str) and value.partition(":")[0] == "cuda":
        return value.replace("cuda", "npu")
    if type(value) is list:
        return [_to_npu(each) for each in value]
    if type(value) is dict:
        return {key: _to_npu(each) for key, each in value.items()}
    return value


def _to_hccl(value: Any) -> Any:
    """Changes a back end's name, or a list of them such as "cpu:gloo,cuda:nccl"."""
    if isinstance(value, str):
        return value.lower().replace("cuda:", "npu:").replace("nccl", "hccl")
    return value


def _redirected(function: Callable[..., Any], *positions: int) -> Callable[..., Any]:
    """`function`, with the npu in place of CUDA in its keywords and at the given positions."""

    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        args = tuple(_to_npu(each) if at in positions else each for at, each in enumerate(args))
        kwargs |= {name: _to_npu(kwargs[name]) for name in _DEVICE_KEYWORDS if name in kwargs}
        return function(*args, **kwargs)

    return redirected


def _redirect(holder: Any, name: str, *positions: int) -> None:
    setattr(holder, name, _redirected(getattr(holder, name), *positions))


def _redirect_backend(name: str) -> None:
    function = _redirected(getattr(dist, name))
    signature = inspect.signature(function)

    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        if "backend" in call.arguments:
            call.arguments["backend"] = _to_hccl(call.arguments["backend"])
        return function(*call.args, **call.kwargs)

    for holder in (dist, distributed_c10d):
        setattr(holder, name, redirected)


class _StandsForGenerator(type(torch.Generator)):  # type: ignore[misc]
    """torch.Generator is a C type, so its constructor cannot be wrapped where it is."""

    original = torch.Generator

    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        return cls.original(_to_npu(device))

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.original)


def _transfer_tensors() -> None:
    for name in {*(each.__name__ for each in _device._device_constructors()), *_FACTORIES}:
        if original := getattr(torch, name, None):
            _redirect(torch, name)
            # TorchScript knows its operators by identity.
            torch.jit._builtins._register_builtin(
                getattr(torch, name), f"aten::{original.__name__}"
            )
    for name in _METHODS:
        _redirect(torch.Tensor, name, *([1] if name == "to" else []))
    _redirect(torch.nn.Module, "to", 1)
    _redirect(torch.nn.Module, "to_empty")
    _redirect(torch, "load", 1)
    _redirect(_device.DeviceContext, "__init__", 1)  # `with torch.device`, and the default device
    vars(torch)["Generator"] = _StandsForGenerator("Generator", (torch.Generator,), {})

    holder: Any
    for holder in (torch.Tensor, torch.nn.Module, torch.UntypedStorage):
        holder.cuda = _redirected(holder.npu, 1)
    holder = torch.Tensor
    holder.is_cuda = holder.is_npu


def _transfer_torch_cuda() -> None:
    for name in npu.__all__:
        value = getattr(npu, name)
        if inspect.isfunction(value):
            value = _redirected(value, 0, 1)
        elif inspect.ismodule(value):
            continue
        for holder in (torch.cuda, torch.cuda.memory, torch.cuda.random):
            if name in vars(holder):
                setattr(holder, name, value)
    _redirect(npu.device, "__init__", 1)
    _redirect(npu.Stream, "__new__", 1)
    vars(torch.cuda).update(CUDAGraph=npu.NPUGraph)
    vars(torch.cuda.amp).update(
        {
            name: getattr(npu.amp, name)
            for name in ("autocast", "GradScaler", "custom_fwd", "custom_bwd")
        }
    )
    _redirect(torch.autocast, "__init__", 1)
    _redirect(torch.amp.GradScaler, "__init__", 1)
    for name in ("custom_fwd", "custom_bwd"):
        _redirect(torch.amp, name)


def _transfer_distributed() -> None:
    for name in ("init_process_group", "new_group"):
        _redirect_backend(name)
    vars(dist)["is_nccl_available"] = vars(dist)["is_hccl_available"]
    _redirect(device_mesh, "init_device_mesh", 0)
    vars(dist)["init_device_mesh"] = device_mesh.init_device_mesh
    _redirect(device_mesh.DeviceMesh, "__init__", 1)
    _redirect(torch.nn.parallel.DistributedDataParallel, "__init__", 2, 3)


_transfer_tensors()
_transfer_torch_cuda()
if dist.is_available():
    _transfer_distributed()
