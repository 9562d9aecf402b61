"""The forms of RMSNorm that are composites. released.py has the others."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.core.errors import AclError
from foothill.npu.calls import a2, quantization, rules
from foothill.npu.calls.declaration import composite
from foothill.npu.calls.released import npu_add_rms_norm, npu_rms_norm
from foothill.npu.calls.rules import HALVES, Result, like
from foothill.npu.calls.type_numbers import INT4
from foothill.ops.dynamic_quant import add_rms_norm_dynamic_quant


def _gemma_rule(self: Tensor, gamma: Tensor, epsilon: float) -> tuple[Result, Result]:
    rules.floats(self=self, gamma=gamma)
    rules.rank("gamma", gamma, 1)
    rules.rank("self", self, gamma.ndim)
    rules.shape("gamma", gamma, self.shape[-gamma.ndim :])
    rules.between("epsilon", epsilon, 0)
    return like(self), Result((*self.shape[: -gamma.ndim], *[1] * gamma.ndim), torch.float32)


@composite(
    "npu_gemma_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
    rule=_gemma_rule,
    limits=[
        a2.ranks("self", 1, 8),
        a2.one_type("self gamma"),
        a2.not_empty("self"),
        a2.contiguous("self gamma"),
    ],
)
def npu_gemma_rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """rstd = 1 / sqrt(mean(self**2) + epsilon);  y = self * rstd * (1 + gamma).

    Args:
        self: floats.
        gamma: floats, with the trailing dimensions of `self` that the mean runs over.

    Returns:
        y: as `self`.
        rstd: float32, with 1s in place of gamma's dimensions.
    """
    rows = self.reshape(self.shape[: -gamma.ndim].numel(), gamma.numel())
    return npu_rms_norm(rows, 1 + gamma.float().flatten(), epsilon)


class _NormAndQuantise(NamedTuple):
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


def _dynamic_quant_rule(a: _NormAndQuantise) -> tuple[Result, ...]:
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
        scales.append(Result(a.x1.shape[:-1] if is_on else (1,), torch.float32))
    return *ys, like(a.x1), *scales


def _one_path(a: _NormAndQuantise, smooth_scale: Tensor | None, dtype: str) -> tuple[Tensor, ...]:
    """(y, scales, x)."""
    x1, x2 = (each.reshape(each.shape[:-1].numel(), each.shape[-1]) for each in (a.x1, a.x2))
    if dtype != INT4:
        return add_rms_norm_dynamic_quant(
            x1, x2, a.gamma, beta=a.beta, smooth_scales=smooth_scale, epsilon=a.epsilon, dtype=dtype
        )
    y, _, x = npu_add_rms_norm(x1.float(), x2.float(), a.gamma, a.epsilon)
    return *quantization.quantized_rows(y if a.beta is None else y + a.beta, dtype, smooth_scale), x


@composite(
    "npu_add_rms_norm_dynamic_quant(Tensor x1, Tensor x2, Tensor gamma, *, "
    "Tensor? smooth_scale1=None, Tensor? smooth_scale2=None, Tensor? beta=None, "
    "float epsilon=1e-6, bool[2]? output_mask=None, int? y_dtype=None) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    rule=_dynamic_quant_rule,
    limits=[
        a2.types("x1", *HALVES),
        a2.ranks("x1", 2, 8),
        a2.not_empty("x1"),
        a2.one_type("x1 gamma beta smooth_scale1 smooth_scale2"),
        quantization.integer_codes("y_dtype"),
    ],
)
def npu_add_rms_norm_dynamic_quant(a: _NormAndQuantise) -> tuple[Tensor, ...]:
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
    """
    dtype, ys, scales = quantization.code_type("y_dtype", a.y_dtype), [], []
    for is_on, smooth_scale in a.paths():
        if is_on:
            y, scale, x = _one_path(a, smooth_scale, dtype)
        ys.append(y if is_on else a.x1.new_zeros(1))
        scales.append(scale if is_on else a.x1.new_zeros(1))
    return *ys, x, *scales
