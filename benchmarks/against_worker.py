"""One side of against.py. It uses only foothill's public functions, so any version can run it."""

import functools
import hashlib
import inspect
import pickle
import sys
import timeit

import numpy as np

import foothill

SAMPLE_SECONDS = 0.02
calls = {}


def load(name, arrays, others):
    """Returns a digest of the results, or None if this version lacks the function."""
    calls.clear()
    if not (function := getattr(foothill, name, None)):
        return None
    # The copy gets its memory from NumPy, as a user's array does.
    arguments = others | {
        name: np.ndarray(shape, dtype, base.copy("K").ravel("K").view(np.uint8), offset, strides)
        for name, (base, shape, dtype, offset, strides) in arrays.items()
    }
    calls["fresh"] = calls["preallocated"] = functools.partial(function, **arguments)
    result = calls["fresh"]()
    if "out" in inspect.signature(function).parameters:
        calls["preallocated"] = functools.partial(calls["fresh"], out=result)
    results = result if isinstance(result, tuple) else [result]
    return [hashlib.sha1(result.tobytes()).digest() for result in results if result is not None]


def time(outputs):
    """The first sample is thrown away, since the other process's threads spin for a while."""
    seconds = timeit.timeit(calls[outputs], number=1)
    for _ in range(2):
        repeats = max(round(SAMPLE_SECONDS / seconds), 1)
        seconds = timeit.timeit(calls[outputs], number=repeats) / repeats
    return seconds


if __name__ == "__main__":
    while sys.stdin.buffer.peek():
        request, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump({"load": load, "time": time}[request](*arguments), sys.stdout.buffer)
        sys.stdout.flush()
