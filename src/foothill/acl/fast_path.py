"""Python's side of the C library's fast path, which is in csrc/acl.

C++ holds a C program's descriptors as plain words. When Python has accepted a first phase, C++
keeps its plan under those words, and answers the same call by itself from then on. It launches a
plan only if its memory is still there and no other stream can be in the way. Every other case,
and so every refusal, comes to Python, which makes the objects that it needs from C++'s words.
"""

import itertools

import numpy as np

from foothill._native import acl as native
from foothill.acl import descriptors
from foothill.acl.datatypes import DTYPES
from foothill.acl.executors import Executor
from foothill.acl.runtime import handles, hazards, queues
from foothill.core import dtypes, products


def _integers(words: bytes) -> list[int]:
    return list(np.frombuffer(words, np.int64).tolist())


def _tensor(words: bytes) -> descriptors.Tensor:
    rank, dtype, offset, layout, *axes, data = _integers(words)
    return descriptors.tensor_of(
        axes[:rank], dtype, axes[rank:] or None, offset, layout, data % 2**64
    )


def _scalar(words: bytes) -> descriptors.Scalar:
    (dtype,) = _integers(words[:8])
    (value,) = np.frombuffer(words[8:], descriptors.scalar_type(dtype)).tolist()
    return descriptors.Scalar(int(value) if isinstance(value, bool) else value)


handles.RESTORERS |= {
    native.Kind.tensor: _tensor,
    native.Kind.scalar: _scalar,
    native.Kind.int_array: lambda words: descriptors.IntArray(tuple(_integers(words))),
    native.Kind.tensor_list: lambda words: descriptors.TensorList(tuple(_integers(words))),
}

# Of C++'s FastPath. A scalar of any other type than these comes to Python, to be refused.
ADDRESS = native.fast_path(
    products.chosen_in_context,
    descriptors.MOST_ENTRIES,
    descriptors.MOST_TENSORS,
    {code: dtypes.SIZES[name] for code, name in DTYPES.items() if name in descriptors.SCALAR_TYPES},
)


_plans_made = itertools.count(1)


def publish(executor: Executor, function: str, letters: str, words: int) -> int:
    """A handle for the executor that this C call has made. C++ keeps the call if it can."""
    with handles.lock:
        handles.require_open()
        task, violates_a_limit = executor.call()
        handle = 0
        if not violates_a_limit and not task.outsider():
            plan, size = task.plan(), executor.workspace_bytes
            handle = native.keep_call(function, letters, words, plan, executor, size)
            # A stream that is never synchronised would otherwise hold every plan that it has run.
            if next(_plans_made) % native.MOST_CALLS == 0:
                for stream in handles.every(queues.Stream):
                    hazards.learn_launches(stream)
        return handle or handles.publish(executor)
