"""Prepares each collective for gloo. Those that gloo lacks or gets wrong, in any supported PyTorch,
are built from its others. All the tensors here are contiguous CPU tensors.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_leaves, tree_map_only

from foothill.npu.device import native

# A c10d operator's arguments, by their names in its schema.
Arguments = dict[str, Any]

# A device reduces bool and uint8 in a wider type, and gloo lacks the rest.
_REDUCED_AS = {
    **dict.fromkeys([torch.bool, torch.uint8, torch.int16, torch.uint16], torch.int32),
    **dict.fromkeys([torch.uint32, torch.uint64], torch.int64),
}
# For each element size, a type that gloo can move.
_MOVED_AS = {1: torch.uint8, 2: torch.float16, 4: torch.int32, 8: torch.int64}


class Prepared(NamedTuple):
    """What gloo is to do, and what is left to do when that ends."""

    start: Callable[[], Any]  # returns gloo's work
    targets: Sequence[Tensor] = ()  # each is then overwritten with its source
    sources: Sequence[Tensor] = ()
    sums: Sequence[Tensor] = ()  # these are first divided by the number of ranks


def operator_named(name: str) -> Any:
    return getattr(torch.ops.c10d, name).default


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def group_of(arguments: Arguments) -> "dist.ProcessGroup":
    return dist.ProcessGroup.unbox(arguments["process_group"])


def _on_gloo(name: str, arguments: Arguments, **changes: Any) -> Callable[[], Any]:
    """A call of the group's npu back end, which is gloo."""
    operator, given = operator_named(name), {**arguments, **changes}
    # The last arguments differ between operators and versions. Any that is not given may default.
    defaults = {"async_op": True, "asyncOp": True, "timeout": -1}
    values = [given.get(arg.name, defaults.get(arg.name)) for arg in operator._schema.arguments]

    def start() -> Any:
        try:
            result = operator.redispatch(DispatchKeySet(DispatchKey.PrivateUse1), *values)
        except RuntimeError as failure:
            if "gloo/transport" not in str(failure):
                raise
            # A transfer's lost peer shows when the work is waited for, as a collective's does.
            return native.operators.failed_work(str(failure))
        return result[-1] if isinstance(result, tuple) else result

    return start


def _check_one_type(tensors: Any, collective: str) -> None:
    if len({tensor.dtype for tensor in tensors_in(tensors)}) > 1:
        raise TypeError(f"{collective}: all tensors must have the same dtype")


def _check_size(whole: Tensor, part: Tensor, expected: int, collective: str) -> None:
    _check_one_type([whole, part], collective)
    if (size := whole.numel()) != expected:
        raise ValueError(f"{collective}: a tensor has {size} elements, but {expected} are needed")


def _check_one_for_each_rank(tensors: list[Tensor], arguments: Arguments, collective: str) -> None:
    if len(tensors) != (ranks := group_of(arguments).size()):
        raise ValueError(f"{collective}: a list has {len(tensors)} tensors for {ranks} ranks")


def _check_rank(rank: int, arguments: Arguments, collective: str) -> None:
    if not 0 <= rank < (ranks := group_of(arguments).size()):
        raise ValueError(f"{collective}: there is no rank {rank} in a group of {ranks}")


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.view(-1) for tensor in tensors])


def _pieces(joined: Tensor, like: list[Tensor]) -> list[Tensor]:
    parts = joined.view(-1).split([tensor.numel() for tensor in like])
    return [part.view(tensor.shape) for part, tensor in zip(parts, like, strict=True)]


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)


def reduction_name(reduction: Any) -> str:
    """Such as "SUM"."""
    return dist.ReduceOp.RedOpType(native.operators.reduction_kind(reduction)).name


def _reduce_into(
    targets: list[Tensor], parts: list[Tensor], kept: slice, arguments: Arguments
) -> Prepared:
    """All-reduces `parts`, and writes the results that `kept` selects to `targets`."""
    _check_one_type([targets, parts], "a reduction")
    reduction, is_average, factor = native.operators.read_reduction(arguments["reduce_op"])
    is_in_place = len(parts) == 1 and targets is parts
    total = parts[0].view(-1) if is_in_place else _joined(parts)
    if factor is not None:
        if not total.is_floating_point():
            raise TypeError(f"PREMUL_SUM needs a floating-point tensor, not {total.dtype}")
        total *= factor
    needs_the_sign = is_average or reduction_name(reduction) in ("MIN", "MAX")
    if total.dtype == torch.uint64 and needs_the_sign and (total.long() < 0).any():
        raise ValueError(
            "the virtual npu device can only add or multiply uint64 values from 2**63 on"
        )
    total = total.to(_REDUCED_AS.get(total.dtype, total.dtype))
    pieces = _pieces(total, parts)[kept]
    sources = [piece.view(target.shape) for piece, target in zip(pieces, targets, strict=True)]
    start = _on_gloo("allreduce_", arguments, tensors=[total], reduce_op=reduction)
    return Prepared(start, targets, sources, sources if is_average else ())


def _all_reduce(tensors: list[Tensor], _: Any, arguments: Arguments) -> Prepared:
    return _reduce_into(tensors, tensors, slice(None), arguments)


def _reduce(tensors: list[Tensor], _: Any, arguments: Arguments) -> Prepared:
    """gloo's own overwrites the tensors of the other ranks too."""
    _check_rank(arguments["root_rank"], arguments, "reduce")
    kept = slice(None if group_of(arguments).rank() == arguments["root_rank"] else 0)
    return _reduce_into(tensors[kept], tensors, kept, arguments)


def _reduce_scatter(
    outputs: list[Tensor], inputs: list[list[Tensor]], arguments: Arguments
) -> Prepared:
    """Each of `inputs` has a share for each rank. Until PyTorch 2.9, gloo's own always sums."""
    rank, ranks = group_of(arguments).rank(), group_of(arguments).size()
    for output, shares in zip(outputs, inputs, strict=True):
        _check_one_for_each_rank(shares, arguments, "reduce_scatter")
        _check_size(shares[rank], output, output.numel(), "reduce_scatter")
    return _reduce_into(outputs, tree_leaves(inputs), slice(rank, None, ranks), arguments)


def _reduce_scatter_tensors(
    outputs: list[Tensor], inputs: list[Tensor], arguments: Arguments
) -> Prepared:
    ranks = group_of(arguments).size()
    for output, whole in zip(outputs, inputs, strict=True):
        _check_size(whole, output, ranks * output.numel(), "reduce_scatter_tensor")
    shares = [list(whole.view(ranks, whole.numel() // ranks)) for whole in inputs]
    return _reduce_scatter(outputs, shares, arguments)


def _all_to_all(outputs: list[Tensor], inputs: list[Tensor], arguments: Arguments) -> Prepared:
    """Lists of tensors of any sizes go as one tensor, with split sizes."""
    for tensors in (outputs, inputs):
        _check_one_for_each_rank(tensors, arguments, "all_to_all or all_gather")
    _check_one_type([outputs, inputs], "all_to_all or all_gather")
    received = inputs[0].new_empty(sum(output.numel() for output in outputs))
    start = _on_gloo(
        "alltoall_base_",
        arguments,
        output=_bytes(received),
        input=_bytes(_joined(inputs)),
        output_split_sizes=[tensor.nbytes for tensor in outputs],
        input_split_sizes=[tensor.nbytes for tensor in inputs],
    )
    return Prepared(start, outputs, _pieces(received, outputs))


def _all_gather(
    outputs: list[list[Tensor]], inputs: list[Tensor], arguments: Arguments
) -> Prepared:
    """gloo gathers only tensors of one shape."""
    if len(outputs) == 1 and len({output.shape for output in outputs[0]}) > 1:
        _check_one_for_each_rank(outputs[0], arguments, "all_gather")
        own = outputs[0][group_of(arguments).rank()]
        _check_size(inputs[0], own, own.numel(), "all_gather")
        return _all_to_all(outputs[0], inputs * len(outputs[0]), arguments)
    return _move("allgather_", arguments)


def _all_gather_tensors(
    outputs: list[Tensor], inputs: list[Tensor], arguments: Arguments
) -> Prepared:
    """Goes by bytes, so that an output may be stacked or concatenated, and have any type."""
    ranks = group_of(arguments).size()
    for output, part in zip(outputs, inputs, strict=True):
        _check_size(output, part, ranks * part.numel(), "all_gather_into_tensor")
    sent = _joined([_bytes(part) for part in inputs])
    received = sent.new_empty(ranks, len(sent))
    start = _on_gloo("allgather_", arguments, output_tensors=[list(received)], input_tensors=[sent])
    targets = [_bytes(output).view(ranks, output.nbytes // ranks) for output in outputs]
    return Prepared(start, targets, received.split([part.nbytes for part in inputs], dim=1))


def _move(name: str, arguments: Arguments) -> Prepared:
    """A collective of gloo's own that only moves data, and so can serve every type."""
    _check_one_type(arguments, name.rstrip("_"))
    retyped = tree_map_only(Tensor, lambda x: x.view(_MOVED_AS.get(x.itemsize, x.dtype)), arguments)
    return Prepared(_on_gloo(name, retyped))


def peer_of(arguments: Arguments) -> int:
    """The other rank of a send or a receive, or -1 if there is no single one."""
    return next((arguments[name] for name in ("dst", "src") if name in arguments), -1)


def _transfer(name: str, arguments: Arguments) -> Prepared:
    if name != "recv_any_source_":
        _check_rank(peer_of(arguments), arguments, name.rstrip("_"))
        if peer_of(arguments) == group_of(arguments).rank():
            raise ValueError(f"{name.rstrip('_')}: the peer is this rank; it must be another")
    return Prepared(_on_gloo(name, arguments))


def _of_single_tensors(rebuilt: Callable[..., Prepared]) -> Callable[..., Prepared]:
    return lambda output, input, arguments: rebuilt([output], [input], arguments)


# Each takes the operator's first two arguments, mostly outputs and inputs, and then all of them.
_REBUILT: dict[str, Callable[..., Prepared]] = {
    "allreduce_": _all_reduce,
    "allreduce_coalesced_": _all_reduce,
    "reduce_": _reduce,
    "reduce_scatter_": _reduce_scatter,
    "_reduce_scatter_base_": _of_single_tensors(_reduce_scatter_tensors),
    "reduce_scatter_tensor_coalesced_": _reduce_scatter_tensors,
    "alltoall_": _all_to_all,
    "allgather_": _all_gather,
    "_allgather_base_": _of_single_tensors(_all_gather_tensors),
    "allgather_into_tensor_coalesced_": _all_gather_tensors,
}
_MOVING = "broadcast_", "gather_", "scatter_", "alltoall_base_", "allgather_coalesced_", "barrier"
_TRANSFERS = "send", "recv_", "recv_any_source_"

NAMES = (*_REBUILT, *_MOVING, *_TRANSFERS)


def prepare(name: str, arguments: Arguments) -> Prepared:
    """Checks the c10d operator of that name, which is one of `NAMES`."""
    if name in _REBUILT:
        first, second, *_ = arguments.values()
        return _REBUILT[name](first, second, arguments)
    return _transfer(name, arguments) if name in _TRANSFERS else _move(name, arguments)
