"""AddRmsNormQuant: a residual add, RMSNorm and one or two quantisations in one pass."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from foothill.backends import RowOperands
from foothill.backends.selection import backend_for
from foothill.core import checks, products
from foothill.core.arguments import (
    Axis,
    Choice,
    CodeType,
    Data,
    Flag,
    Parameter,
    ParameterOrNumber,
    Real,
    optional,
)
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOATS, INT8, INT32, NUMBER, QUANTIZED
from foothill.core.errors import AclError, listing
from foothill.core.operator import Launch, Operator, Output, Result, only_with
from foothill.core.products import Page, Product
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, Shape, Spec
from foothill.ops.rms_norm import check_norm, check_row, leading_axes, row_shape


class TypeRow(NamedTuple):
    """A combination of types that a product accepts."""

    x: str
    scales: str
    zero_points: str
    y: str


class ProductSupport(NamedTuple):
    """What one product accepts of this operator."""

    type_rows: tuple[TypeRow, ...]
    multiplies: bool = False  # whether div_mode may be false
    least_row_bytes: int = 0


_INFERENCE_ROWS = (TypeRow(FLOAT16, FLOAT32, INT32, INT8),)
_ATLAS_ROWS = (*_INFERENCE_ROWS, TypeRow(BFLOAT16, BFLOAT16, BFLOAT16, INT8))
_ALL_ROWS = tuple(
    TypeRow(*inputs, y)
    for y in QUANTIZED
    for inputs in [
        (FLOAT16, FLOAT32, INT32),
        (FLOAT16, FLOAT32, FLOAT32),
        (FLOAT16, FLOAT16, FLOAT16),
        (BFLOAT16, FLOAT32, INT32),
        (BFLOAT16, FLOAT32, FLOAT32),
        (BFLOAT16, BFLOAT16, BFLOAT16),
        (FLOAT32, FLOAT32, FLOAT32),
    ]
)
SUPPORT = {
    products.ANY.name: ProductSupport(_ALL_ROWS, multiplies=True),
    "950": ProductSupport(_ALL_ROWS, multiplies=True),
    "a3": ProductSupport(_ATLAS_ROWS),
    "a2": ProductSupport(_ATLAS_ROWS),
    "inference": ProductSupport(_INFERENCE_ROWS, least_row_bytes=32),
}
PAGE = Page("AddRmsNormQuant", supported=tuple(SUPPORT), unlisted=("350",))


class AddRmsNormQuant(Operator):
    name, page = "add_rms_norm_quant", PAGE
    page_names = {
        **{name: name for name in ("x1", "x2", "gamma", "scales1", "axis", "epsilon")},
        "scales2": "scales2Optional",
        "zero_points1": "zeroPoints1Optional",
        "zero_points2": "zeroPoints2Optional",
        "div_mode": "divMode",
        **{name: f"{name}Out" for name in ("y1", "y2", "x")},
    }

    x1 = Data()
    x2 = Data(lists=FLOAT32)
    # The parameters reach only the codes, which have no gradient.
    gamma = Parameter(has_gradient=False)
    beta = optional(Parameter(has_gradient=False))
    scales1 = ParameterOrNumber()
    zero_points1 = optional(ParameterOrNumber())
    scales2 = optional(ParameterOrNumber())
    zero_points2 = optional(ParameterOrNumber())
    epsilon = Real()
    div_mode = Flag()
    dtype = CodeType()
    rounding = Choice("fused", "stepwise")
    axis = Axis()  # only the page's function and torch_npu's have it

    y1 = Output(holds_codes=True)
    y2 = only_with("scales2", Output(holds_codes=True))
    x = Output(in_place_of=("x1", "x2"))

    def _scales(self) -> list[Spec]:
        return _arrays(self.scales1, self.scales2)

    def _zero_points(self) -> list[Spec]:
        return _arrays(self.zero_points1, self.zero_points2)

    def rule(self) -> dict[str, Result]:
        x1, gamma = self.x1, self.gamma
        check_norm(x1, gamma, self.epsilon)
        checks.alike(self.x2, x1)
        for spec in _arrays(self.beta, *self._scales()):
            checks.dtype_in(spec, FLOATS)
        for spec in self._zero_points():
            checks.dtype_in(spec, (INT32, *FLOATS))
        if self.beta:
            checks.same_shape(self.beta, gamma)
        if self.zero_points2 and not self.scales2:
            raise AclError(f"{self.zero_points2.name} is given, but the second scales are not")
        vectors = [spec for spec in self._scales() + self._zero_points() if spec.size != 1]
        _check_parameter_shapes(vectors, gamma, [gamma.shape, row_shape(gamma.shape)], "it")
        codes = Result(self.dtype, x1.shape)
        return {"y1": codes, "y2": codes, "x": Result(x1.dtype, x1.shape)}

    def limits(self, product: Product) -> None:
        x1, gamma, allowed = self.x1, self.gamma, SUPPORT[product.name]
        parameters = self._scales() + self._zero_points()
        self._check_type_row(product, allowed.type_rows)
        check_row(x1, gamma, gamma.shape, product)
        _check_parameter_shapes(parameters, gamma, [gamma.shape], product)
        if not (self.div_mode or allowed.multiplies):
            raise AclError(f"{self.called('div_mode')} is false; {product} only divides")
        check_axis(self.axis, x1.rank, product)
        lengths = [(x1, gamma.size), (self.y1, gamma.size), *((p, p.size) for p in parameters)]
        for spec, length in lengths:
            if checks.surely(length * spec.itemsize < allowed.least_row_bytes):
                raise AclError(
                    f"{spec.name} has rows of {length * spec.itemsize} bytes ({length} "
                    f"{spec.dtype}); {product} needs at least {allowed.least_row_bytes} bytes"
                )

    def _check_type_row(self, product: Product, rows: Sequence[TypeRow]) -> None:
        """Narrows the product's rows argument by argument, to blame the first that leaves none."""
        is_allocated = not self.y1.device
        columns = {
            "x": [self.x1, self.gamma],
            "scales": self._scales(),
            "zero_points": self._zero_points(),
            "y": [self.y1._replace(name="dtype") if is_allocated else self.y1],
        }
        causes: list[str] = []
        for column, specs in columns.items():
            for spec in specs:
                accepted = [getattr(row, column) for row in rows]
                if spec.dtype not in accepted:
                    given = f"with {listing(causes, 'and')}, " if causes else ""
                    raise AclError(
                        f"{spec.name} is {spec.dtype}; {given}{product} needs {listing(accepted)}"
                    )
                if len(set(accepted)) > 1 or spec is self.x1:
                    causes.append(f"{spec.dtype} {spec.name}")
                rows = [row for row in rows if getattr(row, column) == spec.dtype]

    def batch_axes(self) -> range:
        return leading_axes(self.x1, self.gamma)

    def kernel(self) -> Launch:
        operands = RowOperands(
            x1=self.x1,
            x2=self.x2,
            gamma=self.gamma,
            beta=self.beta,
            scales1=self.scales1,
            zero_points1=self.zero_points1,
            scales2=self.scales2,
            zero_points2=self.zero_points2,
            y1=self.y1,
            y2=self.y2,
            x=self.x,
        )
        row, is_stepwise = row_shape(self.gamma.shape), self.rounding == "stepwise"
        return backend_for(self.x1).row_kernel(
            operands, row, self.epsilon, self.div_mode, is_stepwise
        )


def _arrays(*specs: Spec | None) -> list[Spec]:
    """Those that are present and are not Python numbers."""
    return [spec for spec in specs if spec and spec.dtype != NUMBER]


def _check_parameter_shapes(
    specs: list[Spec], gamma: Spec, whole_rows: list[Shape], who: object
) -> None:
    """Scales and zero points all have one shape: a whole row's, or its last dimension's."""
    if not specs:
        return
    accepted = whole_rows + [(1,) * ones + gamma.shape[-1:] for ones in range(gamma.rank)]
    if all(checks.differ(specs[0].shape, shape) for shape in accepted):
        raise AclError(
            f"{specs[0].name} has shape {specs[0].shape}; with {gamma.name} of shape "
            f"{gamma.shape}, {who} needs {listing(accepted)}"
        )
    for spec in specs[1:]:
        checks.same_shape(spec, specs[0])


def check_axis(axis: int, rank: int, product: Product | None) -> None:
    """`axis` is ignored, but range-checked when a product is chosen."""
    if product and product is not products.ANY and abs(axis) > rank:
        raise AclError(f"axis is {axis}; {product} needs {-rank} to {rank}")


run = entry(AddRmsNormQuant)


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

    A float below is float16, bfloat16 or float32.

    Args:
        x1, x2: (..., *row), 1 to 8 dimensions, of one float type.
        gamma, beta: (*row), float. The mean runs over these dimensions.
        scales1, scales2: (*row), (row[-1],) or one element, float; or a number.
        zero_points1, zero_points2: shaped as the scales, float or int32; or a number.
        epsilon: 0 or more.
        div_mode: if false, the scales multiply.
        dtype: "int8", "hifloat8", "float8_e5m2" or "float8_e4m3fn". By default `out`'s, or int8.
        rounding: "fused", or "stepwise" to round to x1's type after each step up to y.
        out: (y1, y2, x), where a None is allocated. Its x may be x1 or x2.

    Returns:
        y1, y2: q for each pair of scales and zero points, of x1's shape and rounded to `dtype`.
            y2 is None without scales2.
        x: like x1.
    """
    y1, y2, x = run(
        x1, x2, gamma, beta, scales1, zero_points1, scales2, zero_points2,
        epsilon, div_mode, dtype, rounding, -1, out,
    )  # fmt: skip
    return y1, y2, x
