"""The numbers that stand for streams, tensors and the rest, between aclInit and aclFinalize."""

import threading
from collections import Counter
from typing import Any, ClassVar, TypeVar

from foothill.core import attributes
from foothill.core.errors import AclError, require

# Guards all of the runtime's bookkeeping. Nothing waits for queued work while holding it.
lock = threading.RLock()

# Handles are never reused and are not addresses, so a stale or made-up one matches nothing.
_FIRST, _STEP = 0x0F00_7000_0000_0000, 16
_next = _FIRST
_live: dict[int, "Resource"] = {}
_is_open = False


class Resource:
    kind: ClassVar[str]
    ending: ClassVar[str] = "has been destroyed"
    handle: int | None = None


Kind = TypeVar("Kind", bound=Resource)


def require_open() -> None:
    if not _is_open:
        raise AclError("the runtime is not initialised; call aclInit first")


def open_table() -> None:
    global _is_open
    with lock:
        if _is_open:
            raise AclError("the runtime is initialised already; call aclFinalize first")
        _is_open = True


def close_table() -> Counter[str]:
    """Returns how many of each kind were left."""
    global _is_open
    with lock:
        _is_open = False
        left = Counter(resource.kind for resource in _live.values())
        _live.clear()
    return left


def publish(resource: Resource) -> int:
    global _next
    with lock:
        require_open()
        resource.handle, _next = _next, _next + _STEP
        _live[resource.handle] = resource
        return resource.handle


def _number(name: str, handle: Any) -> int:
    require(**{name: handle})
    return attributes.unsigned(name, handle)


def was_issued(number: Any) -> bool:
    """Whether it is the handle of anything, live or not."""
    return isinstance(number, int) and int(number) in range(_FIRST, _next, _STEP)


def find(name: str, handle: Any, kind: type[Kind]) -> Kind:
    number = handle if type(handle) is int else _number(name, handle)
    resource = _live.get(number)
    if isinstance(resource, kind):
        return resource
    if not _is_open:
        problem = "is taken for a handle, and there are none before aclInit"
    elif resource:
        problem = f"is a live {resource.kind}"
    elif was_issued(number):
        problem = kind.ending
    else:
        problem = "is not a handle"
    raise AclError(f"{name} ({number:#x}) {problem}; it must be a live {kind.kind}")


def withdraw(resource: Resource) -> None:
    _live.pop(resource.handle or 0, None)


def take(name: str, handle: Any, kind: type[Kind]) -> Kind:
    with lock:
        withdraw(resource := find(name, handle, kind))
    return resource


def every(kind: type[Kind]) -> list[Kind]:
    with lock:
        return [resource for resource in _live.values() if isinstance(resource, kind)]
