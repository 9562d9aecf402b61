"""Turns the device on: for a command and its children, or for this process and its children.

Both set one variable, which makes every Python that has foothill find the `torch_npu` package: see
foothill_startup. They also put that package on PYTHONPATH, so that a Python without foothill stops
with a message, and does not run on the CPU.
"""

import importlib
import os
import sys
from collections.abc import Mapping

import foothill_startup
from foothill.core.errors import AclError
from foothill.npu.device import build, options
from foothill_startup import first_on


def variables(given: Mapping[str, object], prefix: str = "") -> dict[str, str]:
    """The environment variables that turn the device on, which is compiled first if need be.

    Args:
        given: the options by name, each None if it was not given.
        prefix: what a message puts before such a name, such as "--".
    """
    chosen = options.read(given, prefix)
    options.visible_count(chosen.devices)
    build.library()
    # Only those that were given: a default product must not bind foothill's plain functions.
    names = [name for name, value in given.items() if value is not None]
    return {
        **{options.VARIABLES[name]: str(getattr(chosen, name)) for name in names},
        foothill_startup.VARIABLE: sys.executable,
        "PYTHONPATH": first_on("PYTHONPATH", foothill_startup.SITE),
        "PATH": first_on("PATH", foothill_startup.PROGRAMS, os.defpath),
        # Every real installation sets this, and DeepSpeed fails without it. Any folder will do.
        "ASCEND_HOME_PATH": os.environ.get("ASCEND_HOME_PATH") or foothill_startup.SITE,
    }


def enable(
    *,
    product: str | None = None,
    devices: int | None = None,
    memory: int | str | None = None,
    limits: str | None = None,
) -> None:
    """Gives PyTorch a virtual `npu` device, in this process and in those that it starts.

    This cannot be undone. Call it before any backward pass, and before importing a library that
    looks for a device, such as transformers. A later call may change `product` and `limits`.
    An option that is None comes from its environment variable, or else has its default.

    Args:
        product: "a2" (the default), "a3", "950" or "inference". FOOTHILL_PRODUCT.
        devices: how many devices there are, 8 by default. FOOTHILL_NPU_DEVICES.
        memory: each one's size, in bytes or such as "64G" (the default). FOOTHILL_NPU_MEMORY.
        limits: what happens to a call that the product refuses: "refuse" (the default), "warn" or
            "off". FOOTHILL_NPU_LIMITS.

    Raises:
        AclError: if an option is wrong, or the device cannot start. Nothing has changed then.
    """
    given = {"product": product, "devices": devices, "memory": memory, "limits": limits}
    environment = variables(given)
    # PyTorch first. Its import may load torch_npu, which imports the next module.
    importlib.import_module("torch")
    from foothill.npu.device import registration

    if running := registration.started_with():
        for name in ("devices", "memory"):
            now, wanted = getattr(running, name), getattr(options.read(given), name)
            if given[name] is not None and wanted != now:
                raise AclError(
                    f"the npu device is on already, with {name}={now}; restart Python to change it"
                )
    else:
        registration.check_can_start()
        sys.modules.pop("torch_npu", None)  # install_npu's stand-in, or a mock
    os.environ.update(environment)
    foothill_startup.install()
    importlib.import_module("torch_npu")
