"""Importing this module makes a program that was written for CUDA use the npu device."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import device_mesh, distributed_c10d
from torch.utils import _device, _triton

from .. import npu
from .._C._distributed_c10d import ProcessGroupHCCL

_DEVICE_KEYWORDS = (
    "device",
    "device_type",
    "device_id",
    "device_ids",
    "output_device",
    "map_location",
)

# The modules that hold ATen's functions, and what each leaves off the front of their names.
_NAMESPACES = {torch: "", torch.fft: "fft_"}
# These take a device too, but have no schema.
_CONSTRUCTORS = "tensor", "as_tensor", "asarray"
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
        return [_to_npu(item) for item in value]
    if type(value) is dict:
        return {key: _to_npu(item) for key, item in value.items()}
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
        args = tuple(_to_npu(arg) if at in positions else arg for at, arg in enumerate(args))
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


def _redirect_class(name: str) -> None:
    """A C type's constructor cannot be wrapped where it is, so a subclass takes the type's name."""
    original = getattr(torch, name)

    class StandsForOriginal(type(original)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            make = original if cls is stand_in else super().__call__
            return _redirected(make, 0)(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return cls.__subclasscheck__(type(instance))

        def __subclasscheck__(cls, subclass: type) -> bool:
            return type.__subclasscheck__(original if cls is stand_in else cls, subclass)

    stand_in = vars(torch)[name] = StandsForOriginal(name, (original,), {"__module__": "torch"})


def _factory_names() -> set[str]:
    """Of the functions that take a device by keyword."""
    return set(_CONSTRUCTORS) | {
        schema.name.removeprefix("aten::")
        for schema in torch._C._jit_get_all_schemas()
        if schema.name.startswith("aten::")
        and any(argument.name == "device" and argument.kwarg_only for argument in schema.arguments)
    }


def _transfer_tensors() -> None:
    # PyTorch lists the factories once, and must find the originals, for `with torch.device`.
    _device._device_constructors()
    for name in _factory_names():
        for module, prefix in _NAMESPACES.items():
            short = name.removeprefix(prefix)
            if name.startswith(prefix) and inspect.isbuiltin(vars(module).get(short)):
                _redirect(module, short)
                # TorchScript knows its operators by identity.
                torch.jit._builtins._register_builtin(getattr(module, short), f"aten::{name}")
    for name in _METHODS:
        _redirect(torch.Tensor, name, *([1] if name == "to" else []))
    _redirect(torch.nn.Module, "to", 1)
    _redirect(torch.nn.Module, "to_empty")
    _redirect(torch, "load", 1)
    _redirect(_device.DeviceContext, "__init__", 1)  # `with torch.device`, and the default device
    _redirect(torch, "get_device_module", 0)
    for name in ("Generator", "Event", "Stream"):
        _redirect_class(name)

    holder: Any
    for holder in (torch.Tensor, torch.nn.Module, torch.UntypedStorage):
        holder.cuda = _redirected(holder.npu, 1)
    holder = torch.Tensor
    holder.is_cuda = holder.is_npu


def _stand_in_for(cuda_module: ModuleType, npu_module: ModuleType) -> None:
    """PyTorch's own code reads many of CUDA's names that the npu lacks. Those stay CUDA's."""
    vars(npu_module)["__getattr__"] = functools.partial(getattr, cuda_module)


def _transfer_torch_cuda() -> None:
    """torch.cuda becomes torch.npu. CUDA's modules change too, for code that has imported them."""
    vars(npu).update(DoubleTensor=npu.FloatTensor)
    for name in npu.__all__:
        value = getattr(npu, name)
        if inspect.isfunction(value):
            value = _redirected(value, 0, 1)
        elif inspect.ismodule(value):
            continue
        for holder in (
            torch.cuda,
            torch.cuda.memory,
            torch.cuda.random,
            npu,
            npu.memory,
            npu.random,
            npu.utils,
        ):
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
    for name in ("amp", "memory", "random", "streams"):
        _stand_in_for(getattr(torch.cuda, name), getattr(npu, name))
    _stand_in_for(torch.cuda, npu)
    # torch.load asks a device's module for this, and CUDA's refuses an npu.
    vars(npu)["_utils"] = SimpleNamespace(
        _get_device_index=lambda device, *_, **__: npu.devices.index_of(_to_npu(device))
    )
    vars(torch)["cuda"] = npu
    # Otherwise torch.compile takes the device for a GPU, and asks for its compute capability.
    for name in list(vars(_triton)):
        if name.startswith("has_triton") and name != "has_triton_package":
            setattr(_triton, name, lambda: False)


def _transfer_distributed() -> None:
    for name in ("init_process_group", "new_group"):
        _redirect_backend(name)
    vars(dist)["is_nccl_available"] = vars(dist)["is_hccl_available"]
    vars(dist)["ProcessGroupNCCL"] = ProcessGroupHCCL
    _redirect(device_mesh, "init_device_mesh", 0)
    vars(dist)["init_device_mesh"] = device_mesh.init_device_mesh
    _redirect(device_mesh.DeviceMesh, "__init__", 1)
    _redirect(torch.nn.parallel.DistributedDataParallel, "__init__", 2, 3)


_transfer_tensors()
_transfer_torch_cuda()
if dist.is_available():
    _transfer_distributed()
