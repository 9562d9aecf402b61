"""Turns exceptions into statuses, and keeps each thread's last message."""

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from foothill.acl.constants import ACL_ERROR_BAD_ALLOC, ACL_ERROR_INTERNAL_ERROR
from foothill.errors import AclError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_recent = threading.local()


def aclGetRecentErrMsg() -> str | None:
    """This thread's last message, or None. Reading it clears it."""
    message: str | None = vars(_recent).pop("message", None)
    return message


def _report(function: str, failure: Exception) -> int:
    if isinstance(failure, AclError):
        status, message = failure.code, str(failure)
    elif isinstance(failure, MemoryError):
        status, message = ACL_ERROR_BAD_ALLOC, str(failure) or "out of memory"
    else:
        status, message = ACL_ERROR_INTERNAL_ERROR, repr(failure)
    _recent.message = f"{function}: {message}"
    return status


def reports(*blanks: Any) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """The function returns its values and then a status. On failure, `blanks` are the values."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                return function(*args, **kwargs)
            except Exception as failure:
                status = _report(function.__name__, failure)
                return cast(Result, (*blanks, status) if blanks else status)

        return guarded

    return decorate
