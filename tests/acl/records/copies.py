import ml_dtypes
import numpy as np
from acl.records.record import EXACT, integers, normal, output, record, sample
from support import BF16, F16


def _cat(tensors, dim):
    return np.concatenate([tensor for tensor in tensors if tensor.shape != (0,)] or tensors, dim)


@record("aclnnCat", _cat, EXACT)
def cat():
    usual = sample("rows", tensors=[normal(2, 4), normal(3, 4)], dim=0, out=output(5, 4))
    yield usual
    yield usual.but("columns", tensors=[normal(5, 1), normal(5, 2), normal(5, 1)], dim=-1)
    yield usual.but("one tensor", tensors=[normal(5, 4)])
    for dtype in ("int8", "int16", "int32", "int64", "uint16", "bool"):
        parts = [integers(rows, 4, dtype=dtype, bound=2**62) for rows in (2, 3)]
        yield usual.but(dtype, tensors=parts, out=output(5, 4, dtype=dtype))
    for dtype in (F16, BF16, np.dtype(ml_dtypes.float8_e4m3fn)):
        parts = [normal(rows, 4, dtype=dtype) for rows in (2, 3)]
        yield usual.but(dtype.name, tensors=parts, out=output(5, 4, dtype=dtype))
    yield usual.but("mixed types", tensors=[normal(2, 4, dtype=F16), integers(3, 4, dtype="int8")])
    yield usual.but("rounded", out=output(5, 4, dtype=BF16))
    yield usual.but("an empty part", tensors=[normal(0, 4), normal(0), normal(5, 4)])
    yield usual.but("empty", tensors=[normal(0), normal(0)], out=output(0))
    yield usual.refused("tensors is empty", tensors=[])
    yield usual.refused("tensors[1] has shape (3, 5)", tensors=[normal(2, 4), normal(3, 5)])
    yield usual.refused("tensors[0] has 0 dimensions", tensors=[normal()])
    yield usual.refused("dim is 2", dim=2)
    yield usual.refused("out has shape (4, 4)", out=output(4, 4))
    yield usual.refused("out is int32; since tensors[0] is", out=output(5, 4, dtype="int32"))
