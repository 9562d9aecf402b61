"""Sends each kernel launch of a test run to replay.cpp, which must leave the same bytes."""

import ctypes
import hashlib
import shlex
import struct
import subprocess
from contextlib import contextmanager
from enum import Enum
from types import SimpleNamespace

import numpy as np
import pytest

from foothill import AclError, _native
from foothill.backends import cpu
from foothill.core import dtypes

# In the order of replay.cpp's cases.
KERNELS = [
    *("AddRmsNormQuant", "Upsample", "ExpSegsum", "ExpSegsumBackward", "Norm", "PrefixNorms"),
    *("HiFloat8", "DynamicQuant", "RmsNormBackward", "Swiglu", "SwigluBackward", "Rotary"),
    *("Int8Product", "Dequantize", "IndexedCopy", "Attention", "FloatProduct", "Elementwise"),
]


class Part:
    """A piece of a plan, which remembers what it was made from."""

    def __init__(self, name, fields):
        self.name, self.fields = name, fields
        self.native = getattr(_native, name)(*map(native_form, fields))


def native_form(value):
    if isinstance(value, list):
        return list(map(native_form, value))
    return value.native if isinstance(value, Part) else value


def encode(value):
    match value:
        case Part():
            return b"".join(map(encode, value.fields))
        case tuple():
            return b"".join(map(encode, value))
        case list() | np.ndarray():
            return encode((len(value), *value))
        case None:
            return encode(False)
        case str():
            return b""
        case float():
            return struct.pack("d", value)
    return struct.pack("q", value.value if isinstance(value, Enum) else int(value))


def extent(element, axes):
    """The bytes that an operand spans, from its address."""
    if any(size == 0 for size, _ in axes):
        return None
    reaches = [(size - 1) * stride for size, stride in axes]
    last = dtypes.SIZES[element.name]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + last


def matrix_extent(matrix):
    element, rows, columns = matrix.fields
    return extent(element, rows.fields[0] + columns.fields[0])


def volume_extent(volume, depth, height):
    element, batch, depth_stride, height_stride, line = volume.fields
    planes = [(depth, depth_stride), (height, height_stride)]
    return extent(element, batch.fields[0] + planes + line.fields[0])


def attention_extents(operands, sequences, key_heads, group, scale, paging, is_backward):
    ends = [(b + 1, i + m, j + n) for b, i, m, j, n, *_ in (part.fields for part in sequences)]
    batch, queries, keys = map(max, zip(*ends, strict=True))
    by_key = (paging.fields[1], key_heads, paging.fields[2]) if paging else (batch, key_heads, keys)

    def of(name, heads):
        element, *strides, columns = heads.fields
        sizes = by_key if "key" in name or "value" in name else (batch, key_heads * group, queries)
        return extent(element, [*zip(sizes, strides, strict=True), *columns.fields[0]])

    named = zip(cpu.ATTENTION_OPERANDS, operands, strict=True)
    table = paging and matrix_extent(paging.fields[0])
    return [*(heads and of(name, heads) for name, heads in named), table]


def extents(name, fields):
    if name == "Attention":
        return attention_extents(*fields)
    if name == "Upsample":
        source, target, *spans = fields[:4]
        ends = [span.fields[1] for span in spans]
        reads = volume_extent(source, *(int(end[-1]) for end in ends))
        return [reads, volume_extent(target, *map(len, ends))]
    if name == "Int8Product":
        rows, depth, width, stride, is_transposed = fields
        lines, length = (width, depth) if is_transposed else (depth, width)
        return [(0, rows * depth), (0, (lines - 1) * stride + length), (0, 4 * rows * width)]
    if name == "PrefixNorms":
        return [matrix_extent(fields[0]), (0, 8 * fields[1]), (0, 4 * fields[1])]
    matrices = (
        fields[0] if type(fields[0]) is list else [field for field in fields if type(field) is Part]
    )
    return [matrix and matrix_extent(matrix) for matrix in matrices]


def merged(ranges):
    blocks = []
    for low, high in sorted(ranges):
        if blocks and low < blocks[-1][1]:
            low, high = blocks[-1][0], max(high, blocks.pop()[1])
        blocks.append((low, high))
    return blocks


class Driver:
    def __init__(self, process):
        self.process, self.seen = process, set()
        self.isas = [_native.Isa(int(word)) for word in process.stdout.readline().split()]
        assert _native.Isa.neon in self.isas

    def kernel(self, name, fields):
        run, spans = Part(name, fields).native, extents(name, fields)
        isas, fields = self.isas, list(fields)
        if type(fields[0]) is list:  # the operands are optional
            fields[0] = [operand and (True, operand) for operand in fields[0]]
        if name in ("AddRmsNormQuant", "DynamicQuant"):  # epsilon may be an int
            fields[1] = float(fields[1])
        if name == "Attention":
            fields[4:6] = float(fields[4]), fields[5] and (True, fields[5])
        if name in ("Attention", "FloatProduct"):  # NEON adds as AVX2 does, and the baselines agree
            is_fused = _native.active_isa() != _native.Isa.baseline
            isas = [_native.Isa.neon if is_fused else _native.Isa.baseline]
        plan = encode((KERNELS.index(name), *fields))
        return lambda *addresses: self.launch(run, plan, spans, addresses, isas)

    def launch(self, run, plan, spans, addresses, isas):
        ranges = [s and (a + s[0], a + s[1]) for a, s in zip(addresses, spans, strict=False)]
        blocks = merged(extent for extent in ranges if extent and extent[0] < extent[1])

        def contents():
            return [ctypes.string_at(low, high - low) for low, high in blocks]

        def place(address, span):
            inside = (i for i, (low, high) in enumerate(blocks) if span and low <= address < high)
            return next(((i, address - blocks[i][0]) for i in inside), (-1, 0))

        request = [plan, encode(len(blocks))]
        for (low, high), before in zip(blocks, contents(), strict=True):
            request += [encode((low % 64, high - low)), before]
        request.append(encode(list(map(place, addresses, ranges))))
        try:
            run(*addresses)
        except AclError:
            self.expect(b"".join(request), b"".join([b"\1", *contents()]), isas)
            raise
        self.expect(b"".join(request), b"".join([b"\0", *contents()]), isas)

    def expect(self, request, expected, isas):
        if (key := hashlib.sha256(request + expected).digest()) in self.seen:
            return
        self.process.stdin.write(request)
        self.process.stdin.flush()
        replies = {isa: self.process.stdout.read(len(expected)) for isa in self.isas}
        differing = [isa.name for isa in isas if replies[isa] != expected]
        assert not differing, f"other bytes on Arm's {differing}"
        self.seen.add(key)


@contextmanager
def replaying_on(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(shlex.split(command), **pipes) as process:
        driver, stand_in = Driver(process), SimpleNamespace(**vars(_native))
        for name in ("Axes", "Matrix", "Volume", "Spans", "Heads", "AttentionSequence", "Paging"):
            setattr(stand_in, name, lambda *fields, name=name: Part(name, fields))
        for name in KERNELS:
            setattr(stand_in, name, lambda *fields, name=name: driver.kernel(name, fields))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cpu, "_native", stand_in)
            yield
    assert driver.seen, "no launch was replayed"
