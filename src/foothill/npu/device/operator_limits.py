"""What users have reported that PyTorch's own operators refuse on a device. Add none without a
source. csrc/device/limits.h notices each one, by its name here.
"""

from foothill.npu import limits
from foothill.npu.device import native
from foothill.npu.limits import Limit

_A2 = ("a2",)

LIMITS = {
    "copy": Limit(
        "Tensor.copy_, clone, contiguous",
        "a tensor that is copied must have at most 8 dimensions",
        "sglang#14159",
        _A2,
    ),
    "index": Limit(
        "indexing, torch.gather",
        "the tensor must not be complex",
        "vllm-omni#4911, vllm-omni#6571",
        _A2,
    ),
    "repeat_interleave": Limit(
        "torch.repeat_interleave", "the tensor must not be float64", "diffusers#10428", _A2
    ),
    "where": Limit("torch.where", "neither value may be a 0-d CPU tensor", "diffusers#13015", _A2),
    "float8": Limit("float8_e4m3fn", "no tensor may have this type", "xllm#1427", _A2),
}


def _meet(limit: str, detail: str) -> None:
    limits.meet(LIMITS[limit], detail, on_device=True)


def register() -> None:
    native.library_for("_foothill_npu").impl("meet", _meet, "CPU")
