"""Turns exceptions into statuses, and keeps each thread's last message."""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from foothill._native import acl as native
from foothill.acl import constants as c
from foothill.acl.runtime import interrupts
from foothill.core.errors import INVALID, MISSING, AclError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_recent = threading.local()


class LateFailure(Exception):
    """Queued work failed. The synchronisation that finds out returns the work's own status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def explain(function: str, failure: Exception) -> tuple[str, int]:
    """The message and the status. Only the aclnn functions tell null from invalid."""
    if isinstance(failure, LateFailure):
        return str(failure), failure.status
    if isinstance(failure, AclError):
        is_operator = function.startswith("aclnn")
        return str(failure), failure.code if is_operator else c.ACL_ERROR_INVALID_PARAM
    if isinstance(failure, MemoryError):
        return str(failure) or "out of memory", c.ACL_ERROR_BAD_ALLOC
    return repr(failure), c.ACL_ERROR_INTERNAL_ERROR


def report(function: str, failure: Exception) -> int:
    message, status = explain(function, failure)
    _recent.message = f"{function}: {message}"
    return status


def recent() -> str | None:
    return getattr(_recent, "message", None)


def aclGetRecentErrMsg() -> str | None:
    """This thread's last message, or None. Reading it clears it."""
    message, _recent.message = recent(), None
    return message


def tell(message: str) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # there is no standard error
        sys.stderr.write(f"foothill: {message}\n")
        sys.stderr.flush()


def _miscounted(function: Callable[..., Any], args: Any, kwargs: Any) -> AclError | None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as misfit:
        return AclError(str(misfit), MISSING if "missing" in str(misfit) else INVALID)
    return None


def _guard(
    failed: Callable[[int], Any],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        def attempt(args: Any, kwargs: Any) -> Result:
            try:
                return function(*args, **kwargs)
            except Exception as failure:
                if interrupts.is_arriving():
                    raise
                status = report(function.__name__, _miscounted(function, args, kwargs) or failure)
                return cast(Result, failed(status))
            finally:
                native.release_objects()

        @functools.wraps(function)
        def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            return interrupts.uninterrupted(attempt, args, kwargs)

        return guarded

    return decorate


def reports(*blanks: Any) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """The function returns its values and then a status. On failure, `blanks` are the values."""
    return _guard(lambda status: (*blanks, status) if blanks else status)


def fails_with(blank: Any) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """For a function that has no status."""
    return _guard(lambda _: blank)
