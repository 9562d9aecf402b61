"""Gives torch.autocast("npu") a device's lists of operators.

They are CUDA's, which are read from the installed PyTorch's header, with the differences that
torch_npu's AutoCastOps.cpp has.
"""

import re
from typing import Any

import torch

from foothill.npu.device import build, native, operator_limits

# The header's names for its lists, in the order of CastPolicy in autocast.h.
POLICIES = ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE", "PROMOTE")

_NOT_CAST = re.compile(r"rms_norm|_?upsample_.*|linalg_vecdot|vdot")
_ADDED = {"FP32": ["norm.Scalar", "norm.ScalarOpt_dim"]}


def _binary_cross_entropy(*args: Any, **kwargs: Any) -> Any:
    operator_limits.report_violation("binary_cross_entropy", "")
    with torch._C._DisableAutocast():
        return torch.ops.aten.binary_cross_entropy.default(*args, **kwargs)


def register() -> None:
    header = (build.pytorch().headers / "ATen" / "autocast_mode.h").read_text("utf-8")
    one_line_macros = header.replace("\\\n", " ")
    for policy, name in enumerate(POLICIES):
        (entries,) = re.findall(rf"#define AT_FORALL_{name}\(_\)(.*)", one_line_macros)
        # An entry is _(operator) or _(operator, overload).
        listed = [entry.replace(", ", ".") for entry in re.findall(r"_\((.*?)\)", entries)]
        for operator in listed + _ADDED.get(name, []):
            if not _NOT_CAST.fullmatch(operator):
                native.operators.autocast_operator(operator, policy)
    aten = native.library_for("aten")
    aten.impl("binary_cross_entropy", _binary_cross_entropy, "AutocastPrivateUse1")
