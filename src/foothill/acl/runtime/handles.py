"""The numbers that stand for streams, tensors and the rest, between aclInit and aclFinalize.

What a C program makes most often lives in C++: its descriptors, and executors for calls that were
kept. Python sees those too, as objects that it makes when it looks one up.
"""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from foothill._native import acl as native
from foothill.core import attributes
from foothill.core.errors import AclError, require

# Guards all of the runtime's bookkeeping. Nothing waits for queued work while holding it.
lock = threading.RLock()

_live: dict[int, "Resource"] = {}
_is_open = False


class Resource:
    kind: ClassVar[str]
    ending: ClassVar[str] = "has been destroyed"
    handle: int | None = None


Kind = TypeVar("Kind", bound=Resource)

# For each kind that may live in C++, what makes its object from what C++ holds.
RESTORERS: dict[native.Kind, Callable[..., Resource]] = {}


def is_open() -> bool:
    return _is_open


def require_open() -> None:
    if not _is_open:
        raise AclError("the runtime is not initialised; call aclInit first")


def open_table() -> None:
    global _is_open
    with lock:
        if _is_open:
            raise AclError("the runtime is initialised already; call aclFinalize first")
        _is_open = True
        native.open()


def close_table() -> Counter[str]:
    """Returns how many of each kind were left."""
    global _is_open
    with lock:
        _is_open = False
        left = Counter(resource.kind for resource in _live.values())
        left.update(kind.name.replace("_", " ") for kind in native.close())
        _live.clear()
    return left


def publish(resource: Resource) -> int:
    with lock:
        require_open()
        resource.handle = resource.handle or native.new_handle()
        _live[resource.handle] = resource
        return resource.handle


def _number(name: str, handle: Any) -> int:
    require(**{name: handle})
    return attributes.unsigned(name, handle)


def was_issued(number: Any) -> bool:
    """Whether it is the handle of anything, live or not."""
    return isinstance(number, int) and 0 < number < 2**64 and native.was_issued(int(number))


def look_up(number: int) -> Resource | None:
    def restore(kind: native.Kind, *held: Any) -> Resource:
        resource = RESTORERS[kind](*held)
        resource.handle = number
        return resource

    return _live.get(number) or (native.find(number, restore) if was_issued(number) else None)


def find(name: str, handle: Any, kind: type[Kind]) -> Kind:
    number = handle if type(handle) is int else _number(name, handle)
    resource = look_up(number)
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
    native.withdraw(resource.handle or 0)


def take(name: str, handle: Any, kind: type[Kind]) -> Kind:
    with lock:
        withdraw(resource := find(name, handle, kind))
    return resource


def every(kind: type[Kind]) -> list[Kind]:
    with lock:
        return [resource for resource in _live.values() if isinstance(resource, kind)]
