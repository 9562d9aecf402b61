import numpy as np
from acl.records.families import E4M3
from acl.records.record import EXACT, SUMMED, integers, normal, output, record, sample
from support import BF16, F16

from foothill.acl import ACL_FLOAT, ACL_FLOAT16, ACL_INT64


def over_dims(**options):
    usual = sample(
        "rows", self=normal(2, 3, 9), dims=[-1], keepDim=True, out=output(2, 3, 1), **options
    )
    yield usual
    yield usual.but("two dimensions", dims=[2, 0], keepDim=False, out=output(3))
    yield usual.but("all", dims=[], keepDim=False, out=output(1))
    yield usual.but("a long row of bfloat16", self=normal(2, 3, 3000, dtype=BF16) + BF16.type(1))
    yield usual.but("integers", self=integers(2, 3, 9, dtype="int32"))
    yield usual.but("one number", self=normal(), dims=[], out=output())
    yield usual.but("no rows", self=normal(0, 3, 9), out=output(0, 3, 1))
    yield usual.but("empty rows", self=normal(2, 3, 0))
    yield usual.refused("dims is 3", dims=[3])
    yield usual.refused("dims is (2, -1)", dims=[2, -1])
    yield usual.refused("out has shape (2, 3, 9)", out=output(2, 3, 9))


def _sum(self, dims):
    return self.sum(tuple(dims) or None)


@record("aclnnReduceSum", _sum, SUMMED)
def reduce_sum():
    yield from over_dims(dtype=ACL_FLOAT)
    usual = next(over_dims(dtype=ACL_INT64))
    counts = integers(2, 3, 9, dtype="int32", bound=2**31)
    yield usual.but("past int32's range", self=counts, out=output(2, 3, dtype="int64"))
    yield usual.refused("out is float32; it must be int64")


@record("aclnnMean", lambda self, dims: _sum(self, dims) / _sum(np.ones_like(self), dims), SUMMED)
def mean():
    yield from over_dims(dtype=ACL_FLOAT)
    usual = next(over_dims(dtype=ACL_FLOAT16))
    yield usual.but("into float16", out=output(2, 3, dtype=F16))
    whole = {"self": integers(2, 3, 9, dtype="int8"), "out": output(2, 3, dtype="int64")}
    yield usual.refused("dtype is int64", dtype=ACL_INT64, **whole)


def _norm(self, p, dims):
    sizes = abs(1.0 * self)
    if np.isinf(p):
        return (np.max if p > 0 else np.min)(sizes, tuple(dims) or None)
    return _sum(sizes**p, dims) ** (1 / p) if p else _sum(sizes != 0, dims)


@record("aclnnNorm", _norm, SUMMED)
def norm():
    yield from over_dims(p=2.0)
    usual = next(over_dims())
    for p in 0, 1, 2.5, -1, np.inf, -np.inf:
        yield usual.but(f"p is {p}", p=p)
    yield usual.refused("p is nan", p=np.nan)
    yield usual.refused("self has shape (2, 3, 0)", self=normal(2, 3, 0), p=np.inf)


@record("aclnnCumsum", lambda self, dim: self.cumsum(dim), SUMMED)
def cumsum():
    usual = sample("rows", self=normal(3, 9), dim=1, dtype=ACL_FLOAT, out=output(3, 9))
    yield usual
    yield usual.but("columns", dim=-2, dtype=ACL_FLOAT16, out=output(3, 9, dtype=F16))
    counts = integers(3, 9, dtype="int32", bound=2**31)
    yield usual.but("integers", self=counts, dtype=ACL_INT64, out=output(3, 9, dtype="int64"))
    yield usual.but("empty", self=normal(3, 0), out=output(3, 0))
    yield usual.refused("dim is 2", dim=2)
    yield usual.refused("out is float32; it must be float16", dtype=ACL_FLOAT16)


def orderings(usual):
    """The usual call orders the rows of a (3, 40) matrix."""
    yield usual
    yield usual.but("ties", self=integers(3, 40, dtype=F16, bound=3))
    yield usual.but("long integers", self=2**60 + integers(3, 40, dtype="int64"))
    yield usual.but("with NaN", self=np.where(normal(3, 40) > 1, np.nan, normal(3, 40)))
    yield usual.refused("dim is -3", dim=-3)
    yield usual.refused("self is float8_e4m3fn", self=normal(3, 40, dtype=E4M3))


@record("aclnnArgMax", lambda self, dim: self.argmax(dim), EXACT)
def argmax():
    usual = sample("rows", self=normal(3, 40), dim=1, keepDim=False, out=output(3, dtype="int32"))
    yield from orderings(usual)
    yield usual.but("columns", dim=-2, keepDim=True, out=output(1, 40, dtype="int64"))
    yield usual.but("empty", self=normal(0, 40), out=output(0, dtype="int32"))
    yield usual.refused("self has shape (3, 0)", self=normal(3, 0))
    yield usual.refused("out is float32", out=output(3))


def _argsort(self, dim, descending):
    keys = np.where(np.isnan(self), 2**62, self)
    return np.argsort(-keys if descending else keys, dim, kind="stable")


@record("aclnnArgsort", _argsort, EXACT)
def argsort():
    out = output(3, 40, dtype="int64")
    usual = sample("rows", self=normal(3, 40), dim=-1, descending=True, out=out)
    yield from orderings(usual)
    yield usual.but("ascending columns", dim=0, descending=False)
    yield usual.but("empty", self=normal(3, 0), out=out[:, :0])
    yield usual.refused("out is int32", out=output(3, 40, dtype="int32"))
