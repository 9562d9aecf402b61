"""foothill's torchair: as much of Ascend's graph compiler as it takes to choose it as a back end.

It can be imported only under `foothill npu`, or after `foothill.npu.enable()`.
"""

from typing import NoReturn

from .configs.compiler_config import CompilerConfig

__all__ = ["CompilerConfig", "get_npu_backend"]

_MODES = ("max-autotune", "reduce-overhead")


def get_npu_backend(*, compiler_config: CompilerConfig | None = None) -> str:
    """A back end for torch.compile. It traces the program, but fuses nothing in either mode."""
    if compiler_config is not None and compiler_config.mode not in _MODES:
        raise ValueError(f"mode must be one of {_MODES}, and is {compiler_config.mode!r}")
    # The device takes over Inductor's npu graphs: see foothill.npu.device.compiling.
    return "inductor"


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"foothill's torchair does not provide torchair.{name}")
