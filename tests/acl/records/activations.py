import numpy as np
from acl.records.record import SUMMED, integers, normal, output, record, sample
from support import BF16, F16


def _swiglu(x, dim):
    gate, values = np.split(x, 2, dim)
    return gate / (1 + np.exp(-gate)) * values


@record("aclnnSwiGlu", _swiglu, SUMMED)
def swiglu():
    usual = sample("a layer", x=normal(4, 40), dim=-1, out=output(4, 20))
    yield usual
    yield usual.but("along the rows", dim=0, out=output(2, 40))
    for dtype in (F16, BF16):
        yield usual.but(dtype.name, x=normal(4, 40, dtype=dtype), out=output(4, 20, dtype=dtype))
    yield usual.but("empty", x=normal(0, 40), out=output(0, 20))
    yield usual.limited("a2", "x must have 1 to 8", x=normal(*[1] * 7, 4, 40))
    yield usual.refused("x has shape (4, 41)", x=normal(4, 41))
    yield usual.refused("x is int32", x=integers(4, 40, dtype="int32"))
    yield usual.refused("dim is -3", dim=-3)
    yield usual.refused("out is float16", out=output(4, 20, dtype=F16))
