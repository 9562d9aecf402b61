"""One launch: it runs on the tensors' own memory, as one kernel of the device."""

import functools
import inspect
import itertools
import math
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.utils._pytree import tree_map_only
from triton.runtime import jit

from foothill.core import limits
from foothill.npu.device import native
from foothill.npu.device.launches import Kernel, Launch, Use
from foothill.npu.triton import language, patches
from foothill.npu.triton.memory import Memory, Storage
from foothill.npu.triton.values import constant, tensor_of

_MOST_PROGRAMS = 65535
_GRID_LIMIT = limits.Limit(
    f"the grid must have at most {_MOST_PROGRAMS} programs", "triton-ascend", ("a2", "a3")
)
# Triton's and Ascend's. Only `debug` has an effect here.
_COMPILER_OPTIONS = {
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "debug"),
    *("multibuffer", "unit_flag"),
}


class _Pointer:
    """Stands for a tensor, which a graph must not keep alive."""

    def __init__(self, name: str, dtype: Any) -> None:
        self.name, self.dtype = name, dtype


class _Call(NamedTuple):
    function: Any
    grid: tuple[int, ...]
    arguments: dict[str, Any]
    device: torch.device
    debug: bool


def untraced_launch() -> Callable[..., None]:
    """torch.compile must not follow the interpreter. To import it only for that would be slow."""
    return torch.compiler.disable(_launch) if "torch._dynamo" in sys.modules else _launch


def _launch(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
    if warmup:
        return
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    name, signature = kernel.fn.__name__, inspect.signature(kernel.fn)
    given = _bind(name, signature, args, kwargs)
    tensors: dict[str, Tensor] = {}
    arguments = {
        key: _argument(key, value, _declared_type(signature.parameters[key]), tensors)
        for key, value in given.items()
    }
    sizes = _grid(name, grid(given) if callable(grid) else grid)
    call = _Call(kernel.fn, sizes, arguments, _device(name, tensors), _debug(kernel, kwargs))

    run = functools.partial(_run, call)
    if Launch(
        Kernel(name, run, uses=dict.fromkeys(tensors, Use.NONE)), tensors, call.device
    ).admit():
        run(tensors)
    else:
        # A launch that names its stream tells the checks itself what it touches, at each replay.
        stream = torch.accelerator.current_stream(call.device).stream_id
        Launch(Kernel(name, run), tensors, call.device, stream).defer()


def _bind(name: str, signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    named = {key: value for key, value in kwargs.items() if key in signature.parameters}
    if unknown := sorted(kwargs.keys() - named.keys() - _COMPILER_OPTIONS):
        warnings.warn(
            f"{name} has no parameter {', '.join(unknown)}; foothill takes that for an option of "
            "Ascend's compiler, which has no effect here",
            stacklevel=5,
        )
    try:
        bound = signature.bind(*args, **named)
    except TypeError as failure:
        raise TypeError(f"cannot launch {name}: {failure}") from None
    bound.apply_defaults()
    return bound.arguments


def _declared_type(parameter: inspect.Parameter) -> str:
    is_declared = parameter.annotation is not parameter.empty
    return str(jit._normalize_ty(parameter.annotation)) if is_declared else ""


def _argument(name: str, value: Any, declared: str, tensors: dict[str, Tensor]) -> Any:
    """The value as the kernel gets it. Its tensors are moved to `tensors`."""
    if "constexpr" in declared or isinstance(value, tl.constexpr):
        return constant(value)
    if isinstance(value, tuple):
        items = [_argument(f"{name}[{i}]", item, "", tensors) for i, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, Tensor | triton.TensorWrapper):
        tensors[name] = value if isinstance(value, Tensor) else value.base
        return _Pointer(name, tl.str_to_ty(jit.mangle_type(value), None))
    if isinstance(value, int | float):
        is_typed = declared in jit.type_canonicalisation_dict.values()
        return tensor_of(value, tl.str_to_ty(declared if is_typed else _type_of(value), None))
    if value is None or isinstance(value, str | tl.dtype | triton.KernelInterface):
        return value
    raise TypeError(f"{name} is a {type(value).__name__}, which a kernel on an npu cannot take")


def _type_of(number: float) -> str:
    if isinstance(number, bool | float):
        return "u1" if isinstance(number, bool) else "fp32"
    return "i32" if -(2**31) <= number < 2**31 else "i64" if number < 2**63 else "u64"


def _debug(kernel: Any, kwargs: Mapping[str, Any]) -> bool:
    declared = kernel.debug if isinstance(kernel, triton.JITFunction) else kernel.kwargs["debug"]
    return bool(kwargs.get("debug", declared) or triton.knobs.runtime.debug)


def _grid(name: str, grid: Any) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, grid))
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise ValueError(f"{name} has the grid {sizes}; a grid is 1 to 3 sizes, none negative")
    if math.prod(sizes) > _MOST_PROGRAMS and os.getenv("TRITON_ALL_BLOCKS_PARALLEL") != "1":
        product = limits.product_in_force(on_device=True)
        assert product is not None
        limits.report_violation("a Triton kernel", _GRID_LIMIT, f"{name} has {sizes}", product)
    return sizes + (1,) * (3 - len(sizes))


def _device(name: str, tensors: Mapping[str, Tensor]) -> torch.device:
    first, device = next((key, t.device) for key, t in tensors.items() if t.device.type == "npu")
    for key, tensor in tensors.items():
        if tensor.device != device and tensor.numel():
            raise ValueError(
                f"cannot launch {name}: {first} is on {device}, but {key} is on {tensor.device}"
            )
    return device


def _run(call: _Call, tensors: Mapping[str, Tensor]) -> None:
    """What a kernel touches is known only once it has run, so races are reported then."""
    memory = Memory(call.function.__name__, tensors)
    try:
        native.functions().run_fused(lambda: _interpret(call, tensors, memory))
    finally:
        touched = _observed_launch(call, memory)
        try:
            touched.admit()
        finally:
            touched.finish()
            if memory.has_written_elsewhere:
                _note_write_to_any_tensor(call)


def _interpret(call: _Call, tensors: Mapping[str, Tensor], memory: Memory) -> None:
    def address(pointer: _Pointer) -> Any:
        return tensor_of(tensors[pointer.name].data_ptr(), pointer.dtype)

    arguments = tree_map_only(_Pointer, address, call.arguments)
    program, builder = language.interpreted(call.function), language.builder
    with patches.interpreted_language(), np.errstate(all="ignore"):
        builder.memory = memory
        try:
            builder.set_debug(call.debug)
            builder.set_grid_dim(*call.grid)
            for index in itertools.product(*map(range, call.grid)):
                builder.set_grid_idx(*index)
                program(**arguments)
        finally:
            del builder.memory


def _observed_launch(call: _Call, memory: Memory) -> Launch:
    found = [access for storage in memory.storages for access in _accesses(storage)]
    tensors = {name: tensor for name, tensor, _ in found}
    kernel = Kernel(call.function.__name__, id, uses={name: use for name, _, use in found})
    return Launch(kernel, tensors, call.device)


def _accesses(storage: Storage) -> Iterator[tuple[str, Tensor, Use]]:
    has_noted_write = False
    for name, tensor in storage.tensors.items():
        reads, reads_all = storage.read.extent_in(tensor)
        writes, writes_all = storage.written.extent_in(tensor)
        has_noted_write |= writes
        if writes:
            use = Use.WRITES | (Use.READS if reads else Use.NONE)
            yield name, tensor, use if writes_all else use | Use.BY_INDEX
        if reads and not writes_all and (reads_all or not writes):
            label = f"{name}, as an input" if writes else name
            yield label, tensor, Use.READS if reads_all else Use.READS | Use.BY_INDEX
    if storage.written and not has_noted_write:
        # The kernel took a view only for its address, and wrote beside it.
        with torch._C._DisableTorchDispatch():
            whole = tensor.detach().as_strided(
                [(storage.end - storage.start) // tensor.itemsize], [1], 0
            )
        yield f"the storage of {name}", whole, Use.WRITES | Use.BY_INDEX


def _note_write_to_any_tensor(call: _Call) -> None:
    """The device takes a write to memory that it does not know for a write to all that it does."""
    unknown = [torch.empty(1, device="cpu")]
    name = call.function.__name__
    native.operators.finish(name, call.device, -1, ["an address"], unknown, [int(Use.WRITES)], [])
