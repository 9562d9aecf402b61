"""No argument is ignored: each one is changed in turn, and the call's results must show it."""

import itertools
import re

import pytest
import torch
from records import RECORDS
from records.running import overload_of, placed, samples
from support import bits
from torch.utils._pytree import tree_map_only

import foothill
from foothill.npu.calls.table import CALLS, FUNCTIONS
from foothill.npu.format_tags import format_of

EXAMPLES = {"Tensor": torch.ones(1), "List[Tensor]": [torch.ones(1)], "List[int]": [1]}


def moved_boundaries(lengths):
    """Each moves one row between neighbours, whether these are lengths or cumulative ends."""
    for index, step, borrows in itertools.product(range(len(lengths) - 1)[:3], (1, -1), (0, 1)):
        moved = list(lengths)
        moved[index] += step
        moved[index + 1] -= step * borrows
        yield moved


def changes_to(value):
    if isinstance(value, torch.Tensor):
        wide = value.float() if value.is_floating_point() else value  # 8-bit floats cannot add
        changed = wide.roll(1), wide + wide, wide * False, wide[None, None]
        yield from (tensor.to(value.dtype) for tensor in changed)
        if value.ndim == 1 and value.dtype in (torch.int32, torch.int64):
            yield from map(value.new_tensor, moved_boundaries(value.tolist()))
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (value + 1, value - 1, value * 2, type(value)(value / 2), -value - 1)
    elif isinstance(value, list | tuple) and value:
        yield value[::-1]
        yield from ([first, *value[1:]] for first in changes_to(value[0]))
        if type(value[0]) is int:
            yield from moved_boundaries(value)


def other_values(arg, current, candidates):
    """Near the current value, from the other samples, and the default."""
    yield from changes_to(current)
    given = [sample.arguments[arg.name] for sample in candidates if arg.name in sample.arguments]
    yield from list({id(value): value for value in given if value is not current}.values())[:8]
    if arg.has_default_value():
        yield arg.default_value
    if arg.name.endswith(("dtype", "dst_type")):
        yield from (torch.float16, torch.float32, torch.float8_e5m2)
    if current is None:
        yield EXAMPLES.get(re.sub(r"Optional\[(.*)\]", r"\1", str(arg.type)), 1)


def outcome(record, sample):
    """All that a caller can see of the results, or the refusal's message."""
    torch.default_generator.manual_seed(0)
    arguments = placed(record, sample)
    try:
        returned = FUNCTIONS[record.name](**arguments)
    except foothill.AclError as refusal:
        return str(refusal)
    written = [arguments[name] for name in overload_of(record, sample).written]
    return tree_map_only(
        torch.Tensor,
        lambda x: (x.shape, x.dtype, format_of(x), bits(x.flatten()).tobytes()),
        (returned, written),
    )


def effects(record, arg, candidates):
    """What each change to this argument alone leads to, a sample at a time."""
    for sample in candidates:
        current, before = sample.arguments.get(arg.name, arg.default_value), outcome(record, sample)
        for value in other_values(arg, current, candidates):
            after = outcome(record, sample.but("changed", **{arg.name: value}))
            if isinstance(after, str):
                yield "not implemented" if f"{arg.name} is not implemented" in after else "refused"
            else:
                yield "same" if after == before else "changed"


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_each_argument_changes_the_result_or_is_refused(record):
    # `placed` chooses the device, whose effect the test of meta tensors shows.
    ignored, tried = set(), {("device", "Optional[Device]")}
    for overload in CALLS[record.name].overloads:
        candidates = [
            sample for sample in samples(record) if overload_of(record, sample) is overload
        ]
        if changes := record.one_more_sample:
            candidates.insert(1, candidates[0].but("one more", **changes))
        for arg in overload.schema.arguments:
            if (key := (arg.name, str(arg.type))) in tried:  # in an earlier overload
                continue
            tried.add(key)
            # The samples that give the argument are the likeliest to show its effect.
            ordered = sorted(candidates, key=lambda sample: arg.name not in sample.arguments)
            if arg.name in overload.no_effect:
                found = set(effects(record, arg, ordered[:1]))
                assert "same" in found, arg.name
                assert "changed" not in found, arg.name
            elif "workspace" not in record.name:  # those only check their arguments
                shown = {"changed", "not implemented"}
                if arg.name in record.only_checked.split():
                    shown = {"refused"}
                if shown.isdisjoint(effects(record, arg, ordered)):
                    ignored.add(arg.name)
    assert not ignored, str(sorted(ignored))
