"""A residual add, RMSNorm and one or two quantisations, with scales that are given or found."""

import contextvars
from typing import Any, NamedTuple

import torch
from torch import Tensor

from foothill import ops
from foothill.composite import limits, quantization, rules, type_numbers
from foothill.composite.by_name import Arguments, ByName
from foothill.composite.declaration import composite
from foothill.composite.rules import HALVES, TensorMeta, like
from foothill.composite.type_numbers import INT4
from foothill.core import plans, products
from foothill.core.dtypes import INT8, QUANTIZED
from foothill.core.errors import AclError
from foothill.core.tensor.pytorch import spec_of
from foothill.ops.add_rms_norm_quant import PAGE, AddRmsNormQuant


class _Static(NamedTuple):
    x1: Tensor
    x2: Tensor
    gamma: Tensor
    beta: Tensor | None
    scales1: Tensor
    zero_points1: Tensor | None
    scales2: Tensor | None
    zero_points2: Tensor | None
    epsilon: float
    div_mode: bool
    axis: int
    dst_type: int | None

    def for_the_kernel(self) -> dict[str, Any]:
        """The kernel operator's arguments, by name."""
        given = self.dst_type
        dtype = INT8 if given is None else type_numbers.read("dst_type", given, QUANTIZED)
        return {**self._asdict(), "dtype": dtype, "rounding": "fused"}


def _checked(a: _Static) -> AddRmsNormQuant:
    """Checks shapes and types by the kernel operator's rule, and returns the checked call."""
    values = a.for_the_kernel()
    specs = {name: spec_of(name, x) for name, x in values.items() if isinstance(x, Tensor)}
    plans.check(call := AddRmsNormQuant(values | specs), given={}, keeps_format=False)
    return call


def _static_rule(a: _Static) -> tuple[TensorMeta, ...]:
    codes = TensorMeta(a.x1.shape, type_numbers.storage(_checked(a).dtype))
    return codes, codes, like(a.x1)


class _PageLimit(limits.ArgumentLimit):
    """The kernel operator knows what each product takes, and explains its own objections."""

    def objection(self, arguments: Arguments, product: products.Product) -> str | None:
        call: Any = self.holds(arguments)
        return products.objection(product, PAGE, call.limits)


@composite(
    rule=_static_rule,
    limits=[
        _PageLimit(
            "the types, the shapes and div_mode must be ones that the product takes for "
            "AddRmsNormQuant",
            "the reference page of AddRmsNormQuant",
            tuple(products.PRODUCTS),
            ByName(_checked),
        ),
        limits.one_type("gamma beta"),
        limits.needs("axis must be -1", lambda axis: axis == -1),
    ],
    takes_dtensors=True,
)
def add_rms_norm_quant(a: _Static) -> tuple[Tensor, ...]:
    """x = x1 + x2;  y = rms_norm(x) * gamma + beta;  y1 = round(y / scales1 + zero_points1).

    It is foothill.add_rms_norm_quant, under torch_npu's names.

    Args:
        x1, x2: floats of one type and shape.
        gamma, beta: floats, with the trailing dimensions of x1 that the mean runs over.
        scales1, zero_points1, scales2, zero_points2: of gamma's shape. A missing zero point is 0.
        div_mode: if it is false, the scales multiply.
        dst_type: int8, which is the default, or an 8-bit float.

    Returns:
        y1, y2: as x1, in `dst_type`.
        x: as x1.

    Readings:
        Without scales2, y2 is zeros. One source takes scales2 to be 1.

    Outside check:
        Tested, with real callers' code.
    """
    values = a.for_the_kernel()
    # The door has applied the page's limits, so the kernel operator must not report them again.
    # The product is lifted in a copy of the context, so that Ctrl-C cannot leave it lifted.
    run = products.product(None)(ops.add_rms_norm_quant.run)
    arguments = [values[name] for name in AddRmsNormQuant.arguments]
    y1, y2, x = contextvars.copy_context().run(run, *arguments, None)
    return y1, torch.zeros_like(y1) if y2 is None else y2, x


class _Dynamic(NamedTuple):
    x1: Tensor
    x2: Tensor
    gamma: Tensor
    smooth_scale1: Tensor | None
    smooth_scale2: Tensor | None
    beta: Tensor | None
    epsilon: float
    output_mask: list[bool] | None
    y_dtype: int | None

    def paths(self) -> list[tuple[bool, Tensor | None]]:
        """Whether each of the two quantisations is on, and its smooth scale."""
        has_both = self.smooth_scale1 is not None and self.smooth_scale2 is not None
        mask = self.output_mask or [True, has_both]
        return list(zip(mask, (self.smooth_scale1, self.smooth_scale2), strict=True))


def _dynamic_rule(a: _Dynamic) -> tuple[TensorMeta, ...]:
    rules.floats(x1=a.x1)
    rules.rank("x1", a.x1, 1)
    rules.dtype("x2", a.x2, a.x1.dtype)
    rules.shape("x2", a.x2, a.x1.shape)
    for name in ("gamma", "beta", "smooth_scale1", "smooth_scale2"):
        rules.dtype(name, getattr(a, name), *rules.FLOATS)
        rules.shape(name, getattr(a, name), a.x1.shape[-1:])
    rules.between("epsilon", a.epsilon, 0)
    if a.output_mask and (len(a.output_mask) != 2 or not any(a.output_mask)):
        raise AclError(f"output_mask is {a.output_mask}; it must be two flags, with one True")
    codes = quantization.codes_like("x1", a.x1.shape, quantization.code_type("y_dtype", a.y_dtype))
    ys, scales = [], []
    for number, (is_on, smooth_scale) in enumerate(a.paths(), 1):
        if not is_on:
            rules.absent(f"while y{number} is off", **{f"smooth_scale{number}": smooth_scale})
        ys.append(codes if is_on else codes._replace(shape=(1,)))
        scales.append(TensorMeta(a.x1.shape[:-1] if is_on else (1,), torch.float32))
    return *ys, like(a.x1), *scales


def _one_path(a: _Dynamic, smooth_scale: Tensor | None, dtype: str) -> tuple[Tensor, ...]:
    """One of the two quantisations. Returns its codes, its scales and the sum."""
    x1, x2 = (
        addend.reshape(addend.shape[:-1].numel(), addend.shape[-1]) for addend in (a.x1, a.x2)
    )
    if dtype != INT4:
        return ops.dynamic_quant.add_rms_norm_dynamic_quant(
            x1, x2, a.gamma, beta=a.beta, smooth_scales=smooth_scale, epsilon=a.epsilon, dtype=dtype
        )
    y, _, x = ops.rms_norm.add_rms_norm(x1.float(), x2.float(), a.gamma, epsilon=a.epsilon)
    return *quantization.quantized_rows(y if a.beta is None else y + a.beta, dtype, smooth_scale), x


@composite(
    rule=_dynamic_rule,
    limits=[
        limits.types("x1", *HALVES),
        limits.ranks("x1", 2, 8),
        limits.not_empty("x1"),
        limits.one_type("x1 gamma beta smooth_scale1 smooth_scale2"),
        quantization.integer_codes("y_dtype"),
    ],
)
def add_rms_norm_dynamic_quant(a: _Dynamic) -> tuple[Tensor, ...]:
    """x = x1 + x2;  y = rms_norm(x) * gamma + beta;  then npu_dynamic_quant of y, once or twice.

    Args:
        x1, x2: floats of one type and shape, (..., H).
        gamma, beta, smooth_scale1, smooth_scale2: floats, (H,).
        output_mask: which of the two quantisations are on. By default the first is, and the
            second only if both smooth scales are given.
        y_dtype: as npu_dynamic_quant's `dst_type`.

    Returns:
        y1, y2: as x1, in `y_dtype`.
        x: as x1.
        scale1, scale2: float32, of shape x1.shape[:-1].

    Readings:
        Sources differ on the results of a quantisation that is off. Each is one zero here.

    Outside check:
        Tested, with real callers' code.
    """
    dtype, ys, scales = quantization.code_type("y_dtype", a.y_dtype), [], []
    code_type = quantization.codes_like("x1", a.x1.shape, dtype).dtype
    for is_on, smooth_scale in a.paths():
        if is_on:
            y, scale, x = _one_path(a, smooth_scale, dtype)
        ys.append(y if is_on else a.x1.new_zeros(1, dtype=code_type))
        scales.append(scale if is_on else a.x1.new_zeros(1, dtype=torch.float32))
    return *ys, x, *scales
