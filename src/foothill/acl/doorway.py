"""Python's side of the C library: unpacks a C call, and passes it to the function of that name.

csrc/capi/call.h describes the packing.
"""

import ctypes
import functools
import os
import struct
from collections.abc import Callable
from typing import Any

from foothill import acl
from foothill.acl import handles, status, system
from foothill.acl.descriptors import MOST_ENTRIES
from foothill.acl.executors import Executor
from foothill.errors import MISSING, AclError

# By the letter that stands for a pointer to each.
_OUTPUTS: dict[str, Any] = {
    "H": ctypes.c_void_p,
    "L": ctypes.c_uint64,
    "I": ctypes.c_int32,
    "F": ctypes.c_float,
}


def _integers(name: str, address: int | None, count: int) -> list[int] | None:
    if count > MOST_ENTRIES:
        raise AclError(f"{name} has {count} entries; it may have {MOST_ENTRIES}")
    if not (address and count):
        return None if count else []
    if not system.is_accessible(address, 8 * count):
        raise AclError(f"{name} ({address:#x}) does not point at {count} readable integers")
    return list((ctypes.c_int64 * count).from_address(address))


def _create_tensor(*arguments: Any) -> int:
    dims, rank, dtype, strides, offset, layout, _, _, data = arguments
    shape, steps = _integers("viewDims", dims, rank), _integers("strides", strides, rank)
    return acl.aclCreateTensor(shape, dtype, steps, offset, layout, None, data)


def _init(config: int | None) -> int:
    if config and not system.is_accessible(config, 1):
        raise AclError(f"config ({config:#x}) does not point at text")
    return acl.aclInit(os.fsdecode(ctypes.string_at(config)) if config else None)


# The functions whose C arguments are not simply Python's.
_ADAPTED: dict[str, Callable[..., Any]] = {
    "aclCreateTensor": _create_tensor,
    "aclCreateIntArray": lambda *given: acl.aclCreateIntArray(_integers("value", *given)),
    "aclInit": _init,
}


@functools.cache
def _unpacker(letters: str) -> Callable[[int], tuple[Any, ...]]:
    words = struct.Struct("".join("Q" if letter in "pHLIF" else letter for letter in letters))
    memory = ctypes.c_char * words.size
    return lambda address: words.unpack(memory.from_address(address))


def _output(function: str, letter: str, address: int) -> Any:
    if system.is_accessible(address, ctypes.sizeof(_OUTPUTS[letter]), write=True):
        return _OUTPUTS[letter].from_address(address)
    name = "the pointer to the result"
    if function.startswith("aclnn"):
        name = "workspaceSize" if letter == "L" else "executor"
    if not address:
        raise AclError(f"{name} is null; it must point at a variable", MISSING)
    raise AclError(f"{name} ({address:#x}) is not writable; it must point at a variable")


def _call(name: str, letters: str, words: int) -> int:
    inputs, outputs = [], []
    for letter, value in zip(letters, _unpacker(letters)(words), strict=True):
        if letter in _OUTPUTS:
            outputs.append(_output(name, letter, value))
        else:
            inputs.append(value or None if letter == "p" else value)
    result = (_ADAPTED.get(name) or getattr(acl, name))(*inputs)
    if not outputs:
        return int(result or 0)
    *results, code = result
    if code == acl.ACL_SUCCESS:
        results = [handles.publish(r) if isinstance(r, Executor) else r for r in results]
        for output, value in zip(outputs, results, strict=True):
            output.value = value
    return int(code)


def _enter(function: bytes, letters: bytes, words: int, buffer: int, capacity: int) -> int:
    """A failure's message goes into `buffer`."""
    name, earlier = function.decode(), status.recent()
    try:
        result = _call(name, letters.decode(), words)
    except Exception as failure:
        code = status.report(name, failure)
        result = 0 if name.startswith("aclCreate") else code
    if (message := status.recent()) and message is not earlier:
        text = message.encode(errors="replace")[: capacity - 1] + b"\0"
        ctypes.memmove(buffer, text, len(text))
    return result


_WORD, _TEXT = ctypes.c_uint64, ctypes.c_char_p
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, _TEXT, _TEXT, _WORD, _WORD, _WORD)(_enter)


def connect(slot: int) -> None:
    """Stores the entry point at the address that the library gives."""
    ctypes.c_void_p.from_address(slot).value = ctypes.cast(_ENTRY, ctypes.c_void_p).value
