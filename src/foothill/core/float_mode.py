"""Keeps the caller's floating-point settings out of arithmetic that is done in Python."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

from foothill import _native

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def standard_floats(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Round to nearest, subnormals on, and no warnings from NumPy."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with np.errstate(all="ignore"):
            return _native.in_standard_float_mode(lambda: function(*args, **kwargs))

    return wrapper
