"""normf, the Euclidean norm of a prefix, and `norm`, the same along an axis."""

from foothill.backends.selection import backend_for
from foothill.core import attributes, checks, products, tensor
from foothill.core.call import Call, Plan, cached_plan
from foothill.core.dtypes import FLOAT32, INTEGERS
from foothill.core.entry import entry
from foothill.core.errors import AclError, require
from foothill.core.products import Page, Product
from foothill.core.tensor import Array, Outline, Spec, View


def normf(n: int | Array, a: Array) -> Array:
    """sqrt(a[0]**2 + ... + a[n-1]**2), within 1 ulp; |a[0]| if n < 1.

    `a` is one-dimensional float32. The result is a NumPy scalar, or a 0-d tensor for a tensor.
    If `n` is an integer array, the result has its shape.
    """
    return tensor.unwrap_scalar(_normf(n, a)[0])


def norm(a: Array, axis: int = -1, *, out: Array | None = None) -> Array:
    """sqrt(sum(a**2)) of each line of float32 `a` along `axis`, by normf's rules."""
    result = _norm(a, axis, out)[0]
    return tensor.unwrap_scalar(result) if out is None else result


def prepare_normf(n: int | Array, a: Array) -> Call:
    """The call's inputs are the prefix itself, or all of `a` and the array `n`."""
    require(n=n, a=a)
    values = tensor.read_listed("a", a, FLOAT32)
    checks.dtype_in(values.spec, [FLOAT32])
    checks.rank_in(values.spec, 1, 1)
    (length,) = values.spec.shape
    if length == 0:
        raise AclError("a is empty; it must have at least one element")

    if hasattr(n, "__dlpack__") or isinstance(n, list | tuple | range | Outline):
        lengths = tensor.read_listed("n", n, "int64")
        plan = _plan_prefixes(values.spec, lengths.spec, products.current())
        return Call(plan, [values, lengths], [None])
    n = attributes.integer("n", n)
    if n > length:
        raise AclError(f"n is {n}; it must not exceed a's length, {length}")
    prefix = View(values.spec._replace(shape=(max(n, 1),)), values.address, values.owner)
    return Call(_plan_norm(prefix.spec, 0, None, products.current()), [prefix], [None])


def prepare_norm(a: Array, axis: int, out: Array | None) -> Call:
    require(a=a, axis=axis)
    source, target = tensor.read_listed("a", a, FLOAT32), tensor.write_optional("out", out)
    axis = attributes.integer("axis", axis)
    plan = _plan_norm(source.spec, axis, target and target.spec, products.current())
    return Call(plan, [source], [target])


_normf, _norm = entry("normf", prepare_normf), entry("norm", prepare_norm)


@cached_plan
def _plan_norm(a: Spec, axis: int, out: Spec | None, product: Product | None) -> Plan:
    checks.dtype_in(a, [FLOAT32])
    checks.rank_in(a, 1)
    lines = a.permuted(checks.axis_last(a, axis))
    out = checks.output(out, "out", FLOAT32, lines.shape[:-1])
    products.enforce(product, Page.NORMF)
    return Plan(backend_for([a, out]).norm(lines, out), (out,))


@cached_plan
def _plan_prefixes(a: Spec, n: Spec, product: Product | None) -> Plan:
    checks.dtype_in(n, INTEGERS)
    products.enforce(product, Page.NORMF)
    out = Spec.dense("out", FLOAT32, n.shape)
    return Plan(backend_for([a, n]).prefix_norms(a, n, out), (out,))
