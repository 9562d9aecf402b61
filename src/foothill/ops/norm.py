"""normf, the Euclidean norm of a prefix, and `norm`, the same along an axis."""

from typing import Any

from foothill.backends.selection import backend_for
from foothill.core import checks, tensor
from foothill.core.arguments import Axis, Data, Integer, Parameter
from foothill.core.dtypes import FLOAT32, INT64, INTEGERS
from foothill.core.errors import AclError
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.products import Page
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, unwrap_scalar

PAGE = Page("normf", supported=("350",), unlisted=("950",))


class _OfPrefixes(Operator):
    page, autocast_to = PAGE, FLOAT32

    a = Data(lists=FLOAT32)
    out = Output()

    def check_values(self) -> None:
        checks.dtype_in(self.a, [FLOAT32])
        checks.rank_in(self.a, 1, 1)
        if checks.surely(self.a.size == 0):
            raise AclError("a is empty; it must have at least one element")


class Normf(_OfPrefixes):
    """normf for an array of lengths."""

    name = "normf"

    n = Parameter(lists=INT64, has_gradient=False)

    def rule(self) -> dict[str, Result]:
        self.check_values()
        checks.dtype_in(self.n, INTEGERS)
        return {"out": Result(FLOAT32, self.n.shape)}

    def kernel(self) -> Launch:
        return backend_for(self.a).prefix_norms(self.a, self.n, self.out)


class NormfOfOneLength(_OfPrefixes):
    """normf for a length that is known when the call is planned."""

    name = "normf_of_one_length"

    n = Integer()

    def rule(self) -> dict[str, Result]:
        self.check_values()
        if checks.surely(self.n > self.a.size):
            raise AclError(f"n is {self.n}; it must not exceed a's length, {self.a.size}")
        return {"out": Result(FLOAT32, ())}

    def kernel(self) -> Launch:
        return backend_for(self.a).norm(self.a._replace(shape=(max(self.n, 1),)), self.out)


class Norm(Operator):
    name, page, autocast_to = "norm", PAGE, FLOAT32

    a = Data(lists=FLOAT32)
    axis = Axis()
    out = Output()

    def rule(self) -> dict[str, Result]:
        checks.dtype_in(self.a, [FLOAT32])
        checks.rank_in(self.a, 1)
        return {"out": Result(FLOAT32, self.a.permuted(self.batch_axes()).shape)}

    def batch_axes(self) -> list[int]:
        return checks.other_axes(self.a, self.axis)

    def output_axis(self, batch_axis: int) -> int:
        return self.batch_axes().index(batch_axis)

    def for_any_batch(self) -> dict[str, Any]:
        return {"axis": self.axis % self.a.rank - self.a.rank}

    def kernel(self) -> Launch:
        return backend_for(self.a).norm(self.a.permuted([*self.batch_axes(), self.axis]), self.out)


_of_many, _of_one, _norm = entry(Normf), entry(NormfOfOneLength), entry(Norm)


def normf(n: int | Array, a: Array) -> Array:
    """sqrt(a[0]**2 + ... + a[n-1]**2), within 1 ulp; |a[0]| if n < 1.

    Args:
        n: an integer up to len(a), or an integer array of them, of any shape.
        a: (length,), float32, not empty; or a list of numbers.

    Returns:
        float32, of n's shape. For one length, a NumPy scalar, or a 0-d tensor if a is a tensor.
    """
    return unwrap_scalar((_of_many if tensor.is_array_or_list(n) else _of_one)(a, n, None)[0])


def norm(a: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """sqrt(sum(a**2)) of each line along an axis, by normf's rules.

    Args:
        a: one dimension or more, float32; or a list of numbers.
        axis: the axis that the lines lie along.
        out: where to write the result; by default a new array.

    Returns:
        float32, of a's shape without that axis.
    """
    result = _norm(a, axis, out)[0]
    return unwrap_scalar(result) if out is None else result
