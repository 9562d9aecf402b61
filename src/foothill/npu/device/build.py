"""Compiles csrc/device against the installed PyTorch, so that one wheel serves every version."""

import functools
import hashlib
import importlib.util
import os
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from foothill import _native
from foothill.core.errors import AclError
from foothill.npu.device import cache

PACKAGE = Path(__file__).parents[1] / "site" / "torch_npu"
_SOURCES = Path(_native.__file__).parent / "csrc" / "device"
OLDEST = (2, 7, 1)
SUPPORTED = "2.7.1 to 2.13"
COMPILER_ADVICE = "install g++ 10 or later, or set CXX to a C++20 compiler"
_USER_FLAGS = "FOOTHILL_NPU_CXXFLAGS"
_DIGEST_SIZE = hashlib.sha256().digest_size


def release_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", version)[:3]))


class PyTorch(NamedTuple):
    folder: Path
    version: str  # such as "2.13.0+cpu"
    commit: str

    @property
    def release(self) -> str:
        """Such as "2.13.0"."""
        return ".".join(map(str, self.numbers))

    @property
    def numbers(self) -> tuple[int, ...]:
        return release_numbers(self.version)

    @property
    def core_library(self) -> Path:
        return self.folder / "lib" / "libc10.so"

    @property
    def headers(self) -> Path:
        # Some conda builds keep them beside the real libraries.
        beside_libraries = self.core_library.resolve().parents[1]
        for folder in (self.folder, beside_libraries):
            if (folder / "include" / "ATen" / "autocast_mode.h").exists():
                return folder / "include"
        raise AclError(
            f"the npu device needs PyTorch's C++ headers, but {self.folder} has none; "
            "install PyTorch from its own wheel"
        )


@functools.cache
def pytorch() -> PyTorch:
    """Finds it without importing it, which takes seconds, and would load Huawei's torch_npu."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise AclError("the npu device needs PyTorch; run `pip install 'foothill[torch]'`")
    folder = Path(spec.origin).parent
    facts = runpy.run_path(str(folder / "version.py"))
    found = PyTorch(folder, facts["__version__"], facts.get("git_version", ""))
    if found.numbers < OLDEST:
        raise AclError(
            f"the npu device does not support PyTorch {found.version}; install {SUPPORTED}"
        )
    if not found.core_library.is_file():
        raise AclError(
            f"the npu device needs PyTorch's Linux libraries, and lacks {found.core_library}; "
            "install PyTorch from its own wheel"
        )
    return found


def _flags() -> list[str]:
    major, minor, _ = pytorch().numbers
    return [
        *["-O2", "-fno-plt", "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", "-DNDEBUG"],
        f"-DFOOTHILL_TORCH={major * 100 + minor}",
        *os.environ.get(_USER_FLAGS, "").split(),
    ]


def compiler_command() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["g++"], ["c++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise AclError(
        f"the npu device is compiled on first use, but there is no {chosen[0] if chosen else 'g++'}"
        f"; {COMPILER_ADVICE}"
    )


def _compile(compiler: list[str], drafts: Path, log: Path) -> bytes:
    torch, output = pytorch(), drafts / "device.so"
    # libstdc++'s newer ABI has this namespace, which then appears in the library's symbols.
    abi = b"__cxx11" in torch.core_library.read_bytes()
    command = [
        *compiler,
        *_flags(),
        f"-D_GLIBCXX_USE_CXX11_ABI={abi:d}",
        *["-I", str(_SOURCES / "light"), "-isystem", str(torch.headers)],
        *[str(_SOURCES / "device.cpp"), "-o", str(output)],
        *["-L", str(torch.folder / "lib"), "-lc10", "-ltorch_cpu"],
    ]
    try:
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return output.read_bytes()
    except subprocess.CalledProcessError as failure:
        report = failure.stderr
    except OSError as failure:
        report = str(failure).encode()
    cache.put(log, os.fsencode(f"{shlex.join(command)}\n") + report)
    suspect = f"check {_USER_FLAGS}; " if os.environ.get(_USER_FLAGS) else ""
    raise AclError(
        f"{compiler[0]} could not compile the npu device for PyTorch {torch.version} (see {log}); "
        f"{suspect}it needs a C++20 compiler, which CXX can name, and PyTorch {SUPPORTED}"
    )


def _is_sound(path: Path) -> bool:
    """A library ends with a digest of the rest. Loading a damaged one could crash the process."""
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_DIGEST_SIZE]).digest() == content[-_DIGEST_SIZE:]


def _cached_path() -> Path:
    torch = pytorch()
    sources = [path.read_bytes() for path in sorted(_SOURCES.rglob("*")) if path.is_file()]
    if not sources:
        raise AclError(f"the npu device's source is not in {_SOURCES}; reinstall foothill")
    # The size tells apart two builds of one commit, such as PyPI's and conda's.
    build = torch.commit, torch.core_library.stat().st_size, platform.machine(), platform.libc_ver()
    return cache.folder() / f"device-{torch.version}-{cache.key(sources, _flags(), build)}.so"


def is_compiled() -> bool:
    return _is_sound(_cached_path())


def library() -> Path:
    """The compiled device. If the cache lacks it, this process or another compiles it first."""
    torch, path = pytorch(), _cached_path()
    if _is_sound(path):
        return path

    compiler = compiler_command()
    with cache.writing() as drafts:
        if not _is_sound(path):
            when = "again, since the cached one is damaged" if path.exists() else "once"
            print(
                f"foothill: compiling the npu device for PyTorch {torch.version}, {when}...",
                file=sys.stderr,
                flush=True,
            )
            content = _compile(compiler, drafts, path.with_suffix(".log"))
            cache.put(path, content + hashlib.sha256(content).digest(), 0o700)
    return path
