"""Settings that programs assign to."""

import functools

from .._missing import missing

__getattr__ = functools.partial(missing, "torch.npu.config")

# It has no effect, since the virtual device has no memory layouts of its own.
allow_internal_format = False
