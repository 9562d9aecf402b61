"""Python's side of the C library: unpacks a C call, and passes it to the function of that name.

csrc/capi/call.h describes the packing. A repeated call does not come here: see fast_path.py.
"""

import ctypes
import functools
import mmap
import os
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from foothill import acl
from foothill._native import acl as native
from foothill.acl import descriptors, fast_path, pytorch_loading, status
from foothill.acl.descriptors import MOST_ENTRIES, MOST_TENSORS
from foothill.acl.executors import Executor
from foothill.acl.runtime import handles, interrupts, queues, system
from foothill.core.errors import MISSING, AclError

# The type of each kind of result that C returns through a pointer, by its letter in call.h.
_OUTPUTS: dict[str, Any] = {
    "H": ctypes.c_void_p,
    "L": ctypes.c_uint64,
    "I": ctypes.c_int32,
    "F": ctypes.c_float,
}


def _elements(
    name: str, address: int | None, count: int, dtype: Any, most: int
) -> list[Any] | None:
    """A copy of a C array. None stands for a null pointer to some elements."""
    if count > most:
        raise AclError(f"{name} has {count} entries; it may have {most}")
    if not (address and count):
        return None if count else []
    size = count * np.dtype(dtype).itemsize
    if not system.is_accessible(address, size):
        raise AclError(f"{name} ({address:#x}) does not point at {count} readable values")
    return list(np.frombuffer(ctypes.string_at(address, size), dtype).tolist())


def _integers(name: str, address: int | None, count: int) -> list[int] | None:
    return _elements(name, address, count, np.int64, MOST_ENTRIES)


def _create_tensor(*arguments: Any) -> int:
    """Once its layout has passed, C++ makes this tensor and any other with that layout."""
    dims, rank, dtype, strides, offset, layout, _, _, data, words = arguments
    shape, steps = _integers("viewDims", dims, rank), _integers("strides", strides, rank)
    handles.require_open()
    descriptors.tensor_of(shape, dtype, steps, offset, layout, data)
    return native.create(native.Kind.tensor, words)


def _create_scalar(address: int | None, dtype: int) -> int:
    (value,) = _elements("value", address, 1, descriptors.scalar_type(dtype), 1) or [None]
    return acl.aclCreateScalar(value, dtype)


def _create_tensor_list(address: int | None, count: int) -> int:
    return acl.aclCreateTensorList(_elements("value", address, count, np.uint64, MOST_TENSORS))


def _memory_properties(address: int | None) -> acl.aclrtPhysicalMemProp | None:
    fields = _elements("prop", address, 8, np.int32, 8)
    # After five 32-bit fields come padding, and then the two halves of `reserve`.
    return acl.aclrtPhysicalMemProp._make([*fields[:5], fields[6] | fields[7]]) if fields else None


@functools.cache
def _lasting_text(text: str) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(text.encode())


class _UnreadableText(int):
    """Stands for a bad char*. The function that gets it refuses it, under the argument's name."""

    def __repr__(self) -> str:
        return f"{self:#x}, which points at no readable string"


def _text(address: int) -> str | _UnreadableText:
    """Reads a page at a time, since a string with no end may run into unmapped memory."""
    start = address
    while system.is_accessible(start, size := mmap.PAGESIZE - start % mmap.PAGESIZE):
        if 0 in (ctypes.c_uint8 * size).from_address(start):
            return os.fsdecode(ctypes.string_at(address))
        start += size
    return _UnreadableText(address)


# How each kind of pointer becomes a Python argument, by its letter. A null one becomes None.
_POINTERS: dict[str, Callable[[int], Any]] = {"p": int, "S": descriptors.ScalarHandle, "s": _text}

# These have a pointer to values in C, where the Python function has the values.
_ADAPTED: dict[str, Callable[..., Any]] = {
    "aclCreateTensor": _create_tensor,
    "aclCreateIntArray": lambda *given: acl.aclCreateIntArray(_integers("value", *given)),
    "aclCreateScalar": _create_scalar,
    "aclCreateTensorList": _create_tensor_list,
    "aclrtGetSocName": lambda: ctypes.addressof(_lasting_text(acl.aclrtGetSocName())),
    "aclrtMemGetAllocationGranularity": lambda prop, option: acl.aclrtMemGetAllocationGranularity(
        _memory_properties(prop), option
    ),
    "aclrtMallocPhysical": lambda size, prop, flags: acl.aclrtMallocPhysical(
        size, _memory_properties(prop), flags
    ),
}


@functools.cache
def _unpacker(letters: str) -> Callable[[int], tuple[Any, ...]]:
    words = struct.Struct("".join(letter if letter in "qQd" else "Q" for letter in letters))
    memory = ctypes.c_char * words.size
    return lambda address: words.unpack(memory.from_address(address))


def _output(function: str, letter: str, address: int) -> Any:
    if system.is_accessible(address, ctypes.sizeof(_OUTPUTS[letter]), write=True):
        return _OUTPUTS[letter].from_address(address)
    name = "the pointer to the result"
    if function.endswith("GetWorkspaceSize"):
        name = "workspaceSize" if letter == "L" else "executor"
    if not address:
        raise AclError(f"{name} is null; it must point at a variable", MISSING)
    raise AclError(f"{name} ({address:#x}) is not writable; it must point at a variable")


def _call(name: str, letters: str, words: int) -> int:
    inputs, outputs = [], []
    for letter, value in zip(letters, _unpacker(letters)(words), strict=True):
        if letter in _OUTPUTS:
            outputs.append(_output(name, letter, value))
        elif letter in _POINTERS:
            inputs.append(_POINTERS[letter](value) if value else None)
        else:
            inputs.append(value)
    if name == "aclCreateTensor":
        inputs.append(words)
    result = (_ADAPTED.get(name) or getattr(acl, name))(*inputs)
    if not outputs:
        return int(result or 0)
    *results, code = result
    if code == acl.ACL_SUCCESS:
        if isinstance(results[-1], Executor):
            results[-1] = fast_path.publish(results[-1], name, letters, words)
        for output, value in zip(outputs, results, strict=True):
            output.value = value
    return int(code)


class _Reply(ctypes.Structure):
    """`Reply` in csrc/capi/interpreter.h.

    The answer is written here, and not returned, so that it survives a signal handler that raises.
    """

    _fields_ = (
        ("result", ctypes.c_int64),
        ("fast_path", ctypes.c_void_p),
        ("has_begun", ctypes.c_bool),
        ("has_ended", ctypes.c_bool),
        ("has_pytorch", ctypes.c_bool),
        ("is_routine", ctypes.c_bool),
        ("message", ctypes.c_char * 1024),
    )


def _answer(name: str, letters: str, words: int, reply: _Reply) -> None:
    reply.has_begun, earlier = True, status.recent()
    # llama.cpp, for one, calls aclInit for each of its back ends, and ignores the status.
    reply.fast_path, reply.is_routine = fast_path.ADDRESS, name == "aclInit" and handles.is_open()
    try:
        reply.result = _call(name, letters, words)
    except Exception as failure:
        if interrupts.is_arriving():
            raise
        code = status.report(name, failure)
        reply.result = 0 if name.startswith("aclCreate") else code
    if (message := status.recent()) and message is not earlier:
        reply.message = message.encode(errors="replace")[: _Reply.message.size - 1]
    reply.has_pytorch, reply.has_ended = pytorch_loading.is_loaded, True


def enter(function: str, letters: str, words: int, reply: int) -> None:
    """Raises only what a signal handler raises. The library passes that on once it has returned."""
    interrupts.uninterrupted(_answer, function, letters, words, _Reply.from_address(reply))


# csrc/capi/interpreter.cpp calls these as the program ends.
on_last_caller_ending = queues.end_threads
on_main_thread_exit = pytorch_loading.finish_and_end
on_any_exit = pytorch_loading.end
