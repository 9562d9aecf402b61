"""The calls that quantise to MX formats, or to four bits."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill import ops
from foothill.composite import limits, mx, packing, quantization, rules, type_numbers
from foothill.composite.declaration import composite
from foothill.composite.rules import HALVES, TensorMeta, like
from foothill.composite.type_numbers import FP4, INT4
from foothill.core.dtypes import INT32
from foothill.core.errors import AclError

# In the two-level format, so many values share a float32 scale.
OUTER_BLOCK = 512
_LARGEST_FP4, _LARGEST_INT4 = 6, 7


class _Options(NamedTuple):
    dst_type: int
    round_mode: str
    scale_alg: int | None

    @property
    def dtype(self) -> str:
        return type_numbers.read("dst_type", self.dst_type, mx.TYPES)

    def rule(
        self, name: str, x: Tensor, axis: int = -1, block: int = mx.BLOCK
    ) -> tuple[TensorMeta, TensorMeta]:
        mx.check_options(self.dtype, self.round_mode, self.scale_alg)
        return mx.rule(name, x.shape, self.dtype, axis, block)

    def apply(self, x: Tensor, axis: int = -1, block: int = mx.BLOCK) -> tuple[Tensor, Tensor]:
        return mx.quantized(x, self.dtype, axis, block, self.round_mode, self.scale_alg)


def _rule(input: Tensor, axis: int, block_size: int, options: _Options) -> tuple[TensorMeta, ...]:
    rules.floats(input=input)
    rules.rank("input", input, 1)
    rules.dimension("axis", axis, input.ndim)
    rules.between("block_size", block_size, 1, 2**16)
    return options.rule("input", input, axis, block_size)


@composite(
    rule=_rule,
    limits=[
        limits.only_on("950"),
        limits.types("input", *HALVES).on("950"),
        limits.needs(
            "block_size must be a multiple of 32, up to 1024",
            lambda block_size: block_size % 32 == 0 and block_size <= 1024,
        ).on("950"),
    ],
)
def dynamic_mx_quant(
    input: Tensor, axis: int, block_size: int, options: _Options
) -> tuple[Tensor, Tensor]:
    """Divides each block along `axis` by a power of two, 2 ** e, and rounds it to `dst_type`.

    With m = max(abs(block)), e = floor(log2(m)) - emax, where emax is 8 for E4M3FN, 15 for E5M2 and
    2 for FP4. Values past the type's largest saturate. e is at least -127.

    Args:
        input: floats.
        dst_type: FP4, which is the default; float8_e4m3fn or float8_e5m2.
        round_mode: 'rint' takes ties to even, and 'round' away from zero. 'floor' rounds down.
        scale_alg: with 1, which is for 8-bit types, e = ceil(log2(m / the type's largest value)).

    Returns:
        y: as `input`, in `dst_type`. FP4 is uint8, with the last size halved.
        scales: uint8, e + 127. They have input's shape, with `axis` counting pairs of blocks, and
            a new last dimension of 2. A last block without a partner is paired with a 0.

    Readings:
        scale_alg 1 follows a caller's description.
        A block that holds NaN or infinity has the scale 255. Its codes are NaN, or 0 in FP4.
        Only 950 has the call. It has no page, but every test and caller is for that product.

    Outside check:
        Unchecked, but for zeros, and as a part of npu_dynamic_dual_level_mx_quant.
    """
    return options.apply(input, axis, block_size)


class _Norm(NamedTuple):
    gamma: Tensor
    beta: Tensor | None
    epsilon: float

    def rule(self, name: str, x: Tensor) -> TensorMeta:
        """Returns rstd's shape and type."""
        rules.floats(**{name: x}, gamma=self.gamma, beta=self.beta)
        rules.rank(name, x, 1)
        rules.between(f"the last size of {name}", x.shape[-1], 1)
        rules.shape("gamma", self.gamma, x.shape[-1:])
        rules.shape("beta", self.beta, x.shape[-1:])
        rules.between("epsilon", self.epsilon, 0)
        return TensorMeta((*x.shape[:-1], 1), torch.float32)

    def apply(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y, rstd = ops.rms_norm.rms_norm(
            x.flatten(0, -2) if x.ndim > 2 else x, self.gamma, epsilon=self.epsilon
        )
        return (y if self.beta is None else y.add_(self.beta)).view(x.shape), rstd


def _norm_rule(x: Tensor, norm: _Norm, options: _Options) -> tuple[TensorMeta, ...]:
    rstd = norm.rule("x", x)
    return *options.rule("x", x), rstd


@composite(rule=_norm_rule, limits=[limits.only_on("950"), limits.types("x", *HALVES).on("950")])
def rms_norm_dynamic_mx_quant(x: Tensor, norm: _Norm, options: _Options) -> tuple[Tensor, ...]:
    """npu_dynamic_mx_quant of rms_norm(x) * gamma + beta, which is not rounded in between.

    Args:
        x: floats, (..., H).
        gamma, beta: floats, (H,).

    Returns:
        y, scales: as from npu_dynamic_mx_quant.
        rstd: float32, (..., 1).

    Outside check:
        Unchecked, but for zeros.
    """
    y, rstd = norm.apply(x.float().contiguous())
    return *options.apply(y), rstd


def _add_norm_rule(
    x1: Tensor, x2: Tensor, norm: _Norm, options: _Options
) -> tuple[TensorMeta, ...]:
    rstd = norm.rule("x1", x1)
    rules.dtype("x2", x2, x1.dtype)
    rules.shape("x2", x2, x1.shape)
    codes, scales = options.rule("x1", x1)
    return codes, like(x1), scales, rstd


@composite(
    rule=_add_norm_rule, limits=[limits.only_on("950"), limits.types("x1", *HALVES).on("950")]
)
def add_rms_norm_dynamic_mx_quant(
    x1: Tensor, x2: Tensor, norm: _Norm, options: _Options
) -> tuple[Tensor, ...]:
    """x = x1 + x2, and then npu_rms_norm_dynamic_mx_quant of x. It returns (y, x, scales, rstd).

    Outside check:
        Unchecked, but for zeros.
    """
    x = (x1.float() + x2).contiguous()
    y, rstd = norm.apply(x)
    codes, scales = options.apply(y)
    return codes, x, scales, rstd


def outer_blocks(length: int) -> int:
    return (length + OUTER_BLOCK - 1) // OUTER_BLOCK


def _dual_level_rule(input: Tensor, round_mode: str) -> tuple[TensorMeta, ...]:
    rules.floats(input=input)
    rules.rank("input", input, 1)
    mx.check_options(FP4, round_mode, 0)
    codes, inner = mx.rule("input", input.shape, FP4)
    return (
        codes,
        TensorMeta((*input.shape[:-1], outer_blocks(input.shape[-1])), torch.float32),
        inner,
    )


@composite(
    rule=_dual_level_rule,
    limits=[
        limits.only_on("950"),
        limits.types("input", *HALVES).on("950"),
        limits.ranks("input", 1, 7).on("950"),
        limits.not_empty("input").on("950"),
    ],
)
def dynamic_dual_level_mx_quant(input: Tensor, round_mode: str) -> tuple[Tensor, ...]:
    """For each 512 values of a row, s = max(abs(values)) / 6. Then values / s, rounded to input's
    type, go through npu_dynamic_mx_quant to FP4.

    Args:
        input: floats, (..., K), with K even.

    Returns:
        y: uint8, (..., K / 2).
        level0_scale: s, as float32 (..., ceil(K / 512)).
        level1_scale: the MX scales, (..., ceil(K / 64), 2).

    Readings:
        Where s is 0, the values are left as zeros.

    Outside check:
        Tested, on one input.
    """
    length = input.shape[-1]
    blocks = mx.in_blocks(input, OUTER_BLOCK, outer_blocks(length))
    outer = blocks.abs().amax(-1) / _LARGEST_FP4
    scaled = (blocks / outer.masked_fill(outer == 0, 1)[..., None]).to(input.dtype)
    codes, inner = mx.quantized(scaled.flatten(-2)[..., :length], FP4, round_mode=round_mode)
    return codes, outer, inner


def _pack_rule(weight: Tensor) -> TensorMeta:
    rules.dtype("weight", weight, torch.int32, torch.float32)
    rules.rank("weight", weight, 1)
    return TensorMeta(packing.packed_shape("weight", weight.shape, weight.dtype), weight.dtype)


@composite(
    rule=_pack_rule,
    limits=[
        *[
            limit.on(*limits.PRODUCTS, "950")
            for limit in (
                limits.ranks("weight", 2, 3),
                limits.contiguous("weight"),
                limits.not_empty("weight"),
            )
        ],
        limits.only_on("950", "a float32 weight", lambda weight: weight.is_floating_point()),
    ],
)
def convert_weight_to_int4pack(weight: Tensor) -> Tensor:
    """Packs each eight values of the last dimension into one element, the first lowest.

    Args:
        weight: int32, of which only the low four bits count. Or float32, which gives FP4 codes; a
            value that FP4 lacks becomes 0.

    Returns:
        packed: of weight's type and format, with an eighth of its last size.

    Outside check:
        Golden for int4, and tested for FP4.
    """
    codes = packing.fp4_codes(weight) if weight.is_floating_point() else weight
    return packing.packed(codes, weight.dtype)


def _kronecker_rule(
    x: Tensor,
    kronecker_p1: Tensor,
    kronecker_p2: Tensor,
    clip_ratio: float | None,
    dst_dtype: int | None,
) -> tuple[TensorMeta, TensorMeta]:
    rules.floats(x=x, kronecker_p1=kronecker_p1, kronecker_p2=kronecker_p2)
    rules.shape("x", x, (None, None, None))
    tokens, height, width = x.shape
    rules.shape("kronecker_p1", kronecker_p1, (height, height))
    rules.shape("kronecker_p2", kronecker_p2, (width, width))
    if clip_ratio is not None and not 0 < clip_ratio <= 1:
        raise AclError(f"clip_ratio is {clip_ratio}; it must be above 0, and at most 1")
    if (
        dst_dtype is not None
        and type_numbers.read("dst_dtype", dst_dtype, (INT32, INT4, FP4)) == FP4
    ):
        raise AclError("dst_dtype is FP4, which is not implemented: no source gives its formula")
    return quantization.codes_like("x", x.shape, INT4), TensorMeta((tokens,), torch.float32)


@composite(
    rule=_kronecker_rule,
    limits=[limits.types("x", *HALVES), limits.one_type("x kronecker_p1 kronecker_p2")],
)
def kronecker_quant(
    x: Tensor, kronecker_p1: Tensor, kronecker_p2: Tensor, clip_ratio: float | None
) -> tuple[Tensor, Tensor]:
    """t = p1 @ x @ p2 for each token;  scale = max(abs(t)) / (7 * clip_ratio);  y = t / scale.

    Args:
        x: floats, (T, M, N), with N a multiple of 8.
        kronecker_p1, kronecker_p2: floats, (M, M) and (N, N).
        clip_ratio: above 0 and at most 1, which is the default.
        dst_dtype: int32 or quint4x2, which both mean int4.

    Returns:
        y: int32, (T, M, N / 8), with eight int4 codes in each element.
        scale: float32, (T,).

    Readings:
        Codes are rounded half to even, although op-plugin's reference truncates them.
        A token of zeros gives zeros and a scale of 0.

    Outside check:
        Golden, but loosely.
    """
    t = kronecker_p1.float() @ x.float() @ kronecker_p2.float()
    return quantization.quantized_over(t, INT4, (1, 2), _LARGEST_INT4 * (clip_ratio or 1))
