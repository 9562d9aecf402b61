"""Turns the device on: for a command and its children, or for this process and its children.

Both put a folder on PYTHONPATH. It holds the `torch_npu` package and its metadata, whose
`torch.backends` entry point makes `import torch` load it. The folder is made in the cache, since
the metadata follows PyTorch's version, and npu-smi names this Python.
"""

import importlib
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from foothill.core.errors import AclError
from foothill.npu.device import build, cache, options
from foothill.npu.device.build import PACKAGE


def _site_files() -> dict[str, str]:
    release = build.pytorch().release
    info = f"torch_npu-{release}.dist-info"
    return {
        f"{info}/METADATA": (
            f"Metadata-Version: 2.1\nName: torch_npu\nVersion: {release}\n"
            "Summary: foothill's virtual npu device, which is not Huawei's package\n"
        ),
        f"{info}/entry_points.txt": "[torch.backends]\ntorch_npu = torch_npu:_autoload\n",
        f"{info}/top_level.txt": "torch_npu\n",
        "bin/npu-smi": (
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m foothill.npu.device.smi "$@"\n'
        ),
    }


def _holds(site: Path, files: Mapping[str, str]) -> bool:
    try:
        return (site / "torch_npu").readlink() == PACKAGE and all(
            (site / name).read_bytes() == os.fsencode(text) for name, text in files.items()
        )
    except OSError:
        return False


def _site() -> Path:
    files = _site_files()
    site = cache.folder() / f"site-{cache.key(files, PACKAGE)}"
    if os.pathsep in str(site):
        raise AclError(
            f"{site} cannot go on PYTHONPATH; set XDG_CACHE_HOME to a path with no {os.pathsep!r}"
        )
    if _holds(site, files):
        return site
    with cache.writing() as drafts:
        if not _holds(site, files):
            draft = drafts / "site"
            draft.mkdir(mode=0o700)
            (draft / "torch_npu").symlink_to(PACKAGE)
            for name, text in files.items():
                (draft / name).parent.mkdir(mode=0o700, exist_ok=True)
                cache.put(draft / name, os.fsencode(text), drafts, 0o700)
            if os.path.lexists(site):
                site.rename(drafts / "damaged")
            draft.rename(site)
    return site


def _first_on(variable: str, folder: Path, default: str = "") -> str:
    value = os.environ.get(variable, default)
    others = [each for each in value.split(os.pathsep) if each != str(folder)] if value else []
    return os.pathsep.join([str(folder), *others])


def variables(given: Mapping[str, object], prefix: str = "") -> dict[str, str]:
    """The environment variables that turn the device on, which is compiled first if need be.

    Args:
        given: the options by name, each None if it was not given.
        prefix: what a message puts before such a name, such as "--".
    """
    chosen = options.read(given, prefix)
    options.visible_count(chosen.devices)
    build.library()
    site = _site()
    # Only those that were given: a default product must not bind foothill's plain functions.
    names = [name for name, value in given.items() if value is not None]
    return {
        **{options.VARIABLES[name]: str(getattr(chosen, name)) for name in names},
        "PYTHONPATH": _first_on("PYTHONPATH", site),
        "PATH": _first_on("PATH", site / "bin", os.defpath),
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
    if (site := str(_site())) not in sys.path:
        sys.path.insert(0, site)
    importlib.import_module("torch_npu")
