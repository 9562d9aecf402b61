"""PyTorch's life in the process. The first composite imports it, and a C program's exit ends it."""

import importlib
import sys

from foothill._native import acl as native
from foothill.acl.constants import ACL_ERROR_INTERNAL_ERROR
from foothill.acl.runtime import queues, system
from foothill.core.errors import AclError

is_loaded = False
_has_ended = False


def load() -> None:
    """Its failures are not 161002, which a program's own tests would take for a refusal."""
    global is_loaded
    require_alive()
    if is_loaded:
        return
    try:
        with system.signals_blocked():
            importlib.import_module("torch")
    except ModuleNotFoundError as failure:
        if failure.name != "torch":
            raise
        raise AclError(
            f"this operator needs PyTorch; run `{sys.executable} -m pip install torch`",
            ACL_ERROR_INTERNAL_ERROR,
        ) from None
    is_loaded = True


def require_alive() -> None:
    if _has_ended:
        raise AclError(
            "the process is exiting, and PyTorch has been shut down; call this operator earlier",
            ACL_ERROR_INTERNAL_ERROR,
        )


def finish_and_end() -> None:
    """`exit` has begun, and has not yet destroyed any of PyTorch's static objects."""
    queues.wait(queues.all_work())
    end()


def end() -> None:
    """Makes every later composite fail, queued ones too, and waits for those that are running."""
    global _has_ended
    _has_ended = True
    native.forget_calls()
    queues.wait(queues.all_work())
