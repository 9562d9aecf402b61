"""Mamba-2's decay matrix, and ExpSegsumBackward, its gradient."""

from foothill.backends.selection import backend_for
from foothill.core import checks, products, tensor
from foothill.core.call import Call, Plan, cached_plan
from foothill.core.dtypes import FLOATS
from foothill.core.entry import entry
from foothill.core.errors import AclError, require
from foothill.core.products import Page, Product
from foothill.core.tensor import Array, Spec, View


def exp_segsum(x: Array, *, out: Array | None = None) -> Array:
    """out[i, j] = exp(x[j+1] + ... + x[i]) for j <= i, and 0 above the diagonal.

    `x` is [..., L] in float32, float16 or bfloat16. The result is [..., L, L] in the same type.
    """
    return _forward(x, out)[0]


def exp_segsum_backward(grad_output: Array, output: Array, *, out: Array | None = None) -> Array:
    """grad_input[k] = sum over i >= k, j < k of grad_output[i, j] * output[i, j].

    `output` is the forward's result, the page's gradSelf. Both inputs are [..., L, L], and the
    result is [..., L]. Entries on and above the diagonal have no effect.
    """
    return _backward(grad_output, output, out)[0]


def prepare_forward(x: Array, out: Array | None) -> Call:
    require(x=x)
    source, target = tensor.read("x", x), tensor.write_optional("out", out)
    plan = _plan_forward(source.spec, target and target.spec, products.current())
    return Call(plan, [source], [target])


def prepare_backward(grad_output: Array, output: Array, out: Array | None) -> Call:
    require(grad_output=grad_output, output=output)
    inputs = tensor.read("grad_output", grad_output), tensor.read("output", output)
    return bind_backward(*inputs, tensor.write_optional("out", out), products.current())


_forward = entry("exp_segsum", prepare_forward)
_backward = entry("exp_segsum_backward", prepare_backward)


def bind_backward(
    grad_output: View, output: View, grad_input: View | None, product: Product | None
) -> Call:
    plan = _plan_backward(grad_output.spec, output.spec, grad_input and grad_input.spec, product)
    return Call(plan, [grad_output, output], [grad_input])


@cached_plan
def _plan_forward(x: Spec, out: Spec | None, product: Product | None) -> Plan:
    checks.dtype_in(x, FLOATS)
    checks.rank_in(x, 1, 63)  # an array has at most 64
    out = checks.output(out, "out", x.dtype, (*x.shape, x.shape[-1]))
    products.enforce(product, Page.SEGSUM, lambda each: checks.rank_in(x, 3, 4, each))
    return Plan(backend_for([x, out]).exp_segsum(x, out), (out,))


@cached_plan
def _plan_backward(grad: Spec, output: Spec, out: Spec | None, product: Product | None) -> Plan:
    checks.dtype_in(grad, FLOATS)
    checks.rank_in(grad, 2)
    if grad.shape[-1] != grad.shape[-2]:
        raise AclError(f"{grad.name} has shape {grad.shape}; its last two sizes must be equal")
    checks.alike(output, grad)
    out = checks.output(out, "out", grad.dtype, grad.shape[:-1])
    products.enforce(product, Page.SEGSUM, lambda each: checks.rank_in(grad, 4, 5, each))
    return Plan(backend_for([grad, output, out]).exp_segsum_backward(grad, output, out), (out,))
