"""What a device needs of one rank's collective, and how that call is described to the checks."""

import math
from typing import Any

import torch
from torch import Tensor

from foothill.core import dtypes
from foothill.core.errors import counted, listing
from foothill.npu import format_tags
from foothill.npu.device import operator_limits
from foothill.npu.device.agreement import Description
from foothill.npu.device.collectives import Arguments, group_of, peer_of, reduction_name, tensors_in
from foothill.npu.device.launches import Use

# Each c10d operator's name in torch.distributed. To a device, those that share one are one call.
PUBLIC_NAMES = {
    **dict.fromkeys(["allreduce_", "allreduce_coalesced_"], "all_reduce"),
    **dict.fromkeys(["allgather_", "allgather_coalesced_", "_allgather_base_"], "all_gather"),
    "allgather_into_tensor_coalesced_": "all_gather",
    **dict.fromkeys(["reduce_scatter_", "_reduce_scatter_base_"], "reduce_scatter"),
    "reduce_scatter_tensor_coalesced_": "reduce_scatter",
    **dict.fromkeys(["alltoall_", "alltoall_base_"], "all_to_all"),
    **dict.fromkeys(["recv_", "recv_any_source_"], "recv"),
    **{f"{name}_": name for name in ("reduce", "broadcast", "gather", "scatter")},
    **{name: name for name in ("send", "barrier")},
}

# The limit on the tensors of an operator's first argument, and on those of its second.
_LAYOUTS: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(["allreduce_", "reduce_", "broadcast_", "scatter_"], ("contiguous",)),
    **dict.fromkeys(["send", "recv_", "recv_any_source_"], ("contiguous",)),
    **dict.fromkeys(["alltoall_", "alltoall_base_", "_allgather_base_"], ("contiguous",) * 2),
    **dict.fromkeys(["gather_", "_reduce_scatter_base_"], (None, "contiguous")),
    "allgather_into_tensor_coalesced_": ("contiguous", "contiguous"),
    "reduce_scatter_tensor_coalesced_": (None, "contiguous"),
    "allgather_": ("dense", "contiguous"),
    "reduce_scatter_": ("contiguous", "dense"),
    "allreduce_coalesced_": ("dense",),
}
_MEMORY_FORMATS = torch.contiguous_format, torch.channels_last, torch.channels_last_3d


def _has_layout(tensor: Tensor, limit: str) -> bool:
    if limit == "dense":
        return bool(torch.ops.aten.is_non_overlapping_and_dense(tensor))
    return any(tensor.is_contiguous(memory_format=order) for order in _MEMORY_FORMATS)


def _reduction_of(arguments: Arguments) -> str:
    """Such as "SUM", or empty for a call that only moves data."""
    return reduction_name(arguments["reduce_op"]) if "reduce_op" in arguments else ""


def check_limits(name: str, arguments: Arguments) -> None:
    values, public = list(arguments.values()), PUBLIC_NAMES[name]
    tensors = tensors_in(values)
    if len(devices := {tensor.device for tensor in tensors}) > 1:
        found = listing(sorted(map(str, devices)), "and")
        raise RuntimeError(f"Expected all tensors to be on the same device, but found {found}")
    for limit, value in zip(_LAYOUTS.get(name, ()), values, strict=False):
        if not limit:
            continue
        for tensor in tensors_in(value):
            if not _has_layout(tensor, limit):
                layout = f"shape {tuple(tensor.shape)} and strides {tensor.stride()}"
                operator_limits.report_violation(limit, f"{public} has a tensor of {layout}")
            if tensor.storage_offset() and format_tags.is_private(tensor):
                where = f"{format_tags.format_of(tensor)} at offset {tensor.storage_offset()}"
                operator_limits.report_violation("offset", f"{public} has a tensor in {where}")

    reduction = _reduction_of(arguments)
    if reduction in ("BAND", "BOR", "BXOR"):
        operator_limits.report_violation("bitwise", f"{public} is given {reduction}")
    is_uneven = name == "reduce_scatter_" and len({x.numel() for x in tensors_in(values[1])}) > 1
    for dtype in {tensor.dtype for tensor in tensors} & {torch.float64, torch.uint64}:
        if reduction and not is_uneven:
            operator_limits.report_violation("reduction", f"{public} has {dtypes.name_of(dtype)}")


def uses_of(name: str, arguments: Arguments) -> dict[str, Use]:
    """Every schema begins with the tensors that it writes, if it writes any."""
    public, first = PUBLIC_NAMES[name], next(iter(arguments))
    is_root = arguments.get("root_rank") == group_of(arguments).rank()
    uses = {
        "barrier": Use.NONE,
        "send": Use.READS,
        "broadcast": Use.READS if is_root else Use.WRITES,
        "reduce": Use.READS | Use.WRITES if is_root else Use.READS,
        "all_reduce": Use.READS | Use.WRITES,
    }
    return {first: uses.get(public, Use.WRITES)}


def _bytes_by_rank(name: str, tensors: Any, splits: list[int], ranks: int) -> dict[str, int]:
    """For one side of an all_to_all."""
    if name == "alltoall_":
        sizes = [tensor.nbytes for tensor in tensors]
    else:
        row = math.prod(tensors.shape[1:]) * tensors.itemsize
        sizes = [split * row for split in splits] or [tensors.nbytes // ranks] * ranks
    return {str(rank): size for rank, size in enumerate(sizes)}


def described(name: str, arguments: Arguments) -> Description:
    """Shapes may differ between ranks, so it gives counts."""
    group, public = group_of(arguments), PUBLIC_NAMES[name]
    first, second, *_ = arguments.values()
    if public == "barrier":
        return Description(group.rank(), public, public)
    # Only the root has the list of a gather. The shares of a reduce_scatter may be uneven.
    tensors = tensors_in(second if public in ("gather", "reduce_scatter") else first)
    dtype = listing([dtypes.name_of(tensor.dtype) for tensor in tensors] or ["no"], "and")
    size = sum(tensor.nbytes for tensor in tensors)
    text = f"{public} of {counted(sum(x.numel() for x in tensors), f'{dtype} element')}"

    if public in ("send", "recv"):
        sizes = {str(peer_of(arguments)): size}
        sides = (sizes, None) if public == "send" else (None, sizes)
        return Description(group.rank(), text, "transfer", "", *sides)
    if public == "all_to_all":
        sends, expects = (
            _bytes_by_rank(name, value, arguments.get(f"{side}_split_sizes", []), group.size())
            for side, value in [("input", second), ("output", first)]
        )
        text = f"{public} of {dtype} that sends {[*sends.values()]} bytes"
        text += f" and expects {[*expects.values()]}"
        return Description(group.rank(), text, public, dtype, sends, expects)

    reduction, root = _reduction_of(arguments), arguments.get("root_rank")
    text += f" with {reduction}" * bool(reduction) + f", whose root is {root}" * (root is not None)
    # A list of equal shares is the same call as one tensor that holds them all.
    counts = [tensor.numel() for tensor in tensors]
    has_shares = name in ("allgather_", "reduce_scatter_")
    parts = counts if len(set(counts) if has_shares else counts) > 1 else ""
    text += f", in parts of {parts}" * bool(parts)
    # Bytes can be moved whatever their type, but cannot be added.
    essence = f"{public} {size} {parts} {root} {dtype if reduction else ''}"
    return Description(group.rank(), text, essence, f"{dtype} {reduction}")
