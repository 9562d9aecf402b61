"""A unittest case that compares tensors on any device."""

import functools
import os
import random
import unittest
from collections.abc import Mapping
from numbers import Number
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

from .._missing import missing

__getattr__ = functools.partial(missing, __name__)

_NUMERIC = (torch.Tensor, np.ndarray, np.number, np.bool_, Number)


def run_tests() -> None:
    unittest.main()


def _array(value: Any) -> NDArray[Any]:
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    host = value.detach().cpu().resolve_conj().resolve_neg()
    if host.dtype == torch.bfloat16:
        return np.asarray(host.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return host.numpy()


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    """A type in which differences neither wrap nor round. A long double holds any int64."""
    if values.dtype.kind == "c":
        return values.astype(np.complex128)
    return values.astype(np.longdouble if values.dtype.kind in "iu" else np.float64)


def _distance(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """It is 0 between equal infinities, and between two NaNs."""
    with np.errstate(invalid="ignore"):
        return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.abs(x - y))


class TestCase(unittest.TestCase):
    precision = 1e-5
    exact_dtype = False

    def run(self, result: unittest.TestResult | None = None) -> unittest.TestResult | None:
        """Seeds here, since a suite's own setUp often does not call its base class's."""
        seed = int(os.environ.get("SEED", "666"))
        torch.manual_seed(seed)
        random.seed(seed)
        return super().run(result)

    def assertExpectedInline(self, actual: str, expect: str, skip: int = 0) -> None:
        """Compares two texts. It never rewrites the test, so `skip`, which finds it, is unused."""
        self.assertMultiLineEqual(expect, actual)

    def _require(self, condition: object, problem: str, message: str | None) -> None:
        if not condition:
            self.fail(f"{problem}: {message}" if message else problem)

    def _require_alike(
        self, x: NDArray[Any], y: NDArray[Any], types_too: bool, message: str | None
    ) -> None:
        self._require(x.shape == y.shape, f"the shapes differ, {x.shape} and {y.shape}", message)
        if types_too:
            self._require(x.dtype == y.dtype, f"the types differ, {x.dtype} and {y.dtype}", message)
        same_nans = np.array_equal(np.isnan(_widened(x)), np.isnan(_widened(y)))
        self._require(same_nans, "the NaNs are in different places", message)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """With p as the precision, fails if more than p * size elements are off by p, and as many
        are off by p times the larger magnitude. bfloat16 uses allclose, and bool must be exact.

        Args:
            x, y: tensors on any device, arrays, numbers, or sequences of them.
            prec: p for every type but those of `prec16`.
            prec16: p for float16, and both tolerances for bfloat16.
            auto_trans_dtype: whether to convert x to y's type first.
            message: added to a failure's text.
        """
        if isinstance(x, list | tuple) and isinstance(y, list | tuple):
            self._require(len(x) == len(y), f"the lengths differ, {len(x)} and {len(y)}", message)
            for one, other in zip(x, y, strict=True):
                self.assertRtolEqual(one, other, prec, prec16, auto_trans_dtype, message)
            return
        x, y = _array(x), _array(y)
        if auto_trans_dtype:
            x = x.astype(y.dtype)
        self._require_alike(x, y, True, message)

        dtype, x, y = x.dtype, _widened(x), _widened(y)
        distance = _distance(x, y)
        if dtype == np.bool_:
            agrees = not distance.any()
        elif dtype == ml_dtypes.bfloat16:
            agrees = np.allclose(x, y, rtol=prec16, atol=prec16, equal_nan=True)
        else:
            p = prec16 if dtype == np.float16 else prec
            off_absolutely = distance > p
            off_relatively = (distance > p * np.maximum(abs(x), abs(y))) | np.isinf(distance)
            agrees = min(off_absolutely.sum(), off_relatively.sum()) <= p * x.size
        self._require(agrees, f"the values differ, by up to {distance.max(initial=0):g}", message)

    def assertEqual(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        prec: float | str | None = None,
        message: str = "",
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
        *,
        msg: str | None = None,
    ) -> None:
        """Fails if two values differ in shape, or anywhere by more than `prec`.

        Args:
            x, y: tensors, arrays, numbers, or containers of them. Anything else must be equal.
            prec: 1e-5 by default. A string here is the message, as in unittest.
            message, msg: added to a failure's text.
            allow_inf: whether equal infinities pass.
            exact_dtype: whether the types must agree too.
        """
        if isinstance(prec, str):
            message = prec
        allowed = self.precision if prec is None or isinstance(prec, str) else prec
        message = msg or message
        if isinstance(x, Mapping) and isinstance(y, Mapping):
            super().assertEqual(set(x), set(y), message)
            x, y = list(x.values()), [y[key] for key in x]
        if isinstance(x, list | tuple) and isinstance(y, list | tuple):
            self._require(len(x) == len(y), f"the lengths differ, {len(x)} and {len(y)}", message)
            for one, other in zip(x, y, strict=True):
                self.assertEqual(one, other, allowed, message, allow_inf, exact_dtype)
            return
        if not all(isinstance(value, (*_NUMERIC, list, tuple)) for value in (x, y)):
            super().assertEqual(x, y, message or None)
            return

        # A number is compared with a tensor's only element, whatever the tensor's shape.
        has_number = isinstance(x, Number) or isinstance(y, Number)
        x, y = _array(x), _array(y)
        if has_number and x.size == y.size == 1:
            x, y = x.reshape(()), y.reshape(())
        types_too = self.exact_dtype if exact_dtype is None else exact_dtype
        self._require_alike(x, y, types_too and not has_number, message)
        x, y = _widened(x), _widened(y)
        has_infinity = np.isinf(x).any() or np.isinf(y).any()
        self._require(allow_inf or not has_infinity, "a value is infinite; see allow_inf", message)
        largest = _distance(x, y).max(initial=0)
        self._require(largest <= allowed, f"the values differ, by up to {largest:g}", message)
