"""AddRmsNormQuant: a residual add, RMSNorm and one or two quantisations in one pass."""

import functools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foothill.backends import RowOperands
from foothill.backends.selection import backend_for
from foothill.core import attributes, checks, dtypes, products, tensor
from foothill.core.call import Call, Plan, cached_plan
from foothill.core.dtypes import FLOAT32, FLOATS, HIFLOAT8, INT8, INT32, NUMBER, QUANTIZED, UINT8
from foothill.core.entry import entry
from foothill.core.errors import AclError, describe, listing, require
from foothill.core.products import Page, Product
from foothill.core.tensor import Array, Shape, Spec, View

ZERO_POINT_TYPES = (INT32, *FLOATS)

_MOST_DIMENSIONS = 8
_X_IN_PLACE = ((2, 0), (2, 1))


class Options(NamedTuple):
    epsilon: float
    divide: bool
    stepwise: bool = False
    dtype: str | None = None
    axis: int = -1


class _Operands(NamedTuple):
    """In the order that `bind` takes them."""

    x1: Spec
    x2: Spec
    gamma: Spec
    beta: Spec | None
    scales1: Spec
    zero_points1: Spec | None
    scales2: Spec | None
    zero_points2: Spec | None
    y1: Spec | None
    y2: Spec | None
    x: Spec | None

    def scales(self) -> list[Spec]:
        return _arrays(self.scales1, self.scales2)

    def zero_points(self) -> list[Spec]:
        return _arrays(self.zero_points1, self.zero_points2)


def add_rms_norm_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    scales1: Array | float,
    zero_points1: Array | float | None = None,
    *,
    scales2: Array | float | None = None,
    zero_points2: Array | float | None = None,
    beta: Array | None = None,
    epsilon: float = 1e-6,
    div_mode: bool = True,
    dtype: Any = None,
    rounding: str = "fused",
    out: Sequence[Array | None] | None = None,
) -> tuple[Array, Array | None, Array]:
    """x = x1 + x2;  y = x / sqrt(mean(x**2) + epsilon) * gamma + beta;  q = y / scale + zero point.

    Returns (y1, y2, x). y1 and y2 are q for each pair of scales and zero points, rounded to
    `dtype`: "int8", "hifloat8", "float8_e5m2" or "float8_e4m3fn". y2 is None without `scales2`.
    The mean runs over `gamma`'s dimensions. With `div_mode=False`, scales multiply.
    `rounding="stepwise"` rounds to the input type after each step up to y.
    `out` is (y1, y2, x), where a None is allocated and x may be `x1` or `x2`.
    """
    arrays = x1, x2, gamma, beta, scales1, zero_points1, scales2, zero_points2
    y1, y2, x = run(arrays, epsilon, div_mode, dtype, rounding, out)
    return y1, y2, x


def prepare(
    arrays: Sequence[Any],
    epsilon: Any,
    div_mode: Any,
    dtype: Any,
    rounding: Any,
    out: Any,
    axis: Any = -1,
) -> Call:
    x1, x2, gamma, beta, scales1, zero_points1, scales2, zero_points2 = arrays
    require(x1=x1, x2=x2, gamma=gamma, scales1=scales1, epsilon=epsilon)
    require(div_mode=div_mode, rounding=rounding, axis=axis)
    inputs = [
        tensor.read("x1", x1),
        tensor.read("x2", x2),
        tensor.read("gamma", gamma),
        tensor.read_optional("beta", beta),
        _read_parameter("scales1", scales1),
        _read_parameter("zero_points1", zero_points1),
        _read_parameter("scales2", scales2),
        _read_parameter("zero_points2", zero_points2),
    ]
    options = Options(
        attributes.real("epsilon", epsilon),
        attributes.flag("div_mode", div_mode),
        attributes.choice("rounding", rounding, ("fused", "stepwise")) == "stepwise",
        read_dtype(dtype),
        attributes.integer("axis", axis),
    )
    return bind(inputs, _read_outputs(out), options, products.current())


run = entry("add_rms_norm_quant", prepare)


def bind(
    inputs: Sequence[View | None],
    outputs: Sequence[View | None],
    options: Options,
    product: Product | None,
) -> Call:
    plan = _plan(options, product, *[view and view.spec for view in (*inputs, *outputs)])
    y1, y2, x = outputs
    return Call(plan, inputs, (y1, plan.outputs[1] and y2, x))


@functools.lru_cache(maxsize=256)
def _number(name: str, bits: bytes) -> View:
    """Keyed by bits, since 0.0 equals -0.0."""
    (value,) = struct.unpack("d", bits)
    view = tensor.read_listed(name, value, FLOAT32).retyped(NUMBER)
    if value and not any(view.numpy().tobytes()):
        return view._replace(spec=view.spec._replace(name=f"{name} ({value}, as float32)"))
    return view


def _read_parameter(name: str, value: Any) -> View | None:
    if isinstance(value, int | float | np.generic):
        return _number(name, struct.pack("d", attributes.real(name, value)))
    return tensor.read_optional(name, value)


def read_dtype(dtype: Any) -> str | None:
    if dtype is None:
        return None
    name = dtype if isinstance(dtype, str) else dtypes.name_of(dtype)
    if name == UINT8 and not isinstance(dtype, str):
        return HIFLOAT8
    if name not in QUANTIZED:
        raise AclError(f"dtype is {name or describe(dtype)}; it must be {listing(QUANTIZED)}")
    return name


def _read_outputs(out: Any) -> Sequence[View | None]:
    if out is None:
        return None, None, None
    if not isinstance(out, tuple | list) or len(out) != 3:
        given = (
            f"has {len(out)} entries" if isinstance(out, tuple | list) else f"is {describe(out)}"
        )
        raise AclError(f"out {given}; it must be (y1, y2, x), with None for any to allocate")
    y1, y2, x = map(tensor.write_optional, ("out's y1", "out's y2", "out's x"), out)
    codes = [y.retyped(HIFLOAT8) if y and y.spec.dtype == UINT8 else y for y in (y1, y2)]
    return *codes, x


def _arrays(*specs: Spec | None) -> list[Spec]:
    """Those that are present and are not Python numbers."""
    return [spec for spec in specs if spec and spec.dtype != NUMBER]


@cached_plan
def _plan(options: Options, product: Product | None, *specs: Any) -> Plan:
    given = _Operands(*specs)
    row = _check_inputs(given, options)
    operands = _with_outputs(given, options)
    products.enforce(
        product, Page.QUANT, lambda each: _check_product(each, operands, options, bool(given.y1))
    )
    if not operands.scales2:
        operands = operands._replace(y2=None)
    launch = backend_for(operands).row_kernel(RowOperands(*operands), row, *options[:3])
    return Plan(launch, operands[8:], _X_IN_PLACE)


def _check_inputs(given: _Operands, options: Options) -> Shape:
    """Returns the shape of the normalised dimensions."""
    gamma = given.gamma
    row = normalised_shape(given.x1, given.x2, gamma, options.epsilon)
    for spec in _arrays(given.beta, *given.scales()):
        checks.dtype_in(spec, FLOATS)
    for spec in given.zero_points():
        checks.dtype_in(spec, ZERO_POINT_TYPES)
    if given.beta:
        checks.same_shape(given.beta, gamma)
    if given.zero_points2 and not given.scales2:
        raise AclError(f"{given.zero_points2.name} is given, but the second scales are not")
    vectors = [spec for spec in given.scales() + given.zero_points() if spec.size != 1]
    _check_parameter_shapes(vectors, gamma, [gamma.shape, row], "it")
    return row


def normalised_shape(x1: Spec, x2: Spec | None, gamma: Spec, epsilon: float) -> Shape:
    """Makes the checks that every form of the norm shares."""
    for spec in (x1, gamma):
        checks.dtype_in(spec, FLOATS)
        checks.rank_in(spec, 1, _MOST_DIMENSIONS)
    if x2:
        checks.alike(x2, x1)
    if not epsilon >= 0:
        raise AclError(f"epsilon is {epsilon}; it must be 0 or more")
    _check_gamma_shape(x1, gamma, row := without_leading_ones(gamma.shape), "it")
    return row


def without_leading_ones(shape: Shape) -> Shape:
    while len(shape) > 1 and shape[0] == 1:
        shape = shape[1:]
    return shape


def _check_gamma_shape(x1: Spec, gamma: Spec, row: Shape, who: object) -> None:
    if x1.shape[-len(row) :] != row:
        raise AclError(
            f"{gamma.name} has shape {gamma.shape}; {who} needs the trailing "
            f"dimensions of {x1.name}'s shape, {x1.shape}"
        )


def _check_parameter_shapes(
    specs: list[Spec], gamma: Spec, whole: list[Shape], who: object
) -> None:
    if not specs:
        return
    accepted = whole + [(1,) * ones + gamma.shape[-1:] for ones in range(gamma.rank)]
    if specs[0].shape not in accepted:
        raise AclError(
            f"{specs[0].name} has shape {specs[0].shape}; with {gamma.name} of shape "
            f"{gamma.shape}, {who} needs {listing(accepted)}"
        )
    for spec in specs[1:]:
        checks.same_shape(spec, specs[0])


def _with_outputs(given: _Operands, options: Options) -> _Operands:
    x1, codes = given.x1, _arrays(given.y1, given.y2)
    for spec in codes:
        checks.dtype_in(spec, QUANTIZED)
    dtype = options.dtype or (codes[0].dtype if codes else INT8)
    y2 = given.y2
    if given.scales2:
        y2 = checks.output(y2, "y2", dtype, x1.shape)
    elif y2:  # never written, so it may lie anywhere
        checks.dtype_in(y2, [dtype])
        checks.same_shape(y2, x1)
    y1 = checks.output(given.y1, "y1", dtype, x1.shape)
    return given._replace(y1=y1, y2=y2, x=checks.output(given.x, "x", x1.dtype, x1.shape))


def _check_product(product: Product, operands: _Operands, options: Options, has_y1: bool) -> None:
    x1, gamma, y1 = operands.x1, operands.gamma, operands.y1
    assert y1
    _check_type_row(product, operands, y1 if has_y1 else y1._replace(name="dtype"))
    _check_gamma_shape(x1, gamma, gamma.shape, product)
    parameters = operands.scales() + operands.zero_points()
    _check_parameter_shapes(parameters, gamma, [gamma.shape], product)
    if not (options.divide or product.multiplies):
        raise AclError(f"div_mode (divMode) is false; {product} only divides")
    check_axis(options.axis, x1.rank, product)
    lengths = [(x1, gamma.size), (y1, gamma.size), *((spec, spec.size) for spec in parameters)]
    for spec, length in lengths:
        if length * spec.itemsize < product.least_row_bytes:
            raise AclError(
                f"{spec.name} has rows of {length * spec.itemsize} bytes ({length} {spec.dtype}); "
                f"{product} needs at least {product.least_row_bytes} bytes"
            )


def check_axis(axis: int, rank: int, product: Product | None) -> None:
    """It has no effect, so only a product minds it."""
    if product and product is not products.ANY and abs(axis) > rank:
        raise AclError(f"axis is {axis}; {product} needs {-rank} to {rank}")


def _check_type_row(product: Product, operands: _Operands, y: Spec) -> None:
    """Narrows the product's rows argument by argument, to blame the first that leaves none."""
    columns = {
        "x": [operands.x1, operands.gamma],
        "scales": operands.scales(),
        "zero_points": operands.zero_points(),
        "y": [y],
    }
    rows = product.type_rows
    causes: list[str] = []
    for column, specs in columns.items():
        for spec in specs:
            accepted = [getattr(row, column) for row in rows]
            if spec.dtype not in accepted:
                given = f"with {listing(causes, 'and')}, " if causes else ""
                raise AclError(
                    f"{spec.name} is {spec.dtype}; {given}{product} needs {listing(accepted)}"
                )
            if len(set(accepted)) > 1 or spec is operands.x1:
                causes.append(f"{spec.dtype} {spec.name}")
            rows = tuple(row for row in rows if getattr(row, column) == spec.dtype)
