"""What a composite's outputs must be: their shapes, and what memory they may share."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from foothill.composite.rules import TensorMeta, type_names
from foothill.core import checks
from foothill.core.errors import AclError
from foothill.core.tensor import Shape, Spec, View, overlap

# The pairs of an output and an input, by their C names, that are exactly the same memory. Outputs
# that overlap as `SharedOutputs` allows are there too, with the one that is written last first.
Aliases = frozenset[tuple[str, str]]


class SharedOutputs(NamedTuple):
    """Two outputs, by their C names, that a real caller lets overlap."""

    first: str
    last: str  # written last, so its values are whole
    allows: Callable[[View, View], bool]  # takes those two, without their dimensions of size 1
    note: str  # for the manual


def _differ_only_by_ones(one: Shape, other: Shape) -> bool:
    """Whether inserting 1s into the shorter shape gives the longer. So (1, 3) is not (3, 1)."""
    shorter, longer = sorted((one, other), key=len)
    unmatched = list(shorter)
    for size in longer:
        if unmatched[:1] == [size]:
            del unmatched[0]
        elif size != 1:
            return False
    return not unmatched


def check_output(output: Spec, expected: TensorMeta) -> None:
    """Callers describe an output with more or fewer dimensions of size 1, such as rstd's last.

    A tensor that is changed in place must have the result's very shape, as in PyTorch.
    """
    checks.dtype_in(output, [type_names(expected.dtype)])
    shape, is_in_place = tuple(expected.shape), output.name.endswith("Ref")
    if not (output.shape == shape if is_in_place else _differ_only_by_ones(output.shape, shape)):
        raise AclError(f"{output.name} has shape {output.shape}; it must be {shape}")
    overlap.refuse_self_overlap(output)


def _squeezed(view: View) -> View:
    axes = [axis for axis, size in enumerate(view.spec.shape) if size != 1]
    return view._replace(spec=view.spec.permuted(axes))


def _are_shared(shared: SharedOutputs, pair: Mapping[str, View]) -> bool:
    is_that_pair = pair.keys() == {shared.first, shared.last}
    return is_that_pair and shared.allows(pair[shared.first], pair[shared.last])


def refuse_overlaps(
    inputs: list[View], outputs: list[View], shared: SharedOutputs | None
) -> Aliases:
    """An output may be exactly an input, since every result is computed before any is written."""
    views, aliases = inputs + outputs, set()
    for first, second in overlap.neighbours(views):
        if second < len(inputs):
            continue
        one, output = _squeezed(views[first]), _squeezed(views[second])
        is_same = one.spec.itemsize == output.spec.itemsize and overlap.is_same(output, one)
        if first < len(inputs) and is_same:
            aliases.add((output.spec.name, one.spec.name))
        elif shared and _are_shared(shared, {view.spec.name: view for view in (one, output)}):
            aliases.add((shared.last, shared.first))
        else:
            overlap.refuse_overlap(output, one)
    return frozenset(aliases)
