"""torch.npu, which is also torch_npu.npu. Its functions are those of torch.cuda."""

import functools
import sys

from .._missing import missing
from . import amp, config, devices, graphs, memory, random, settings, streams, tensor_types, utils
from .devices import *
from .devices import _is_in_bad_fork as _is_in_bad_fork
from .devices import _lazy_call as _lazy_call
from .devices import _lazy_init as _lazy_init
from .graphs import *
from .memory import *
from .mstx import mstx
from .random import *
from .settings import *
from .settings import matmul
from .streams import *
from .tensor_types import *

__all__ = [*devices.__all__, *graphs.__all__, *memory.__all__, *random.__all__, *streams.__all__]
__all__ += [*settings.__all__, *tensor_types.__all__]
__all__ += ["amp", "config", "graphs", "matmul", "memory", "mstx", "random", "utils"]

__getattr__ = functools.partial(missing, "torch.npu")

# Checkpointing replays a device's random numbers only if this is set. Without it, the gradients of
# a model with dropout would be silently wrong.
_initialized = True


def _attach() -> None:
    """Finishes the module, once the device is registered."""
    random._adopt_generators()
    # Otherwise `import torch.npu.amp` would load a second copy.
    for name in (
        "amp",
        "config",
        "devices",
        "graphs",
        "memory",
        "mstx",
        "random",
        "streams",
        "utils",
    ):
        sys.modules[f"torch.npu.{name}"] = sys.modules[f"torch_npu.npu.{name}"]
