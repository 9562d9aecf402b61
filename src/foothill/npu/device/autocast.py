"""Gives torch.autocast("npu") CUDA's lists of operators, from the installed PyTorch's header."""

import re

from foothill.npu.device import build, native

# The header's names for its lists, in the order of CastPolicy in autocast.h.
POLICIES = ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE", "PROMOTE")


def register() -> None:
    header = (build.pytorch().headers / "ATen" / "autocast_mode.h").read_text("utf-8")
    one_line_macros = header.replace("\\\n", " ")
    for policy, name in enumerate(POLICIES):
        (entries,) = re.findall(rf"#define AT_FORALL_{name}\(_\)(.*)", one_line_macros)
        # An entry is _(operator) or _(operator, overload).
        for entry in re.findall(r"_\((.*?)\)", entries):
            native.operators.autocast_operator(entry.replace(", ", "."), policy)
