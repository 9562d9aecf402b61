"""Quantisation."""

from typing import Any

from foothill.composite import mx_quantization, quantization, quantize
from foothill.composite.by_name import Arguments
from foothill.npu import format_tags
from foothill.npu.calls.overload import Overload


class _KeepingTheFormat(Overload):
    def run(self, arguments: Arguments) -> Any:
        return format_tags.carried_over(arguments["weight"], super().run(arguments))


Overload(
    "npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1, "
    "bool div_mode=True) -> Tensor",
    quantize.quantize,
)
Overload(
    "npu_dynamic_quant(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, "
    'int? dst_type=None, str quant_mode="pertoken", float dst_type_max=0.0) -> (Tensor, Tensor)',
    quantization.dynamic_quant,
)
Overload(
    "npu_dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, "
    "Tensor? activation_scale=None, Tensor? bias=None, Tensor? quant_scale=None, "
    "Tensor? quant_offset=None, Tensor? group_index=None, bool activate_left=False, "
    "int quant_mode=0, int? dst_type=None, int? round_mode=None, int? activate_dim=None, "
    "int swiglu_mode=0, float clamp_limit=7.0, float glu_alpha=1.702, float glu_bias=1.0) "
    "-> (Tensor, Tensor)",
    quantization.dequant_swiglu_quant,
)
Overload(
    'npu_dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode="rint", int dst_type=296, '
    "int block_size=32, int? scale_alg=0, float dst_type_max=0.0, "
    "float max_low_bound=0.0) -> (Tensor, Tensor)",
    mx_quantization.dynamic_mx_quant,
)
Overload(
    "npu_rms_norm_dynamic_mx_quant(Tensor x, Tensor gamma, *, Tensor? beta=None, "
    'float epsilon=1e-06, int scale_alg=0, str round_mode="rint", int dst_type=296) -> (Tensor, '
    "Tensor, Tensor)",
    mx_quantization.rms_norm_dynamic_mx_quant,
)
Overload(
    "npu_add_rms_norm_dynamic_mx_quant(Tensor x1, Tensor x2, Tensor gamma, *, Tensor? beta=None, "
    'float epsilon=1e-06, int scale_alg=0, str round_mode="rint", int dst_type=296) -> (Tensor, '
    "Tensor, Tensor, Tensor)",
    mx_quantization.add_rms_norm_dynamic_mx_quant,
)
Overload(
    "npu_dynamic_dual_level_mx_quant(Tensor input, *, Tensor? smooth_scale=None, "
    'str round_mode="rint") -> (Tensor, Tensor, Tensor)',
    mx_quantization.dynamic_dual_level_mx_quant,
)
Overload(
    "npu_kronecker_quant(Tensor x, Tensor kronecker_p1, Tensor kronecker_p2, "
    "float? clip_ratio=None, int? dst_dtype=None, float? dst_type_max=None) -> (Tensor out, "
    "Tensor quant_scale)",
    mx_quantization.kronecker_quant,
)
_KeepingTheFormat(
    "npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor",
    mx_quantization.convert_weight_to_int4pack,
    no_effect=("inner_k_tiles",),
)
