"""Shows the device's checks a kernel that is written in Python, or keeps it for a graph.

csrc/device/python_launches.h is the other half.
"""

import enum
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from foothill.npu.device import native

Arguments: TypeAlias = Mapping[str, Any]


class Use(enum.IntFlag):
    """What a kernel does with a tensor. `Use` in races.h has the same bits."""

    NONE = 0
    READS = 1
    WRITES = 2
    BY_INDEX = 4  # it touches a part of the tensor, and values decide which


class Kernel(NamedTuple):
    """What a device would run as one kernel.

    Args:
        compute: takes the arguments. A graph keeps it, so it must hold none of the tensors.
        placeholders: gives the results without computing them, each new one as a meta tensor.
        uses: by argument. One that is absent is read.
        updatable: the arguments that NPUGraph.update may replace, if it may update this kernel.
    """

    name: str
    compute: Callable[[Any], Any]
    placeholders: Callable[[], Any] | None = None
    uses: Mapping[str, Use] = {}
    updatable: Collection[str] | None = None


def _has_device_memory(value: object) -> bool:
    """Tracers and torch.func pass tensors that only stand for others."""
    return (
        isinstance(value, Tensor)
        and type(value).__torch_dispatch__ is Tensor.__torch_dispatch__
        and value.device.type == "npu"
        and not torch._C._functorch.is_functorch_wrapped_tensor(value)
        and not torch._is_functional_tensor(value)
    )


def _device_tensors(value: Any) -> list[Tensor]:
    """It descends as `tree_map` does, but several times as fast."""
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _device_tensors(item)]
    return [value] if _has_device_memory(value) else []


class _Slot:
    """Stands for an npu tensor, which a graph must not keep alive."""

    def __init__(self, position: int) -> None:
        self.position = position


class Deferred:
    """A kernel that is kept for later, with those of its arguments that are on the host."""

    def __init__(self, kernel: Kernel, arguments: Arguments, results: Any) -> None:
        self.updatable, self._compute, self._slots = kernel.updatable, kernel.compute, 0
        self.arguments = {name: tree_map(self._kept, value) for name, value in arguments.items()}
        self._results = [
            (place, leaf.shape, leaf.dtype)
            for place, leaf in enumerate(tree_leaves(results))
            if isinstance(leaf, Tensor) and leaf.is_meta
        ]

    def _kept(self, value: Any) -> Any:
        if not _has_device_memory(value):
            return value.clone() if isinstance(value, Tensor) else value
        self._slots += 1
        return _Slot(self._slots - 1)

    def replace(self, name: str, value: Any) -> list[tuple[int, Tensor]]:
        """Changes an argument. Returns its npu tensors, each with its place among the launch's."""
        places = [
            old.position for old in tree_leaves(self.arguments[name]) if isinstance(old, _Slot)
        ]
        tensors = _device_tensors(value)
        if len(places) != len(tensors):
            raise RuntimeError(
                f"{name} was captured with {len(places)} npu tensors, and is now given "
                f"{len(tensors)}; an update cannot move an argument to or from the device"
            )
        if not tensors:
            is_list = isinstance(self.arguments[name], list) and isinstance(value, Tensor)
            self.arguments[name] = value.tolist() if is_list else tree_map(self._kept, value)
        return list(zip(places, tensors, strict=True))

    def run(self, tensors: list[Tensor]) -> list[Tensor]:
        arguments = tree_map_only(_Slot, lambda slot: tensors[slot.position], self.arguments)
        leaves = tree_leaves(self._compute(arguments))
        # A backward pass may leave out a gradient that is zero.
        return [
            tensors[0].new_zeros(shape, dtype=dtype) if leaves[place] is None else leaves[place]
            for place, shape, dtype in self._results
        ]


# With auto_dispatch_capture, a graph sets this. It takes a kernel, and a function that captures it.
capture_updatable: ContextVar[Callable[[Deferred, Callable[[], None]], None] | None]
capture_updatable = ContextVar("foothill.capture_updatable", default=None)


class Launch:
    """One call of a kernel. `stream` is the id of a collective's, or -1 for the current one."""

    def __init__(
        self, kernel: Kernel, arguments: Arguments, device: torch.device, stream: int = -1
    ) -> None:
        self._kernel, self._arguments, self._device = kernel, arguments, device
        names: list[str] = []
        self.tensors: list[Tensor] = []
        for name, value in arguments.items():
            if isinstance(value, Tensor | list | tuple):
                found = _device_tensors(value)
                names += [name] * len(found)
                self.tensors += found
        uses = [int(kernel.uses.get(name, Use.READS)) for name in names]
        self._described = kernel.name, device, stream, names, self.tensors, uses

    def admit(self) -> bool:
        """Reports a race. Returns False if the launch must be deferred."""
        return bool(native.operators.admit(*self._described))

    def finish(self, results: Any = ()) -> None:
        """Records what it has touched, and charges the device for its results."""
        if (tensors := _device_tensors(results)) or self.tensors:
            native.operators.finish(*self._described, tensors)

    def defer(self) -> Any:
        """Keeps it for later, and returns results that will be written then."""
        shapes = self._kernel.placeholders() if self._kernel.placeholders else ()
        places: list[Tensor] = []

        def allocate(shape: Tensor) -> Tensor:
            if not shape.is_meta:
                return shape
            places.append(native.operators.placeholder(shape, self._device))
            return places[-1]

        results = tree_map_only(Tensor, allocate, shapes)
        deferred = Deferred(self._kernel, self._arguments, shapes)
        # A tensor keeps its Python attributes for as long as C++ holds it.
        token = torch.empty(0, device="cpu")
        vars(token)["deferred"] = deferred

        def keep() -> None:
            native.operators.defer(*self._described, places, token)

        if deferred.updatable is not None and (capture := capture_updatable.get()):
            capture(deferred, keep)
        else:
            keep()
        return results


def register() -> None:
    native.implement("run_later", lambda token, tensors: token.deferred.run(tensors))
