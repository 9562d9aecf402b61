"""Each device's account. Freed memory is not charged, so what is reserved is what is allocated."""

import functools

from foothill.npu.device import native, usage

from .._missing import missing
from .devices import Device, existing_index, init, started_with

__all__ = [
    "empty_cache",
    "ipc_collect",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_stats",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_memory_stats",
]

__getattr__ = functools.partial(missing, "torch.npu.memory")

_IN_BYTES = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
_IN_BLOCKS = ("allocation", "segment", "active")


def memory_stats(device: Device = None) -> dict[str, int]:
    """Figures under torch.cuda's keys, such as "allocated_bytes.all.peak"."""
    values = native.AccountValues()
    native.functions().read_account(existing_index(device), values)
    stats = {"num_alloc_retries": 0, "num_ooms": values[6]}
    for names, (current, peak, freed) in [(_IN_BYTES, values[:3]), (_IN_BLOCKS, values[3:6])]:
        figures = {"current": current, "peak": peak, "allocated": current + freed, "freed": freed}
        stats |= {f"{name}.all.{kind}": figures[kind] for name in names for kind in figures}
    return dict(sorted(stats.items()))


def memory_allocated(device: Device = None) -> int:
    """The bytes that this process's tensors hold."""
    return memory_stats(device)["allocated_bytes.all.current"]


def max_memory_allocated(device: Device = None) -> int:
    """The most that they have held since `reset_peak_memory_stats`."""
    return memory_stats(device)["allocated_bytes.all.peak"]


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free and the total bytes."""
    init()
    total = started_with().memory
    return total - memory_allocated(device), total


def reset_peak_memory_stats(device: Device = None) -> None:
    native.functions().reset_peaks(existing_index(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    usage.note_use()  # while the account still shows it
    native.functions().reset_totals(existing_index(device))


def empty_cache() -> None:
    """Gives the host back the memory that is kept for reuse, and waits for the device."""
    native.operators.empty_cache()


def ipc_collect() -> None:
    """It only starts the device, since shared memory is released with its last tensor."""
    init()


def _set_allocator_settings(settings: str) -> None:
    """Has no effect: it tunes a caching allocator, as with "expandable_segments:True"."""
    if not isinstance(settings, str):
        raise TypeError(f"the settings must be a str, not {type(settings).__name__}")


memory_cached = memory_reserved = memory_allocated
max_memory_cached = max_memory_reserved = max_memory_allocated
reset_max_memory_cached = reset_max_memory_allocated = reset_peak_memory_stats
