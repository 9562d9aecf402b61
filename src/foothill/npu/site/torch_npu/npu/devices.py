"""Which devices there are, and which one is current."""

import enum
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn
from uuid import NAMESPACE_OID, UUID, uuid5

import torch

from foothill.npu.device import native, options, registration, usage

from .._missing import missing

__all__ = [
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_amp_supported_dtype",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_soc_version",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "set_compile_mode",
    "set_device",
    "synchronize",
]

# An index, a string such as "npu:1", or a device. None and "npu" mean the current device.
Device = torch.device | str | int | None

# None until a device is first used.
_fixed_count: int | None = None
# What ASCEND_RT_VISIBLE_DEVICES listed then.
_visible: list[int] = []
# What is to be called then.
_awaiting_start: list[Callable[[], object]] = []


def started_with() -> options.Options:
    chosen = registration.started_with()
    assert chosen is not None
    return chosen


def device_count() -> int:
    """A program may still set ASCEND_RT_VISIBLE_DEVICES until it first uses a device."""
    if _fixed_count is not None:
        return _fixed_count
    count = options.visible_count(started_with().devices)
    native.functions().set_device_count(count)
    return count


class State(enum.IntEnum):
    """In the order of `State` in starting.h."""

    NOT_STARTED, STARTED, FORKED = range(3)


def init() -> None:
    """Starts the device, and fixes their number. PyTorch calls it before it first uses one."""
    global _fixed_count
    if _fixed_count is None or (not torch.compiler.is_compiling() and not is_initialized()):
        if _fixed_count is None:
            listed = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "")
            _visible[:] = map(int, re.findall("[0-9]+", listed))
        _fixed_count = device_count()
        native.operators.start()
        usage.note_start()
        while _awaiting_start:
            _awaiting_start.pop(0)()


_lazy_init = init


def _lazy_call(callback: Callable[[], object], **kinds: bool) -> None:
    """Calls it once the device has started. With `kinds`, torch.cuda marks a call that seeds."""
    if is_initialized():
        callback()
    else:
        _awaiting_start.append(callback)


def is_initialized() -> bool:
    return bool(native.functions().state() == State.STARTED)


def _is_in_bad_fork() -> bool:
    return bool(native.functions().state() == State.FORKED)


def is_available() -> bool:
    return device_count() > 0


def current_device() -> int:
    init()
    return torch.accelerator.current_device_index()


def index_of(device: Device) -> int:
    """Starts the device, and checks that it exists."""
    init()
    return existing_index(device)


def existing_index(device: Device) -> int:
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "npu":
            raise ValueError(f"expected an npu device, but got {device}")
        device = device.index
    if device is None:
        device = torch._C._accelerator_hooks_get_current_device()
    if not isinstance(device, int):
        raise TypeError(f"a device is an int, a str or a torch.device, not {type(device).__name__}")
    if not 0 <= device < device_count():
        raise RuntimeError(
            f"npu:{device} does not exist; the device count is {device_count()} (see `foothill npu "
            "--devices` and ASCEND_RT_VISIBLE_DEVICES)"
        )
    return device


def set_device(device: Device) -> None:
    """Makes a device current in this thread. A negative index does nothing."""
    if not (isinstance(device, int) and device < 0):
        torch.accelerator.set_device_index(index_of(device))


class device:
    """Makes a device current within a `with` block. A negative index does nothing."""

    def __init__(self, device: Device) -> None:
        self.idx = device if isinstance(device, int) and device < 0 else index_of(device)
        self._previous: list[int] = []

    def __enter__(self) -> None:
        self._previous.append(current_device())
        set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        set_device(self._previous.pop())


class device_of(device):
    """Makes a tensor's or a storage's device current within a `with` block, if it is an npu."""

    def __init__(self, holder: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(holder.device if holder.device.type == "npu" else -1)


def synchronize(device: Device = None) -> None:
    """Waits for a device's streams, and for all communication. Raises if any of that has failed."""
    torch.accelerator.synchronize(index_of(device))


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    total_memory: int  # in bytes
    uuid: UUID
    # Programs size their kernels by these. No source gives each product's, so all have the same.
    cube_core_num: int = 20
    vector_core_num: int = 40
    multi_processor_count: int = vector_core_num
    L2_cache_size: int = 192 * 2**20

    # CUDA's, which a device has only by name.
    major = minor = warp_size = gcnArchName = is_integrated = is_multi_gpu_board = None
    regs_per_multiprocessor = max_threads_per_multi_processor = None

    def __getattr__(self, name: str) -> NoReturn:
        missing("torch.npu.get_device_properties()", name)


def get_device_properties(device: Device = None) -> DeviceProperties:
    index = index_of(device)
    # Processes that see different devices as npu:0 must be able to tell them apart.
    identity = uuid5(NAMESPACE_OID, f"foothill npu {_visible[index] if _visible else index}")
    return DeviceProperties(options.chip().name, started_with().memory, identity)


def get_device_capability(device: Device = None) -> tuple[int, int] | None:
    """An npu has none, unless a variable gives one for programs that were written for CUDA."""
    existing_index(device)
    if found := re.fullmatch(r"([0-9]+)\.([0-9]+)", os.getenv("TORCH_NPU_DEVICE_CAPABILITY", "")):
        return int(found[1]), int(found[2])
    warnings.warn(
        "an npu has no compute capability; to report one, set TORCH_NPU_DEVICE_CAPABILITY=8.0",
        stacklevel=2,
    )
    return None


def get_device_name(device: Device = None) -> str:
    existing_index(device)  # whether this starts a device depends on torch_npu's version
    return options.chip().name


def get_soc_version() -> int:
    init()
    return options.chip().soc_version


def is_bf16_supported(including_emulation: bool = True) -> bool:
    init()
    return options.chip().has_bfloat16


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16, torch.float32]


def set_compile_mode(jit_compile: bool = False) -> None:
    """Has no effect: on a device, it chooses between compiling kernels and using ready ones."""
