"""Only `transfer_to_npu`, which takes effect when it is imported."""

import functools

from .._missing import missing

__getattr__ = functools.partial(missing, __name__)
