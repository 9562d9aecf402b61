"""Decorators for tests of several devices."""

import functools
import unittest
from collections.abc import Callable

from .. import npu
from .._missing import missing
from .common_utils import Test

__getattr__ = functools.partial(missing, __name__)


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Callable[[Test], Test]:
    """Skips a test if there are fewer devices than it needs."""
    has_enough = npu.device_count() >= npu_number_needed
    return unittest.skipUnless(has_enough, f"needs {npu_number_needed} devices")
