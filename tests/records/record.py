"""What the tests need to know about a torch_npu call, and how its results are judged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from foothill.core import dtypes
from foothill.npu.calls.table import CALLS
from foothill.reference import rounding
from records.references.values import Value

# Tolerances: float32's share of the error, as a fraction of the result's largest magnitude.
EXACT, ELEMENTWISE, SUMMED = 0.0, 2.0**-20, 2.0**-18

NINE_DIMENSIONS = (1,) * 8 + (4,)


@dataclass(frozen=True)
class Sample:
    """One call. An attribute that is not a field is the argument of that name."""

    label: str
    arguments: dict[str, Any] = field(repr=False)
    # What becomes of it: "computed"; "limited", if only a product refuses it; "limited backward";
    # "refused", by shapes and types; or "refused by value". Then `label` is part of the message.
    fate: str = "computed"
    # The product under which it has that fate.
    product: str = "a2"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self.arguments:
            raise AttributeError(name)
        return self.arguments[name]

    def but(self, label: str, /, **changes: Any) -> "Sample":
        """A variant. An argument that is given as `...` is left out."""
        merged = {**self.arguments, **changes}
        kept = {name: value for name, value in merged.items() if value is not ...}
        return Sample(label, kept, product=self.product)

    def limited(self, words: str, /, **changes: Any) -> "Sample":
        return replace(self.but(words, **changes), fate="limited")

    def limited_backward(self, words: str, /, **changes: Any) -> "Sample":
        return replace(self.but(words, **changes), fate="limited backward")

    def refused(self, words: str, /, **changes: Any) -> "Sample":
        return replace(self.but(words, **changes), fate="refused")

    def refused_by_value(self, words: str, /, **changes: Any) -> "Sample":
        return replace(self.but(words, **changes), fate="refused by value")

    def on(self, product: str) -> "Sample":
        return replace(self, product=product)

    def in_type(self, dtype: torch.dtype) -> "Sample":
        """With every float tensor converted."""

        def convert(value: Any) -> Any:
            is_float = isinstance(value, Tensor) and value.is_floating_point()
            return value.to(dtype) if is_float else value

        return self.but(
            f"{self.label}, {dtypes.name_of(dtype)}", **tree_map(convert, self.arguments)
        )


def sample(label: str, /, **arguments: Any) -> Sample:
    return Sample(label, arguments)


@dataclass(frozen=True)
class CallRecord:
    """Args:
    name: the call's name in the torch_npu module.
    reference: its formula in float64.
    tolerance: each element may be off by this much of its result's largest magnitude, beyond
        one rounding to the result's type.
    make_samples: yields its samples. The first is the usual call, and computes.
    gradients: the arguments that have a gradient on a device.
    only_checked: those that the others leave one right value or shape, so that a change to one
        can only be refused. Spaces separate their names.
    one_more_sample: changes to the first sample, for arguments that matter in none of the samples.
    has_second_derivative: false if its backward reads a float result other than the first.
    """

    name: str
    reference: Callable[..., list[Value]]
    tolerance: float
    make_samples: Callable[[], Iterator[Sample]]
    gradients: Sequence[str] = ()
    only_checked: str = ""
    one_more_sample: dict[str, Any] = field(default_factory=dict, compare=False)
    has_second_derivative: bool = True

    def samples(self) -> list[Sample]:
        """The same values each time."""
        _generator.manual_seed(0)
        return list(self.make_samples())

    def run(self, arguments: dict[str, Any]) -> list[Tensor]:
        """The tensors that the call returns or, if it returns nothing, writes."""
        returned = CALLS[self.name].function(**arguments)
        if returned is None:
            return [arguments[name] for name in CALLS[self.name].overloads[0].written]
        return [leaf for leaf in tree_leaves(returned) if isinstance(leaf, Tensor)]

    def expected(self, arguments: dict[str, Any]) -> list[Value]:
        return self.reference(**tree_map(for_reference, arguments))

    def faults(self, results: Sequence[Tensor], expected: Sequence[Value]) -> list[str]:
        """How the results differ from the reference's, if they do."""
        if len(results) != len(expected):
            return [f"there are {len(results)} results, and not {len(expected)}"]
        pairs = enumerate(zip(results, expected, strict=True))
        return [
            f"result {i} {fault}" for i, pair in pairs if (fault := _fault(*pair, self.tolerance))
        ]


def for_reference(value: Any) -> Any:
    """An array for a tensor, and a name for a type."""
    if isinstance(value, torch.dtype):
        return str(dtypes.name_of(value)).removeprefix("q")
    if not isinstance(value, Tensor):
        return value
    exact = value.detach().cpu()
    stored = exact.double() if exact.is_floating_point() else exact
    return stored.numpy().astype(dtypes.storage(for_reference(value.dtype)))


def _fault(result: Tensor, expected: Value, tolerance: float) -> str | None:
    actual, (exact, dtype) = for_reference(result), expected
    if (actual.dtype.name, actual.shape) != (dtype, exact.shape):
        return f"is {actual.dtype.name} {actual.shape}, and not {dtype} {exact.shape}"
    if exact.dtype.kind == "i":
        is_right = actual == exact
    else:
        if dtype in dtypes.INTEGERS:
            exact = np.clip(exact, np.iinfo(dtype).min, np.iinfo(dtype).max)
        values, finite = actual.astype(np.float64), np.where(np.isfinite(exact), exact, 0)
        step = rounding.ulp(finite, dtype) if result.is_floating_point() else 1
        is_near = np.abs(values - finite) <= step / 2 + tolerance * np.abs(finite).max(initial=0)
        is_right = np.where(
            np.isfinite(exact), is_near, (values == exact) | (np.isnan(values) & np.isnan(exact))
        )
    if is_right.all():
        return None
    first = tuple(map(int, np.argwhere(~np.atleast_1d(is_right))[0]))[: exact.ndim]
    return f"has {np.sum(~is_right)} wrong elements; {first} is {actual[first]}, not {exact[first]}"


_generator = torch.Generator("cpu")


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape, generator=_generator).to(dtype)


def positive(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """From 0.5 to 1.5."""
    return (torch.rand(shape, generator=_generator) + 0.5).to(dtype)


def integers(low: int, end: int, *shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
    return torch.randint(low, end, shape, generator=_generator).to(dtype)


def codes(*shape: int) -> Tensor:
    return integers(-128, 128, *shape, dtype=torch.int8)


def shuffled(count: int) -> Tensor:
    return torch.randperm(count, generator=_generator).int()


def int32(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def int64(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.int64)


def in_each_float(first: Sample) -> list[Sample]:
    """A bfloat16 sample, and then the same in float16 and in float32."""
    return [first, first.in_type(torch.float16), first.in_type(torch.float32)]
