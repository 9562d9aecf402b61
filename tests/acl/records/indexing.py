import numpy as np
from acl.records.families import E4M3, of_any_type
from acl.records.record import EXACT, integers, normal, output, record, sample
from support import F16


def bad_indices(usual):
    """The usual call has three indices into five rows."""
    yield usual.refused("index holds 5", index=np.int32([0, 5, 1]))
    yield usual.refused("index holds -1", index=np.int64([0, -1, 1]))
    yield usual.refused("index is int16", index=np.int16([0, 2, 1]))
    yield usual.refused("index has shape (1, 3)", index=np.int32([[0, 2, 1]]))
    yield usual.refused("dim is 2", dim=2)


@record("aclnnIndexSelect", lambda self, dim, index: self.take(index, dim), EXACT)
@record("aclnnGatherV2", lambda self, dim, index: self.take(index, dim), EXACT)
def index_select():
    usual = sample("rows", self=normal(5, 4), dim=0, index=np.int32([4, 0, 4]), out=output(3, 4))
    yield from of_any_type(usual)
    yield usual.but("columns", dim=-1, index=np.int64([3, 1]), out=output(5, 2))
    yield usual.but("one index", index=np.array(2), out=output(4))
    yield usual.but("empty", index=np.int32([]), out=output(0, 4))
    yield from bad_indices(usual)


def _assigned(self, dim, index, values):
    result = self.copy()
    result[(slice(None),) * (dim % self.ndim) + (index,)] = values
    return result


@record(
    "aclnnInplaceIndexCopy",
    lambda self, dim, index, source: _assigned(self, dim, index, source),
    EXACT,
)
def index_copy():
    usual = sample(
        "rows", selfRef=normal(5, 4), dim=0, index=np.int64([4, 0, 2]), source=normal(3, 4)
    )
    yield usual
    yield usual.but("columns", dim=-1, index=np.int32([3, 1]), source=normal(5, 2))
    yield usual.but("rounded", selfRef=normal(5, 4, dtype=F16))
    yield usual.but(
        "8-bit floats", selfRef=normal(5, 4, dtype=E4M3), source=normal(3, 4, dtype=E4M3)
    )
    twice = np.int32([1, 3, 1])
    yield usual.but("the same row twice", index=twice, source=normal(4, 4)[twice])
    yield usual.but("empty", index=np.int32([]), source=normal(0, 4))
    yield usual.refused("index names a place twice", index=twice)
    yield usual.refused("source has shape (2, 4)", source=normal(2, 4))
    yield usual.refused("selfRef is int32", selfRef=integers(5, 4, dtype="int32"))
    yield from bad_indices(usual)


@record(
    "aclnnInplaceIndexFillTensor",
    lambda self, dim, index, value: _assigned(self, dim, index, value),
    EXACT,
)
def index_fill():
    usual = sample("columns", selfRef=normal(3, 5), dim=1, index=[0, -2, 0], value=-1.5)
    yield usual
    yield usual.but("rows", selfRef=integers(3, 5, dtype="uint16"), dim=-2, value=65535)
    yield usual.but("no index", index=[])
    yield usual.but("empty", selfRef=normal(0, 5))
    yield usual.refused("index is 5", index=[0, 5])
    yield usual.refused("index is -6", index=[-6])
    yield usual.refused("dim is 2", dim=2)
    yield usual.refused("value is -1.5", selfRef=integers(3, 5, dtype="int32"))
