"""Settings that programs assign to."""

import functools
import sys
from types import ModuleType

from .._missing import missing
from .settings import switch

__getattr__ = functools.partial(missing, "torch.npu.config")


class _Config(ModuleType):
    allow_internal_format = switch("ALLOW_INTERNAL_FORMAT")


sys.modules[__name__].__class__ = _Config
