import numpy as np
from acl.records.record import (
    ELEMENTWISE,
    SUMMED,
    integers,
    normal,
    output,
    record,
    sample,
    uniform,
)
from support import F16


@record("aclnnGer", lambda self, vec2: np.outer(self, vec2), ELEMENTWISE)
def outer():
    usual = sample("two vectors", self=normal(3), vec2=normal(5), out=output(3, 5))
    yield usual
    yield usual.but("mixed types", self=integers(3, dtype="int8"), vec2=normal(5, dtype=F16))
    yield usual.but("empty", self=normal(0), out=output(0, 5))
    yield usual.refused("self has shape (3, 1)", self=normal(3, 1))
    yield usual.refused("vec2 has shape ()", vec2=normal())


def _triangular_solve(b, a, upper, transpose, unitriangular):
    matrix = np.triu(a) if upper else np.tril(a)
    if unitriangular:
        matrix = np.where(np.eye(a.shape[-1]), 1, matrix)
    x = np.linalg.inv(matrix.swapaxes(-1, -2) if transpose else matrix) @ b
    return x, np.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))


@record("aclnnTriangularSolve", _triangular_solve, SUMMED)
def triangular_solve():
    # Entries of one size keep the systems well conditioned.
    tensors = {"b": normal(2, 3, 4), "a": uniform(1, 2, 2, 3, 3)}
    tensors |= {"x": output(2, 3, 4), "aCopy": output(2, 3, 3)}
    usual = sample("lower", **tensors, upper=False, transpose=False, unitriangular=False)
    yield usual
    for flag in "upper", "transpose", "unitriangular":
        yield usual.but(flag, **{flag: True})
    yield usual.but("upper and transposed", upper=True, transpose=True)
    yield usual.but("one matrix", a=uniform(1, 2, 3, 3))
    yield usual.but("one right side of float16", b=normal(3, 4, dtype=F16))
    yield usual.but("empty", b=normal(2, 3, 0), x=output(2, 3, 0))
    yield usual.refused("a has shape (2, 3, 4)", a=normal(2, 3, 4))
    yield usual.refused("b has 1 dimensions", b=normal(3))
    yield usual.refused("a's batch has shape (5,)", a=normal(5, 3, 3))
    yield usual.refused("a is int32", a=integers(2, 3, 3, dtype="int32"))
