import itertools

import ml_dtypes
import numpy as np
from acl.records.record import ELEMENTWISE, integers, normal, output, record, sample
from support import F16, F64, FLOATS


def of_two_tensors(**scalars):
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


@record("aclnnAdd", lambda self, other, alpha: self + alpha * other, ELEMENTWISE)
def add():
    # llama.cpp's alpha is a float, even beside integers.
    yield from of_two_tensors(alpha=3.0)
    usual = next(of_two_tensors(alpha=-0.25))
    yield usual.but("a fraction for alpha")
    ones = np.ones(4, np.int64)
    whole = usual.but("a long alpha", self=ones, other=ones, alpha=2**60 + 1, out=ones * 0)
    yield whole
    yield whole.refused("alpha is 0.5", alpha=0.5)
    yield whole.refused("alpha is nan", alpha=np.nan)


@record("aclnnMul", lambda self, other: self * other, ELEMENTWISE)
def mul():
    yield from of_two_tensors()
    special = np.array([np.inf, np.nan, 0, 6e4], F16)
    yield sample("past float16's range", self=special, other=special[[2, 3, 3, 3]], out=output(4))
