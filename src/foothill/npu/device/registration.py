"""Registers the device with PyTorch. That happens once in a process, and cannot be undone."""

import atexit
import sys
from pathlib import Path
from types import ModuleType

import torch
from torch.utils import backend_registration

from foothill.core import hook
from foothill.core.errors import AclError
from foothill.core.tensor import spec
from foothill.npu import format_tags
from foothill.npu.device import (
    autocast,
    build,
    compiling,
    faults,
    fused,
    hccl,
    host_watch,
    kernels,
    launches,
    native,
    operator_limits,
    options,
    repeats,
    sharing,
    usage,
    wider_types,
)

_started_with: options.Options | None = None


def started_with() -> options.Options | None:
    """The options with which the device started, or None if it is off."""
    return _started_with


def check_can_start() -> None:
    """Raises if the device cannot start. It changes nothing."""
    package = getattr(sys.modules.get("torch_npu"), "__dict__", {}).get("__file__")
    if package and Path(package).resolve().parent != build.PACKAGE.resolve():
        raise AclError(
            f"another torch_npu is loaded already, from {package}; use that one, or start the "
            "program with `foothill npu`, which hides it"
        )
    if (name := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise AclError(
            f"PyTorch has room for one added device, and {name!r} has taken it; do not import that "
            "back end, and set TORCH_DEVICE_BACKEND_AUTOLOAD=0 if PyTorch loads it by itself"
        )
    if hasattr(torch, "npu"):
        raise AclError(
            "torch.npu exists already, probably as a mock; remove it, or turn the device on first"
        )
    if native.functions().backward_has_run():
        raise AclError(
            "a backward pass has run, after which PyTorch's autograd cannot take a new device; "
            "restart Python, and call foothill.npu.enable() first"
        )


def start(module: ModuleType) -> None:
    """Registers the device, with `module` as torch.npu."""
    global _started_with
    chosen = options.read()
    count = options.visible_count(chosen.devices)
    check_can_start()

    backend_registration.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", module)
    native.functions().set_device_count(count)
    if failure := native.functions().register(chosen.memory):
        reason = failure.decode().splitlines()[0]
        raise AclError(f"PyTorch refused the npu device ({reason}); load no other added device")
    _started_with = chosen
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)

    operator_limits.register()
    faults.register()
    host_watch.register()
    launches.register()
    kernels.register()
    wider_types.register()
    # After every other kernel of the device, since it takes each operator that still has none.
    native.operators.route_to_cpu_kernels()
    autocast.register()
    hccl.register()
    # foothill's own functions may now read npu tensors by address.
    spec.VIRTUAL_DEVICES.add("npu")
    hook.device = hook.Device(
        fused.is_outermost_on_device, fused.run_plain_function, native.operators.stamp_of
    )
    repeats.register()
    compiling.register()
    sharing.register()
    format_tags.register()
    usage.register()
    atexit.register(native.functions().drain)
