"""A workload with its data, and the check of its results."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foothill.catalog.arrays import Lazy
from foothill.catalog.record import Arguments, Record
from foothill.catalog.workload import Workload
from foothill.core import tensor
from foothill.core.tensor import Array
from foothill.reference.accuracy import Verdict

# The float64 reference takes about this many elements at a time, from the first piece to the last.
_PIECE_ELEMENTS, _MOST_PIECES = 2**20, 8


@dataclass(frozen=True)
class Job:
    record: Record
    workload: Workload
    # Turns each NumPy array into the kind that is timed.
    convert: Callable[[Any], Array] = np.asarray

    @functools.cached_property
    def arguments(self) -> Arguments:
        made = dict(self.workload.arguments)
        for name, value in made.items():
            if isinstance(value, Lazy):
                is_data = name in self.record.operator.data
                made[name] = self.convert(
                    self.workload.arrange(value.make()) if is_data else value.make()
                )
        return made

    @property
    def twin(self) -> "Job | None":
        return self.workload.twin and replace(self, workload=self.workload.twin[1])

    def sources(self) -> list[Array]:
        return [self.arguments[name] for name in self.record.operator.data]

    def bound(self, function: Callable[..., Any] | None = None) -> Callable[[], Any]:
        """The call of foothill, or of a peer, with positional arguments where it takes them."""
        function = function or self.record.function
        call = inspect.signature(function).bind(**self.arguments)
        return functools.partial(function, *call.args, **call.kwargs)

    def preallocated(self, result: Any) -> Callable[[], Any]:
        """Writes over an earlier result, if the function takes `out`."""
        call: Callable[..., Any] = self.bound()
        takes_out = "out" in inspect.signature(self.record.function).parameters
        return functools.partial(call, out=result) if takes_out else call

    def verdicts(self, result: Any) -> Iterator[Verdict]:
        """Judges the result against float64, in evenly spaced pieces of the longest batch axis."""
        operator, arguments = self.record.operator, self.arguments
        specs = {n: tensor.read(n, v).spec for n, v in arguments.items() if hasattr(v, "shape")}
        defaults = inspect.signature(self.record.function).parameters
        call = operator(
            {name: parameter.default for name, parameter in defaults.items()} | arguments | specs
        )
        shape = self.sources()[0].shape
        if not call.batch_axes():
            yield self.record.accuracy(result, **arguments)
            return
        axis = max(call.batch_axes(), key=shape.__getitem__)
        step = max(_PIECE_ELEMENTS * shape[axis] // int(np.prod(shape)), 1)
        pieces = -(-shape[axis] // step)
        for first in step * np.linspace(0, pieces - 1, min(pieces, _MOST_PIECES), dtype=int):
            rows = slice(first, first + step)
            inputs = {name: _cut(arguments[name], axis, rows) for name in operator.data}
            yield self.record.accuracy(
                _cut(result, call.output_axis(axis), rows), **arguments | inputs
            )

    def verdict(self, result: Any) -> Verdict:
        return functools.reduce(Verdict.merged, self.verdicts(result))

    def accepts(self, verdict: Verdict) -> bool:
        return verdict.passed and (self.record.error_unit != "ppm" or verdict.is_rarely_misrounded)

    def describe_error(self, verdict: Verdict) -> str:
        if self.record.error_unit == "ppm":
            return f"{1e6 * verdict.misrounded / verdict.elements:.1f} ppm"
        if self.record.error_unit == "ulp":
            return f"{verdict.worst_ulps:.2f} ulp"
        return f"{verdict.relative_error:.1e}" if verdict.worst_error else "0"


def _cut(arrays: Any, axis: int, rows: slice) -> Any:
    if isinstance(arrays, tuple):
        return tuple(_cut(array, axis, rows) for array in arrays)
    return None if arrays is None else arrays[(slice(None),) * axis + (rows,)]
