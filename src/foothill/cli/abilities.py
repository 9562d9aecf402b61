"""What this installation can do, and what it lacks for the rest. `foothill info` shows it."""

import shutil
import subprocess
from importlib import metadata

from foothill.acl import toolkit
from foothill.cli.build import compiler_command
from foothill.core.errors import AclError
from foothill.npu.device import build
from foothill.npu.triton import versions

TITLES = {
    "kernel_operators": "run the kernel operators on NumPy arrays",
    "torch_npu_calls": "run them on PyTorch's tensors, and run the torch_npu calls",
    "npu_device": "give PyTorch an npu device (foothill npu)",
    "triton_on_npu": "run Triton kernels on that device",
    "c_programs": "build C and C++ programs (foothill cc); most operators need PyTorch",
    "gpu_back_end": "run the kernel operators on a GPU",
}

_OLDEST_TRITON_FOR_GPUS = (3, 6)  # as in the `gpu` extra
# A compiler may take -std=c++20, and still have an older standard library.
_CPP20_PROBE = b"#include <version>\n#ifndef __cpp_lib_span\n#error\n#endif\n"


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def device_compiler() -> str | None:
    try:
        return shutil.which(build.compiler_command()[0])
    except AclError:
        return None


def pytorch_needs() -> list[str]:
    if not (version := version_of("torch")):
        return ["PyTorch: run `pip install 'foothill[torch]'`"]
    if build.release_numbers(version) < build.OLDEST:
        return [f"a newer PyTorch than {version}: install {build.SUPPORTED}"]
    return []


def _compiles_cpp20() -> bool:
    try:
        command = [*build.compiler_command(), "-std=c++20", "-fsyntax-only", "-x", "c++", "-"]
        subprocess.run(command, input=_CPP20_PROBE, capture_output=True, check=True, timeout=60)
    except (AclError, OSError, subprocess.SubprocessError):
        return False
    return True


def _device_needs() -> list[str]:
    needs = pytorch_needs()
    if not needs:
        try:
            if build.is_compiled():
                return []
            _ = build.pytorch().headers
        except AclError as refusal:
            needs.append(f"a repair: {refusal}")
    return needs if _compiles_cpp20() else [*needs, f"a C++20 compiler: {build.COMPILER_ADVICE}"]


def _tested_triton_needs() -> list[str]:
    if (version := version_of("triton")) and versions.is_tested(version):
        return []
    wanted = versions.TESTED[-1]
    instead = f", in place of {version}" if version else ""
    return [f"Triton {wanted}{instead}: run `pip install triton=={wanted}`"]


def _c_needs() -> list[str]:
    needs = []
    for is_c, language, package in [(True, "C", "gcc"), (False, "C++", "g++")]:
        variable, command = compiler_command(is_c)
        if not shutil.which(command[0]):
            advice = f"install {package}, or set {variable}"
            needs.append(f"a {language} compiler, since there is no {command[0]}: {advice}")
    if not toolkit.python_library():
        needs.append(f"the shared Python library: {toolkit.NO_SHARED_PYTHON}")
    return needs


def _gpu_needs(gpus: list[str]) -> list[str]:
    needs = pytorch_needs()
    if build.release_numbers(version_of("triton") or "0") < _OLDEST_TRITON_FOR_GPUS:
        needs.append("Triton 3.6 or later: run `pip install 'foothill[gpu]'`")
    return needs if gpus else [*needs, "a GPU, and a PyTorch that was built for it"]


def needs(gpus: list[str]) -> dict[str, list[str]]:
    """For each of `TITLES`, what it lacks and how to get that. It works if its list is empty."""
    device = _device_needs()
    return {
        "kernel_operators": [],
        "torch_npu_calls": pytorch_needs(),
        "npu_device": device,
        "triton_on_npu": device + _tested_triton_needs(),
        "c_programs": _c_needs(),
        "gpu_back_end": _gpu_needs(gpus),
    }
