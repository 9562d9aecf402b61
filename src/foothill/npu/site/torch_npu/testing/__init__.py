"""What Ascend's own test suites import."""

import functools

from .._missing import missing

__getattr__ = functools.partial(missing, __name__)
