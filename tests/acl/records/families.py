"""The samples that many operators share."""

import itertools

import ml_dtypes
import numpy as np
from acl.records.record import integers, normal, output, sample, uniform
from support import BF16, F16, F32, F64, FLOATS

E4M3 = np.dtype(ml_dtypes.float8_e4m3fn)


def of_one_tensor(gives_fractions=False, span=(-4, 4), **scalars):
    """Of (self, out) with mixed types. The values of self lie in `span`."""

    def typed(source, out):
        return sample(
            f"{np.dtype(source)} into {np.dtype(out)}",
            self=uniform(*span, 3, 7, dtype=source),
            out=output(3, 7, dtype=out),
            **scalars,
        )

    yield (usual := typed(F32, F32))
    for types in (F16, F16), (BF16, BF16), (F64, F64), (F16, F32), (F32, BF16), ("int8", F32):
        yield typed(*types)
    whole = typed("int16", "int16")
    yield whole.refused("out is int16") if gives_fractions else whole
    yield usual.but("one number", self=uniform(*span), out=output())
    yield usual.but("empty", self=normal(0, 7), out=output(0, 7))
    yield usual.refused("out has shape (7, 3)", out=output(7, 3))
    yield usual.refused("out is int32", out=output(3, 7, dtype="int32"))
    yield usual.refused("self is float8_e4m3fn", self=normal(3, 7, dtype=E4M3))


def of_two_tensors(gives_fractions=False, **scalars):
    """The samples that every operator of (self, other, out) with mixed types shares."""
    usual = sample("a matrix", self=normal(3, 5), other=normal(3, 5), out=output(3, 5), **scalars)

    def typed(make, first, second, out, **options):
        return usual.but(
            f"{np.dtype(first)} and {np.dtype(second)} into {np.dtype(out)}",
            self=make(3, 5, dtype=first, **options),
            other=(normal if np.dtype(second) in FLOATS else make)(3, 5, dtype=second, **options),
            out=output(3, 5, dtype=out),
        )

    yield usual
    for types in itertools.product(FLOATS, repeat=3):
        yield typed(normal, *types)
    yield typed(normal, F64, F16, F64)
    yield typed(integers, "int8", F16, "float32")
    yield typed(integers, "int32", "float32", "float32")
    yield typed(integers, "int8", "int16", F16)
    if gives_fractions:
        yield typed(integers, "int8", "uint8", "int32").refused("out is int32")
    else:
        yield typed(integers, "int8", "uint8", "int32")
        yield typed(integers, "int16", "int16", "int8")
        yield typed(integers, "uint16", "uint32", "uint64")
        yield typed(integers, "int64", "int64", "int64", bound=2**62)
    yield usual.but("broadcast", self=normal(3, 1), other=normal(5))
    yield usual.but("one number", self=normal(), other=normal(), out=output())
    yield usual.but("a wider 0-d tensor", self=normal(3, 5, dtype=F16), other=normal())
    yield usual.but("8 dimensions", self=normal(*[2] * 8), other=normal(2), out=output(*[2] * 8))
    yield usual.but("empty", self=normal(0, 5), other=normal(1, 5), out=output(0, 5))
    yield usual.refused("self has shape (3, 5) and other has shape (3,)", other=normal(3))
    yield usual.refused("out has shape (5, 3)", out=output(5, 3))
    yield usual.refused("out has shape (3, 5)", self=normal(5), other=normal(5))
    yield usual.refused("out is int32; since self is float32", out=output(3, 5, dtype="int32"))
    yield usual.refused("other is float8_e5m2", other=normal(5, dtype=ml_dtypes.float8_e5m2))
    yield usual.refused("other is complex64", other=normal(5, dtype="complex64"))
    yield usual.refused("other is byte-swapped", other=normal(5, dtype=">f4"))


def of_any_type(usual):
    """Of an operator that only moves the elements of self, from its usual call in float32."""
    source, out = usual.arguments["self"].shape, usual.arguments["out"].shape
    yield usual
    for dtype in BF16, E4M3:
        yield usual.but(
            dtype.name, self=normal(*source, dtype=dtype), out=output(*out, dtype=dtype)
        )
    for dtype in "bool", "int8", "uint16", "int64":
        whole = integers(*source, dtype=dtype, bound=2**62)
        yield usual.but(dtype, self=whole, out=output(*out, dtype=dtype))
    yield usual.but("rounded", out=output(*out, dtype=F16))
    yield usual.refused("out is int32", out=output(*out, dtype="int32"))
    yield usual.refused("out has shape", out=output(2, *out))
