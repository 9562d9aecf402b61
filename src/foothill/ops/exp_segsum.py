"""Mamba-2's decay matrix, and ExpSegsumBackward, its gradient."""

from foothill.backends.selection import backend_for
from foothill.core import checks
from foothill.core.arguments import Data
from foothill.core.dtypes import FLOAT32, FLOATS, MOST_AXES
from foothill.core.errors import AclError
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.products import Page, Product
from foothill.core.shortcut import entry
from foothill.core.tensor import Array

PAGE = Page("ExpSegsumBackward", supported=("a3", "a2"), unlisted=("950", "350"))


class ExpSegsum(Operator):
    name, page = "exp_segsum", PAGE

    x = Data()
    out = Output()

    def rule(self) -> dict[str, Result]:
        checks.dtype_in(self.x, FLOATS)
        checks.rank_in(self.x, 1, MOST_AXES - 1)
        return {"out": Result(self.x.dtype, (*self.x.shape, self.x.shape[-1]))}

    def limits(self, product: Product) -> None:
        checks.rank_in(self.x, 3, 4, product)

    def batch_axes(self) -> range:
        return range(self.x.rank - 1)

    def kernel(self) -> Launch:
        return backend_for(self.x).exp_segsum(self.x, self.out)


class ExpSegsumBackward(Operator):
    name, page = "exp_segsum_backward", PAGE
    page_names = {"grad_output": "gradOutput", "output": "gradSelf", "grad_input": "gradInput"}

    grad_output = Data()
    output = Data(lists=FLOAT32)
    grad_input = Output()

    def rule(self) -> dict[str, Result]:
        grad = self.grad_output
        checks.dtype_in(grad, FLOATS)
        checks.rank_in(grad, 2)
        if checks.surely(grad.shape[-1] != grad.shape[-2]):
            raise AclError(f"{grad.name} has shape {grad.shape}; its last two sizes must be equal")
        checks.alike(self.output, grad)
        return {"grad_input": Result(grad.dtype, grad.shape[:-1])}

    def limits(self, product: Product) -> None:
        checks.rank_in(self.grad_output, 4, 5, product)

    def batch_axes(self) -> range:
        return range(self.grad_output.rank - 2)

    def kernel(self) -> Launch:
        backend = backend_for(self.grad_output)
        return backend.exp_segsum_backward(self.grad_output, self.output, self.grad_input)


_forward, _backward = entry(ExpSegsum), entry(ExpSegsumBackward)


def exp_segsum(x: Array, *, out: Array | None = None) -> Array:
    """out[i, j] = exp(x[j+1] + ... + x[i]) for j <= i, and 0 above the diagonal.

    Args:
        x: (..., L), float16, bfloat16 or float32.
        out: where to write the result; by default a new array.

    Returns:
        (..., L, L), of x's type.
    """
    return _forward(x, out)[0]


def exp_segsum_backward(grad_output: Array, output: Array, *, out: Array | None = None) -> Array:
    """grad_input[k] = sum over i >= k, j < k of grad_output[i, j] * output[i, j].

    Entries on and above the diagonal have no effect.

    Args:
        grad_output: (..., L, L), float16, bfloat16 or float32.
        output: the forward's result, which the page calls gradSelf; like grad_output.
        out: where to write the result; by default a new array.

    Returns:
        grad_input: (..., L), of the inputs' type.
    """
    return _backward(grad_output, output, out)[0]
