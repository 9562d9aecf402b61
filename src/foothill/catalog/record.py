"""What the commands know of an operator. The tests add their data in tests/kernel_records."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from foothill.catalog.recipe import Recipe
from foothill.catalog.tolerance import Range, Ranges, Tolerance
from foothill.catalog.workload import Workload
from foothill.core.operator import Operator
from foothill.reference.accuracy import Verdict

# A call of the record's function, by keyword. Its arrays are NumPy's.
Arguments: TypeAlias = dict[str, Any]

# Other ways to compute a call, by name. Each function takes the same arguments.
Peers: TypeAlias = dict[str, Callable[..., Any]]


class Race(NamedTuple):
    """vLLM and foothill on the same work. Each has outputs of its own, and may overwrite inputs."""

    vllm: Callable[[], Any]  # its first call returns what the record's function would
    own: Callable[[], Any]
    changes: Mapping[str, Any] = {}  # to a workload's arguments, for what vLLM cannot do


@dataclass(frozen=True)
class Golden:
    """What `foothill run`, `cases` and `compare` need."""

    # It takes an output's name and the arguments, and runs no kernel.
    tolerance: Callable[[str, Arguments], Tolerance | Ranges]
    # It takes the random values, and `rounding` if the function does.
    cases: Callable[..., Iterable[Recipe]]
    # Attributes that Ascend's page for the operator has, and the Python function lacks. `from_page`
    # rewrites them, in place, as Python's arguments. It also gets each name as the user spelt it.
    page_attributes: tuple[str, ...] = ()
    from_page: Callable[[Arguments, Mapping[str, str]], None] = lambda arguments, spellings: None
    # It takes a case's name, and widens a range if that case is meant to allow two readings.
    widened: Callable[[str, Range], Range] = lambda case, allowed: allowed


@dataclass(frozen=True)
class Record:
    function: Callable[..., Any]
    operator: type[Operator]
    reference: Callable[..., Any]  # the same function in float64 NumPy
    # Judges a result by the operator's stated accuracy, its "accuracy clause". It takes the result
    # and then the function's arguments.
    accuracy: Callable[..., Verdict]
    golden: Golden | None = None  # without it, the command line does not offer the operator
    # By suite: the operator's own name, "views", "shapes", "scaling", or "layers" for `make run`.
    workloads: Mapping[str, Callable[[], Iterable[Workload]]] = field(default_factory=dict)
    # Each takes a workload's arguments. `peers` need PyTorch, and `array_peers` only NumPy.
    peers: Callable[[Arguments], Peers] = lambda arguments: {}
    array_peers: Callable[[Arguments], Peers] = lambda arguments: {}
    # It takes vLLM's kernels and a workload's arguments, and gives None if no kernel fits.
    vllm: Callable[[Any, Arguments], Race | None] | None = None
    error_unit: Literal["ppm", "ulp", "relative"] = "relative"

    @property
    def name(self) -> str:
        return self.operator.name
