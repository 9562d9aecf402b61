"""Data, memory layouts and assertions that the tests share."""

import ctypes
import mmap
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import foothill
from foothill.catalog import RECORDS
from foothill.core.tensor import is_pytorch

# tests/install.sh runs some of the tests without it. Then that name finds only tests/torch.
if HAS_PYTORCH := bool(getattr(find_spec("torch"), "origin", None)):
    import torch

ROOT = Path(__file__).parents[2]

BF16 = np.dtype(ml_dtypes.bfloat16)
F16, F32, F64 = map(np.dtype, ["float16", "float32", "float64"])
FLOATS = [F16, BF16, F32]
QUANTIZED = {
    "int8": np.int8,
    "hifloat8": np.uint8,
    "float8_e5m2": ml_dtypes.float8_e5m2,
    "float8_e4m3fn": ml_dtypes.float8_e4m3fn,
}


ON_TRITON = os.environ.get("FOOTHILL_BACKEND") == "triton"


def sized(full, interpreted):
    """Triton's interpreter takes tens of milliseconds for each program of a launch."""
    return interpreted if os.environ.get("TRITON_INTERPRET") == "1" else full


def thorough(full, quick):
    """`make test-all` takes the full size."""
    return full if os.environ.get("FULL_TESTS") else quick


def normal(shape, dtype=F32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def uniform(shape, low, high, dtype=F32, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def bits(array):
    array = to_numpy(array) if is_pytorch(array) else np.asarray(array)
    return array.view(f"u{array.itemsize}")


def to_torch(array):
    """Shares the memory."""
    if is_pytorch(array):
        return array
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def to_numpy(tensor):
    raw = tensor.detach().view(getattr(torch, f"int{8 * tensor.element_size()}")).numpy()
    return raw.view(str(tensor.dtype).removeprefix("torch."))


def assert_same_bytes(actual, expected):
    if isinstance(expected, tuple | list):
        for one, other in zip(actual, expected, strict=True):
            assert_same_bytes(one, other)
    elif expected is None:
        assert actual is None
    else:
        np.testing.assert_array_equal(bits(actual), bits(expected), strict=True)


@contextmanager
def refused(*words, code=161002):
    with pytest.raises(foothill.AclError) as refusal:
        yield
    assert refusal.value.code == code
    for word in words:
        assert word in str(refusal.value)


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, **options)


# Each operator's accuracy clause, under its name.
accuracy = SimpleNamespace(**{name: record.accuracy for name, record in RECORDS.items()})


def run_python(source, **environment):
    """Returns what a fresh interpreter prints."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=thorough(900, 240),
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


GUARD = 0xA5
MAP_NORESERVE = 0x4000


def _guarded(shape, dtype, shift=0):
    """An array inside a buffer of guard bytes, which is its `base`."""
    buffer = np.full(int(np.prod(shape)) * dtype.itemsize + 256, GUARD, np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=128 + shift)


def _fenced(shape, dtype, at_end):
    """An array beside a page that faults when it is touched."""
    size, page = int(np.prod(shape)) * dtype.itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    pages = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        address = ctypes.c_void_p(pages.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    return np.ndarray(shape, dtype, pages, offset=page + (inner - size) * at_end)


def _swapped_leading(shape, dtype):
    if len(shape) < 3:
        return _guarded(shape, dtype)
    return _guarded((shape[1], shape[0], *shape[2:]), dtype).swapaxes(0, 1)


# Each makes an uninitialised array of a shape and type.
GUARDED_LAYOUTS = {
    "contiguous": _guarded,
    "one element in": lambda s, t: _guarded(s, t, t.itemsize),
    "one byte in": lambda s, t: _guarded(s, t, 1),
    "columns sliced": lambda s, t: _guarded((*s[:-1], s[-1] + 5), t)[..., 2:-3],
    "rows stepped": lambda s, t: _guarded((2 * s[0], *s[1:]), t)[::2],
    "columns stepped": lambda s, t: _guarded((*s[:-1], 3 * s[-1]), t)[..., ::3],
    "transposed": lambda s, t: _guarded(s[::-1], t).T,
    "last two swapped": lambda s, t: (
        _guarded((*s[:-2], s[-1], s[-2]), t).swapaxes(-1, -2) if len(s) > 1 else _guarded(s, t)
    ),
    "first two swapped": _swapped_leading,
    "reversed": lambda s, t: np.flip(_guarded(s, t)),
}
LAYOUTS = {
    **GUARDED_LAYOUTS,
    "before a fence": lambda s, t: _fenced(s, t, True),
    "after a fence": lambda s, t: _fenced(s, t, False),
}


def laid_out(array, layout):
    copy = LAYOUTS[layout](array.shape, array.dtype)
    copy[...] = array
    return copy


def assert_guards_intact(array):
    """Spends the array: its own elements become guard bytes too."""
    array[...] = np.full(array.itemsize, GUARD, np.uint8).view(array.dtype)[0]
    root = array
    while root.base is not None:
        root = root.base
    assert (root == GUARD).all()
