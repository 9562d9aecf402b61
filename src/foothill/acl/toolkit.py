"""The home folder: headers, libraries and a record of this Python, laid out as a toolkit is."""

import hashlib
import os
import shlex
import sys
from pathlib import Path

from foothill import _native
from foothill.core import files
from foothill.core.errors import AclError

LIBRARIES = ("ascendcl", "nnopbase", "opapi", "acl_op_compiler")

# All names link to this one file, so they share one state.
_SONAME = "libfoothill_acl.so"
_INSTALLED = Path(_native.__file__).parent

NO_SHARED_PYTHON = (
    f"{sys.executable} has no shared library, which a C program needs to start it; install "
    f"libpython3.{sys.version_info.minor} (Debian, Ubuntu) or python3-libs (Fedora, openEuler), or "
    "use a Python that was built with --enable-shared"
)


def python_library() -> str | None:
    from find_libpython import find_libpython

    path: str | None = find_libpython()
    return path if path and not path.endswith(".a") else None


def _record() -> bytes:
    """What csrc/capi/home.cpp reads. PYTHONPATH is kept only if foothill is found through it."""
    search_path = [
        os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p
    ]
    if str(_INSTALLED.parent) not in search_path:
        search_path = []
    lines = ["foothill home 1", python_library() or "", sys.executable, *search_path]
    return os.fsencode("\n".join(lines) + "\n")


def _link(path: Path, target: Path) -> None:
    if not (path.is_symlink() and path.readlink() == target):
        files.replace(path, lambda draft: draft.symlink_to(target))


def _write(path: Path, contents: bytes, mode: int) -> None:
    def write(draft: Path) -> None:
        draft.write_bytes(contents)
        draft.chmod(mode)

    if not (path.exists() and path.read_bytes() == contents):
        files.replace(path, write)


def _fill(folder: Path, record: bytes) -> None:
    """Links, so that programs which are already built follow an upgrade."""
    (folder / "lib64").mkdir(parents=True, exist_ok=True)
    _link(folder / "include", _INSTALLED / "include")
    for name in (_SONAME, *(f"lib{library}.so" for library in LIBRARIES)):
        _link(folder / "lib64" / name, _INSTALLED / "lib" / _SONAME)
    _write(folder / "python.txt", record, 0o644)
    # Build scripts ask it which chip to compile for.
    python = shlex.quote(sys.executable)
    script = f'#!/bin/sh\nFOOTHILL_NPU_DEVICES=1 exec {python} -m foothill.npu.device.smi "$@"\n'
    (folder / "bin").mkdir(exist_ok=True)
    _write(folder / "bin" / "npu-smi", os.fsencode(script), 0o755)


def home() -> Path:
    """Inside the environment if that is writable, and otherwise among the user's data."""
    name = hashlib.sha256(os.fsencode(f"{sys.prefix}\n{_INSTALLED}")).hexdigest()[:8]
    user_data = Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"))
    record, failures = _record(), []
    for root in (Path(sys.prefix, "share"), user_data):
        try:
            _fill(folder := root.absolute() / "foothill" / name, record)
        except OSError as failure:
            failures.append(str(failure))
        else:
            return folder
    raise AclError(
        f"cannot make the home ({'; '.join(failures)}); set XDG_DATA_HOME to a writable folder"
    )


def compiler_flags(folder: Path) -> list[str]:
    return [f"-I{folder / 'include'}"]


def linker_flags(folder: Path) -> list[str]:
    libraries = folder / "lib64"
    return [
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
        *(f"-l{name}" for name in LIBRARIES),
        "-lm",
    ]
