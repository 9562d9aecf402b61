"""Makes one test method into several: one for each type and format."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from .._missing import missing

__getattr__ = functools.partial(missing, __name__)

Test = TypeVar("Test", bound=Callable[..., Any])


def _varying(parameter: str, values: tuple[Any, ...]) -> Callable[[Test], Test]:
    def mark(test: Test) -> Test:
        vars(test)["_varies"] = {**vars(test).get("_varies", {}), parameter: values}
        return test

    return mark


def Dtypes(*dtypes: torch.dtype) -> Callable[[Test], Test]:
    """The values of a test's parameter `dtype`."""
    return _varying("dtype", dtypes)


def Formats(*formats: int) -> Callable[[Test], Test]:
    """The values of a test's parameter `npu_format`."""
    return _varying("npu_format", formats)


def _given(test: Callable[..., Any], values: dict[str, Any]) -> Callable[..., Any]:
    """The method, with those of the values that it has parameters for."""
    parameters = inspect.signature(test).parameters
    taken = {name: value for name, value in values.items() if name in parameters}

    @functools.wraps(test)
    def instance(self: Any) -> Any:
        return test(self, **taken)

    del instance.__wrapped__  # or pytest would take the parameters for fixtures
    return instance


def instantiate_tests(suite: type) -> type:
    """Replaces each marked method with its instances, such as test_add_float16_2."""
    for name, test in list(vars(suite).items()):
        if not (varies := dict(sorted(getattr(test, "_varies", {}).items()))):
            continue
        delattr(suite, name)
        for values in itertools.product(*varies.values()):
            suffixes = [str(value).removeprefix("torch.") for value in values]
            given = {"device": "npu", **dict(zip(varies, values, strict=True))}
            setattr(suite, "_".join([name, *suffixes]), _given(test, given))
    return suite
