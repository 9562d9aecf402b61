import numpy as np
from acl.calling import TYPE_CODES
from acl.records.families import E4M3
from acl.records.record import EXACT, integers, normal, output, record, sample
from support import BF16, F16, F32


# The tests convert the reference to the output's type, which truncates floats and wraps integers.
@record("aclnnCast", lambda self: self, EXACT)
def cast():
    def typed(source, dtype):
        out = output(*source.shape, dtype=dtype)
        label = f"{source.dtype} {source.shape} into {out.dtype}"
        return sample(label, self=source, dtype=TYPE_CODES[out.dtype.name], out=out)

    yield (usual := typed(normal(3, 5), F16))
    for dtype in BF16, E4M3, "float64", "int8", "bool":
        yield typed(3 * normal(3, 5), dtype)
    for dtype in "int32", "uint8", "uint64", F32:
        yield typed(integers(3, 5, dtype="int64", bound=2**40), dtype)
    yield typed(normal(3, 5, dtype=E4M3), "int16")
    yield typed(np.float32([-128.5, 127.5]), "int8")
    yield typed(np.float32([np.inf, np.nan]), BF16)
    yield typed(normal(0), "int32")
    for value in 128.0, -129.0, np.nan, np.inf:
        yield typed(np.float32([0, value]), "int8").refused(f"self holds {value}")
    yield usual.refused("out is float32; it must be float16", out=output(3, 5))
    yield usual.refused("dtype is -1", dtype=-1)


@record("aclnnInplaceCopy", lambda self, src: np.broadcast_to(src, self.shape), EXACT)
def copy():
    usual = sample("a matrix", selfRef=output(3, 5), src=normal(3, 5))
    yield usual
    yield usual.but("broadcast and rounded", selfRef=output(2, 3, 5, dtype=F16))
    yield usual.but("truncated", selfRef=output(3, 5, dtype="int32"), src=9 * normal(5))
    long = integers(5, dtype="int64", bound=2**62)
    yield usual.but("long integers", selfRef=output(5, dtype="int64"), src=long)
    yield usual.but("empty", selfRef=output(0, 3, 5))
    yield usual.refused("src has shape (3, 5)", selfRef=output(5, 3))
    yield usual.refused("src holds -1.0", selfRef=output(2, dtype="uint8"), src=np.float32([-1]))


@record("aclnnInplaceZero", lambda self: np.zeros(self.shape), EXACT)
def zero(**scalars):
    for dtype in F32, BF16, E4M3, "int8", "uint64", "bool":
        yield sample(np.dtype(dtype).name, selfRef=output(3, 5, dtype=dtype), **scalars)
    yield (empty := sample("empty", selfRef=output(0), **scalars))
    yield empty.refused("selfRef is complex64", selfRef=output(2, dtype="complex64"))


@record("aclnnInplaceFillScalar", lambda self, value: np.full(self.shape, value), EXACT)
def fill():
    yield from zero(value=1.0)
    yield sample("a mask", selfRef=output(3, dtype=F16), value=-np.inf)
    yield sample("rounded", selfRef=output(3, dtype=BF16), value=0.1)
    yield sample("a long integer", selfRef=output(3, dtype="int64"), value=2**60 + 1)
    whole = sample("the least int8", selfRef=output(3, dtype="int8"), value=-128)
    yield whole
    for value in 128, 0.5, np.nan:
        yield whole.refused(f"value is {value}", value=value)


def _arange(start, end, step, out):
    below_end = [x for i in range(200) if ((x := start + i * step) - end) * step < 0]
    return np.array(below_end[: out.size])  # float32 may count one fewer


@record("aclnnArange", _arange, EXACT)
def arange():
    usual = sample("fractions", start=0.5, end=2.0, step=0.2, out=output(8))
    yield usual
    yield usual.but("as llama.cpp calls it", start=0.0, end=8.0, step=1.0, out=output(1, 1, 1, 8))
    yield usual.but("downwards", start=3, end=-4, step=-2, out=output(4, dtype=F16))
    long = output(3, dtype="int64")
    yield usual.but("long integers", start=2**60, end=2**60 + 5, step=2, out=long)
    hundredth = float(np.float32(0.01))
    for count in (100, 101):  # as float32 and float64 divide
        yield usual.but(
            f"{count} hundredths", start=0.0, end=1.0, step=hundredth, out=output(count)
        )
    yield usual.but("empty", end=0.5, out=output(0))
    yield usual.refused("step is 0", step=0)
    yield usual.refused("step is -0.2", step=-0.2)
    yield usual.refused("end is inf", end=np.inf)
    yield usual.refused("out has shape (7,)", out=output(7))
    yield usual.refused("start is 0.5", step=1, out=output(2, dtype="int32"))
    yield usual.refused("before end is 128", start=126, end=129, step=1, out=output(3, dtype="i1"))
