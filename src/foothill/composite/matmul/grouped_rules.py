"""The forms that npu_grouped_matmul takes, and the shapes of their results."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from foothill.composite import rules
from foothill.composite.activations import FAST_GELU_SLOPE
from foothill.composite.matmul import quantized
from foothill.composite.rules import FLOATS, TensorMeta
from foothill.core.errors import AclError, require

# The values of group_type: which axis of the product the groups divide.
NO_AXIS, ROWS, DEPTH = -1, 0, 2
# The values of group_list_type.
ENDS, COUNTS, PAIRS = 0, 1, 2

ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    1: functional.relu,
    2: functools.partial(functional.gelu, approximate="tanh"),
    4: lambda y: y * (FAST_GELU_SLOPE * y).sigmoid(),
    5: functional.silu,
}
# The lists that have an entry for each column of each group's weight.
_BY_COLUMN = ("bias", "scale", "antiquant_scale", "antiquant_offset")


class Grouped(NamedTuple):
    x: list[Tensor]
    weight: list[Tensor]
    bias: list[Tensor] | None
    scale: list[Tensor] | None
    antiquant_scale: list[Tensor] | None
    antiquant_offset: list[Tensor] | None
    per_token_scale: list[Tensor] | None
    group_list: Tensor | list[int] | None
    split_item: int | None
    group_type: int | None
    group_list_type: int | None
    act_type: int | None
    output_dtype: int | torch.dtype | None

    @property
    def axis(self) -> int:
        if self.group_type is None:
            return NO_AXIS if self.group_list is None else ROWS
        return self.group_type

    @property
    def dtype(self) -> torch.dtype:
        given = self.output_dtype
        return self.x[0].dtype if given is None else quantized.output_type(given)

    @property
    def is_stacked(self) -> bool:
        """Whether one (E, K, N) tensor holds the weights."""
        return len(self.weight) == 1 and self.weight[0].ndim == 3

    @property
    def joins_results(self) -> bool:
        return self.split_item in (2, 3)

    @property
    def divides_x(self) -> bool:
        """Whether group_list cuts one tensor into groups. Beside a list it repeats the lengths."""
        return self.group_list is not None and len(self.x) == 1

    def list_length(self) -> int:
        groups = self.group_list
        return groups.shape[0] if isinstance(groups, Tensor) else len(groups or ())

    def group_count(self) -> int:
        if self.axis == DEPTH:
            return self.list_length()
        return self.weight[0].shape[0] if self.is_stacked else len(self.weight)

    def runs(self, rows: int) -> list[tuple[int, int]]:
        """The group and the length of each run of rows."""
        given = self.group_list.tolist() if isinstance(self.group_list, Tensor) else self.group_list
        groups, values = range(len(given or ())), given or []
        if self.group_list_type == PAIRS:
            assert isinstance(self.group_list, Tensor)
            rules.indices("group_list's first column", self.group_list[:, 0], 0, self.group_count())
            groups, values = self.group_list.T.tolist()
        counts = rules.counts("group_list", values, cumulative=not self.group_list_type)
        rules.total("group_list", counts, rows, "x", exact=False)
        return list(zip(groups, counts, strict=True))


def _check_types(a: Grouped) -> None:
    x, weight = a.x[0], a.weight[0]
    for name, tensors in {"x": a.x, "weight": a.weight}.items():
        rules.dtype(name, tensors[0], torch.int8, *FLOATS)
        for tensor in tensors:
            rules.dtype(name, tensor, tensors[0].dtype)
    for scale in a.scale or ():
        rules.dtype("scale", scale, torch.int64, *FLOATS)
    for name in ("antiquant_scale", "antiquant_offset", "per_token_scale"):
        for tensor in getattr(a, name) or ():
            rules.dtype(name, tensor, *FLOATS)

    if x.dtype == torch.int8:
        rules.dtype("weight", weight, torch.int8)
        rules.choice("with int8, group_type", a.axis, (NO_AXIS, ROWS))
        require(**({} if a.dtype == torch.int32 else {"scale": a.scale or None}))
        row_scale = a.per_token_scale[0] if a.per_token_scale else None
        biases: Sequence[Tensor | None] = a.bias or (None,)
        for part, bias in itertools.product(a.x, biases):
            depth = part.shape[-1]
            quantized.check_int8_product("x", depth, a.dtype, bias=bias, per_token_scale=row_scale)
        if not a.dtype.is_floating_point:
            rules.choice("with an integer result, act_type", a.act_type or 0, (0,))
    else:
        unused = {"scale": a.scale or None, "per_token_scale": a.per_token_scale or None}
        rules.absent("unless x is int8", **unused)
        rules.choice("with a float x, output_dtype", a.dtype, FLOATS)
        for bias in a.bias or ():
            rules.floats(bias=bias)
    if x.is_floating_point() and weight.dtype == torch.int8:
        require(antiquant_scale=a.antiquant_scale or None)
    else:
        unused = {name: getattr(a, name) or None for name in _BY_COLUMN[2:]}
        rules.absent("unless x is a float and weight is int8", **unused)


def check_list(name: str, tensors: list[Tensor] | None, shapes: Sequence[rules.Pattern]) -> None:
    if tensors and len(tensors) != len(shapes):
        raise AclError(f"{name} has {len(tensors)} tensors; it must have {len(shapes)}")
    for index, (tensor, shape) in enumerate(zip(tensors or (), shapes, strict=False)):
        rules.shape(f"{name}[{index}]", tensor, shape)


def check_group_list(a: Grouped) -> None:
    if a.axis == NO_AXIS:
        rules.absent("with group_type -1", group_list=a.group_list)
    elif a.group_list is None:
        is_optional = a.axis == ROWS and (len(a.x) > 1 or a.group_count() == 1)
        require(**({} if is_optional else {"group_list": None}))
    elif a.group_list_type == PAIRS and not isinstance(a.group_list, Tensor):
        raise AclError("group_list is a list; with group_list_type 2 it must be a tensor")
    elif isinstance(a.group_list, Tensor):
        rules.dtype("group_list", a.group_list, *rules.INDICES)
        pattern = (None, 2) if a.group_list_type == PAIRS else (None,)
        rules.shape("group_list", a.group_list, pattern)
    if a.group_list is not None and a.list_length() != a.group_count():
        raise AclError(
            f"group_list has {a.list_length()} entries; weight has {a.group_count()} groups"
        )


def check_options(a: Grouped) -> None:
    """The checks that hold for any type of weight."""
    if not (a.x and a.weight):
        raise AclError(f"{'weight' if a.x else 'x'} is an empty list; it must hold a tensor")
    rules.choice("split_item", a.split_item or 0, range(4))
    rules.choice("group_type", a.axis, (NO_AXIS, ROWS, DEPTH))
    rules.choice("group_list_type", a.group_list_type or 0, (ENDS, COUNTS, PAIRS))
    rules.choice("act_type", a.act_type or 0, (0, *ACTIVATIONS))


def rule(a: Grouped) -> list[TensorMeta]:
    """For weights of int8 or floats. grouped_coded.py has the rule for the others."""
    check_options(a)
    for index, x in enumerate(a.x):
        keeps_batch = a.axis == NO_AXIS and not a.joins_results
        rules.shape(f"x[{index}]", x, [None] * (max(x.ndim, 2) if keeps_batch else 2))
    _check_types(a)
    check_group_list(a)
    if (a.divides_x and isinstance(a.group_list, Tensor)) or a.axis == DEPTH:
        rules.choice("with this group_list, split_item", a.split_item, (2, 3))
    if a.axis == DEPTH:
        return _depth_rule(a)

    if len(a.x) != a.group_count() and not a.divides_x:
        raise AclError(f"x has {len(a.x)} tensors; weight has {a.group_count()} groups")
    rules.rank("weight[0]", a.weight[0], 2)
    width = a.weight[0].shape[-1] if a.joins_results else None
    if a.is_stacked:
        for x in a.x:
            check_list("weight", a.weight, [(None, x.shape[-1], None)])
    else:
        sources = a.x * len(a.weight) if a.divides_x else a.x
        check_list("weight", a.weight, [(x.shape[-1], width) for x in sources])
    for name in _BY_COLUMN:
        check_list(name, getattr(a, name), [(*w.shape[:-2], w.shape[-1]) for w in a.weight])
    check_list("per_token_scale", a.per_token_scale, [x.shape[:-1] for x in a.x])

    if width is not None:
        return [TensorMeta((sum(x.shape[0] for x in a.x), width), a.dtype)]
    widths = [weight.shape[-1] for weight in a.weight] * (a.group_count() if a.is_stacked else 1)
    leading: list[Sequence[int]] = [x.shape[:-1] for x in a.x]
    if a.divides_x:
        leading = [(count,) for _, count in a.runs(a.x[0].shape[0])]
    return [TensorMeta((*rows, n), a.dtype) for rows, n in zip(leading, widths, strict=True)]


def _depth_rule(a: Grouped) -> list[TensorMeta]:
    rules.absent("with group_type 2", **{name: getattr(a, name) or None for name in _BY_COLUMN})
    rules.choice("with group_type 2, group_list_type", a.group_list_type or 0, (ENDS, COUNTS))
    check_list("x", a.x, [(None, None)])
    check_list("weight", a.weight, [(a.x[0].shape[1], None)])
    return [TensorMeta((a.group_count(), a.x[0].shape[0], a.weight[0].shape[1]), a.dtype)]
