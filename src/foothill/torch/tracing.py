"""For code that runs on fake tensors, perhaps because torch.compile is building a graph."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from foothill.core.errors import AclError


def is_compiling() -> bool:
    return torch._guards.TracingContext.try_get() is not None


@contextmanager
def refusals_break_the_graph() -> Iterator[None]:
    """torch.compile would replace a fake kernel's refusal with an error of its own. This one makes
    it run the call eagerly instead, where it is refused as usual.
    """
    try:
        yield
    except AclError as refusal:
        if torch._guards.CompileContext.try_get() is None:
            raise
        raise NotImplementedError(str(refusal)) from refusal
