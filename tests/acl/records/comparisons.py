import numpy as np
from acl.records.families import E4M3, of_one_tensor
from acl.records.record import (
    EXACT,
    in_place,
    integers,
    normal,
    output,
    record,
    record_both,
    sample,
)
from support import F16, F32


@record_both("aclnnEqTensor", lambda self, other: self == other, EXACT)
def equal():
    def typed(first, second, out):
        return sample(
            f"{np.dtype(first)} and {np.dtype(second)} into {np.dtype(out)}",
            self=integers(3, 8, dtype=first, bound=2),
            other=integers(3, 8, dtype=second, bound=2),
            out=output(3, 8, dtype=out),
        )

    yield (usual := typed("int32", "int32", "int32"))
    for types in (F32, F32, F32), (F16, "int8", "bool"), ("uint8", "int8", F16):
        yield typed(*types)
    yield usual.but("broadcast", other=integers(8, dtype="int32", bound=2))
    near = np.int64([2**60, 2**60 + 1])
    yield usual.but("long integers", self=near, other=near[:1], out=output(2, dtype="int64"))
    special = np.float32([np.nan, np.inf, 0, 0.5])
    yield usual.but("special values", self=special, other=special * [1, 1, -1, 0], out=output(4))
    yield usual.but("empty", self=normal(0, 3, 8), out=output(0, 3, 8))
    yield usual.refused("other has shape (3,)", other=normal(3))
    yield usual.refused("other is uint64", other=integers(8, dtype="uint64"))


@record("aclnnGtScalar", lambda self, other: self > other, EXACT)
def greater():
    usual = sample("a step", self=normal(3, 5), other=0.0, out=output(3, 5))
    yield usual
    yield usual.but("into bool", self=normal(3, 5, dtype=F16), out=output(3, 5, dtype="bool"))
    yield usual.but("a fraction", self=integers(3, 5, dtype="int8", bound=2), other=-0.5)
    yield usual.but("long integers", self=np.int64([0, 1]) + 2**60, other=2**60, out=output(2))
    yield usual.but("special values", self=np.float32([np.nan, np.inf, 0]), out=output(3))
    yield usual.but("empty", self=normal(0), out=output(0))
    yield usual.refused("self is float8_e4m3fn", self=normal(3, 5, dtype=E4M3))


@record("aclnnClamp", lambda self, min, max: np.clip(self, min, max), EXACT)
def clamp():
    yield from of_one_tensor(minOptional=-1.0, maxOptional=2.0)
    usual = sample("no bounds", self=np.float32([-3, 0.1, 3, np.nan]), out=output(4))
    yield usual.but("from below", minOptional=0.5)
    yield usual.but("from above", maxOptional=0.5)
    yield usual.but("bounds beyond float32", minOptional=-np.inf, maxOptional=1e300)
    yield usual.but("crossed bounds", minOptional=1, maxOptional=-1)
    yield usual.refused("minOptional and maxOptional are both null")


@record("aclnnClampMin", lambda self, min: np.maximum(self, min), EXACT)
def clamp_min():
    yield from of_one_tensor(min=-1.0)


@record("aclnnInplaceClampMax", lambda self, max: np.minimum(self, max), EXACT)
def clamp_max():
    yield from in_place(of_one_tensor(max=1.0))
