"""Linear algebra."""

import torch
from torch import Tensor

from foothill.acl.composite_phase import aclnn
from foothill.composite import rules, stock_rules
from foothill.composite.declaration import composite
from foothill.composite.mixed_types import REALS
from foothill.composite.rules import TensorMeta


def _outer_rule(self: Tensor, vec2: Tensor, out_dtype: torch.dtype) -> TensorMeta:
    rules.shape("self", self, (None,))
    rules.shape("vec2", vec2, (None,))
    return TensorMeta((*self.shape, *vec2.shape), out_dtype)


@aclnn("aclnnGer(const aclTensor* self, const aclTensor* vec2, aclTensor* out)")
@composite(rule=_outer_rule, mixes_types=True)
def outer(self: Tensor, vec2: Tensor) -> Tensor:
    """out[i, j] = self[i] * vec2[j]."""
    return self.outer(vec2)


def _solve_rule(b: Tensor, a: Tensor, out_dtype: torch.dtype) -> tuple[TensorMeta, TensorMeta]:
    for name, matrices in {"b": b, "a": a}.items():
        rules.dtype(name, matrices, *REALS)
        rules.rank(name, matrices, 2)
    rules.shape("a", a, (*a.shape[:-2], b.shape[-2], b.shape[-2]))
    batch = stock_rules.common_shape({"b's batch": b.shape[:-2], "a's batch": a.shape[:-2]})
    solution = TensorMeta((*batch, *b.shape[-2:]), out_dtype)
    return solution, TensorMeta((*batch, *a.shape[-2:]), a.dtype)


@aclnn(
    "aclnnTriangularSolve(const aclTensor* b, const aclTensor* a, bool upper, bool transpose, "
    "bool unitriangular, aclTensor* x, aclTensor* aCopy)"
)
@composite(rule=_solve_rule, mixes_types=True)
def triangular_solve(
    b: Tensor, a: Tensor, upper: bool, transpose: bool, unitriangular: bool
) -> tuple[Tensor, Tensor]:
    """x solves a @ x = b, or with transpose a.T @ x = b. It reads the upper or lower triangle of a,
    and with unitriangular takes the diagonal for 1s. Batches broadcast, and aCopy = a.
    """
    x = torch.linalg.solve_triangular(
        (a.mT if transpose else a).contiguous(),
        b.contiguous(),
        upper=upper != transpose,
        unitriangular=unitriangular,
    )
    return x, a.expand(*x.shape[:-2], -1, -1)
