"""A kernel operator's test record: the catalog's record, plus the data that only tests need."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from foothill import catalog
from foothill.catalog.record import Arguments, Record
from foothill.core.errors import INVALID
from foothill.core.tensor import Array
from foothill.reference.accuracy import Verdict
from foothill.reference.pieces import plain

# Each call has a name, which says what it is there to try.
Samples: TypeAlias = Iterable[tuple[str, Arguments]]


class Refusal(NamedTuple):
    """A wrong call, and words that its message must have."""

    arguments: Arguments
    words: Iterable[str]
    code: int = INVALID
    product: str | None = None
    reads_values: bool = False  # so only a kernel on the CPU can see the fault


@dataclass(frozen=True, kw_only=True)
class KernelRecord(Record):
    # Large and awkward calls, which reach each of the kernel's loops.
    samples: Callable[[], Samples]
    # Calls that an interpreter or a tracer can afford. Sizes grow with the argument, from 3 up.
    small_samples: Callable[[int], Samples]
    refusals: Callable[[], Iterable[Refusal]]
    # The function in plain PyTorch, for its gradients, with None for an output that has none.
    formula: Callable[..., Any] | None


def extend(name: str, **test_data: Any) -> KernelRecord:
    """Adds the test data to the catalog's record of that name."""
    return KernelRecord(**vars(catalog.RECORDS[name]), **test_data)


def exactly(expected: Callable[..., NDArray[Any]]) -> Callable[..., Verdict]:
    """The accuracy clause of an operator that must match `expected` bit for bit."""

    def accuracy(result: Array, **arguments: Any) -> Verdict:
        wanted, actual = expected(**arguments), plain(result)
        bits = f"u{wanted.itemsize}"
        wrong = int((actual.view(bits) != wanted.view(bits)).sum())
        return Verdict(wanted.size, wrong, wrong, 0, 0, 0)

    return accuracy
