"""Finds a call's operator in torch.ops, even if a test suite has mocked that."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._ops import OpOverloadPacket, _OpNamespace

from foothill.npu.calls.overload import Overload


@contextlib.contextmanager
def unmocked(overload: Overload) -> Iterator[None]:
    """torch.library reads torch.ops.npu and its attributes, so a mock must step aside meanwhile."""
    namespace = getattr(torch.ops, overload.namespace)
    attribute = vars(namespace).get(overload.name)
    if type(namespace) is not _OpNamespace or not isinstance(attribute, OpOverloadPacket | None):
        setattr(torch.ops, overload.namespace, _OpNamespace(overload.namespace))
    try:
        yield
    finally:
        setattr(torch.ops, overload.namespace, namespace)


def packet_of(overload: Overload) -> Any:
    """PyTorch's object for all the overloads of one name."""
    with unmocked(overload):
        return getattr(getattr(torch.ops, overload.namespace), overload.name)
