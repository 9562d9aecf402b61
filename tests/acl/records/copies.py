import numpy as np
from acl.records.families import E4M3, of_any_type
from acl.records.record import EXACT, integers, normal, output, record, record_both, sample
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
    for dtype in (F16, BF16, E4M3):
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


@record("aclnnPermute", lambda self, dims: self.transpose(dims), EXACT)
def permute():
    usual = sample("a rotation", self=normal(2, 3, 4), dims=[2, 0, -2], out=output(4, 2, 3))
    yield from of_any_type(usual)
    yield usual.but("one number", self=normal(), dims=[], out=output())
    yield usual.but("empty", self=normal(2, 0, 4), out=output(4, 2, 0))
    for dims in (0, 1), (2, 0, -1), (3, 0, 1), (2, 0, -5):
        yield usual.refused(f"dims is {dims}", dims=dims)


def _slice(self, dim, start, end, step):
    return self.take(np.array(range(self.shape[dim])[start:end:step], int), dim)


@record("aclnnSlice", _slice, EXACT)
def sliced():
    usual = sample("odd", self=normal(3, 7), dim=-1, start=1, end=6, step=2, out=output(3, 3))
    yield from of_any_type(usual)
    yield usual.but("rows", dim=0, start=-2, end=2**63 - 1, step=1, out=output(2, 7))
    yield usual.but("a long step", start=-(2**63), step=2**63 - 1, out=output(3, 1))
    yield usual.but("empty", start=5, end=2, out=output(3, 0))
    yield usual.refused("step is 0", step=0)
    yield usual.refused("step is -2", start=6, end=1, step=-2)
    yield usual.refused("dim is 2", dim=2)
    yield usual.refused("self has 0 dimensions", self=normal())


@record("aclnnRepeat", lambda self, repeats: np.tile(self, repeats), EXACT)
def repeat():
    usual = sample("tiles", self=normal(2, 3), repeats=[3, 2], out=output(6, 6))
    yield from of_any_type(usual)
    yield usual.but("a new dimension", repeats=[2, 1, 2], out=output(2, 2, 6))
    yield usual.but("empty", repeats=[0, 2], out=output(0, 6))
    yield usual.refused("repeats is (2,)", repeats=[2])
    yield usual.refused("repeats holds -1", repeats=[-1, 2])


@record(
    "aclnnRepeatInterleaveIntWithDim", lambda self, repeats, dim: self.repeat(repeats, dim), EXACT
)
def repeat_interleave():
    usual = sample("pairs", self=normal(2, 3), repeats=2, dim=1, outputSize=6, out=output(2, 6))
    yield from of_any_type(usual)
    yield usual.but("rows", repeats=3, dim=-2, out=output(6, 3))
    yield usual.but("empty", repeats=0, outputSize=0, out=output(2, 0))
    yield usual.refused("outputSize is 12", outputSize=12)
    yield usual.refused("repeats is -1", repeats=-1, outputSize=-3)
    yield usual.refused("dim is 2", dim=2)


@record("aclnnRoll", lambda self, shifts, dims: np.roll(self, shifts, dims or None), EXACT)
def roll():
    usual = sample("both ways", self=normal(3, 5), shifts=[1, -7], dims=[0, -1], out=output(3, 5))
    yield from of_any_type(usual)
    yield usual.but("as one vector", shifts=[4], dims=[])
    yield usual.but("empty", self=normal(0, 5), out=output(0, 5))
    yield usual.refused("shifts is (1,)", shifts=[1])
    yield usual.refused("dims is 2", dims=[0, 2])


def _offsets(matrices):
    rows, columns = np.indices(matrices.shape[-2:])
    return columns - rows


@record("aclnnTril", lambda self, diagonal: np.where(_offsets(self) <= diagonal, self, 0), EXACT)
@record_both(
    "aclnnTriu", lambda self, diagonal: np.where(_offsets(self) >= diagonal, self, 0), EXACT
)
def triangle():
    usual = sample("a batch", self=normal(2, 3, 5), diagonal=1, out=output(2, 3, 5))
    yield from of_any_type(usual)
    for diagonal in -(2**63), -2, 0, 4, 2**63 - 1:
        yield usual.but(f"diagonal {diagonal}", diagonal=diagonal)
    yield usual.but("a mask", self=np.full((2, 3, 5), -np.inf, "f4"))
    yield usual.but("empty", self=normal(0, 5), out=output(0, 5))
    yield usual.refused("self has 1 dimensions", self=normal(5))
