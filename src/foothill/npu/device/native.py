"""The compiled part, as Python sees it: a few C functions, and operators in a private namespace."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch

from foothill.core.errors import AclError
from foothill.npu.device import build

# device.cpp defines its operators when the device is registered.
operators = torch.ops._foothill_npu

AccountValues = ctypes.c_int64 * 7

# The result's type, and then the arguments'. Each name follows "foothill_npu_".
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "register": (ctypes.c_char_p, [ctypes.c_int64]),
    "backward_has_run": (ctypes.c_bool, []),
    "is_capturing": (ctypes.c_bool, []),
    "state": (ctypes.c_int, []),
    "release": (None, [ctypes.c_int64]),
    "fail_at_exit": (None, []),
    "drain": (None, []),
    "set_device_count": (None, [ctypes.c_int]),
    "read_account": (None, [ctypes.c_int, AccountValues]),
    "reset_peaks": (None, [ctypes.c_int]),
    "reset_totals": (None, [ctypes.c_int]),
}
# These keep the GIL. They use Python objects, or are quicker than releasing it.
_WITH_THE_GIL: dict[str, tuple[Any, ...]] = {
    "run_fused": (ctypes.py_object, ctypes.py_object),
    "is_in_fused_call": (ctypes.c_bool,),
    "prepare_repeats": (ctypes.c_void_p, ctypes.py_object),
}


@functools.cache
def functions() -> ctypes.CDLL:
    """Loads the library, which changes nothing in PyTorch. Its calls release the GIL."""
    path = build.library()
    try:
        library = ctypes.CDLL(str(path))
    except OSError as failure:
        raise AclError(
            f"cannot load the npu device ({failure}); delete that file to have it compiled again, "
            "or set XDG_CACHE_HOME to a folder from which programs may run"
        ) from None
    for name, (result, arguments) in _SIGNATURES.items():
        function = library[f"foothill_npu_{name}"]
        function.restype, function.argtypes = result, arguments
        setattr(library, name, function)
    for name, types in _WITH_THE_GIL.items():
        setattr(library, name, ctypes.PYFUNCTYPE(*types)((f"foothill_npu_{name}", library)))
    return library


@functools.cache
def library_for(namespace: str) -> torch.library.Library:
    """Where Python kernels are registered. Cached, since they last only as long as it does."""
    return torch.library.Library(namespace, "IMPL")


def implement(name: str, kernel: Callable[..., Any]) -> None:
    """Gives a kernel to one of the private operators that C++ calls."""
    library_for("_foothill_npu").impl(name, kernel, "CompositeExplicitAutograd")
