"""Steps of formulas that have a CPU kernel of their own, and PyTorch's operators for other tensors.

The device can repeat a call without Python if its formula runs only kernels, views and `zeros`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

import torch
from torch import Tensor

from foothill.backends import cpu
from foothill.composite import rules
from foothill.core import dtypes
from foothill.core.errors import AclError
from foothill.core.operator import Launch
from foothill.core.tensor import overlap, pytorch


def serve(*tensors: Tensor | None) -> bool:
    """Whether each holds its plain values in the host's memory, in a type that kernels know."""
    return not any(
        tensor.is_cuda or tensor.is_neg() or dtypes.name_of(tensor.dtype) not in dtypes.SIZES
        or pytorch.why_dispatcher_is_needed(tensor)
        for tensor in tensors
        if tensor is not None
    )  # fmt: skip


def run(
    describe: Callable[..., Launch], tensors: Mapping[str, Tensor | None], new: Collection[str] = ()
) -> None:
    """`describe` takes the tensors' specs, in the order of its kernel's operands.

    Tensors named in `new` are spared the check of their storage. That leaves a Python object on the
    storage, after which autograd would no longer add to such a gradient in place.
    """
    views = [
        None if x is None else (pytorch.view_of if name in new else pytorch.read)(name, x)
        for name, x in tensors.items()
    ]
    launch = describe(*[view and view.spec for view in views])
    launch.run(*[view.address if view else 0 for view in views])


def may_overlap(tensor: Tensor, others: Sequence[Tensor | None]) -> bool:
    view = pytorch.read("a tensor", tensor)
    return any(
        other is not None and overlap.shares(view, pytorch.read("a tensor", other)) is not False
        for other in others
    )


def refuse_overlap(written: Mapping[str, Tensor], read: Mapping[str, Tensor | None]) -> None:
    """For a formula that writes in several steps, and so must find this out before the first."""
    outputs = [pytorch.read(name, x) for name, x in written.items()]
    inputs = [pytorch.read(name, x) for name, x in read.items() if x is not None]
    for position, output in enumerate(outputs, 1):
        overlap.refuse_self_overlap(output.spec)
        for other in outputs[position:] + inputs:
            overlap.refuse_overlap(output, other)


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    """A contiguous copy of floats, in a float type."""
    return dequantize(x.new_empty(x.shape, dtype=dtype), x, None, None)


def dequantize(
    out: Tensor,
    x: Tensor,
    scale: Tensor | None,
    row_scale: Tensor | None,
    bias: Tensor | None = None,
) -> Tensor:
    """out = x * scale * row_scale + bias, in float32. x is int32 or floats, and all broadcast."""
    terms = {"scale": scale, "row_scale": row_scale, "bias": bias}
    if serve(out, x, *terms.values()):
        terms = {
            name: term if term is None else term.expand(out.shape) for name, term in terms.items()
        }
        run(cpu.dequantize, {"x": x, **terms, "out": out})
        return out
    values = x.float()
    for factor in (scale, row_scale):
        values = values if factor is None else values * factor
    return out.copy_(values if bias is None else values + bias)


def look_up(table: Tensor, name: str, indices: Tensor) -> Tensor:
    """table[indices]. One that is negative or too large is refused, as the argument `name`."""
    if not serve(table, indices):
        rules.indices(name, indices, 0, len(table))
        return table[indices]
    rows = table.new_empty(indices.numel(), *table.shape[1:])
    _copy_rows(table[None], rows, name, indices, 0, writes_table=False)
    return rows.view(*indices.shape, *table.shape[1:])


def store(
    pairs: Sequence[tuple[Tensor, Tensor]], name: str, slots: Tensor, lowest: int | None
) -> None:
    """For each (rows, cache), writes row i to the cache's slot slots[i], unless that is negative.

    A cache's first two dimensions make up its slots. All is read before anything is written.
    """
    caches = [cache for _, cache in pairs]
    if serve(slots, *[tensor for pair in pairs for tensor in pair]):
        slots, *sources = [
            x.clone() if may_overlap(x, caches) else x
            for x in (slots, *[rows for rows, _ in pairs])
        ]
        for rows, cache in zip(sources, caches, strict=True):
            _copy_rows(cache, rows, name, slots, lowest, writes_table=True)
        return
    blocks, block_size = caches[0].shape[:2]
    rules.indices(name, slots, lowest, blocks * block_size)
    kept = (slots >= 0).nonzero()[:, 0]
    places = slots[kept] // max(block_size, 1), slots[kept] % max(block_size, 1)
    for rows, cache in [(rows.index_select(0, kept), cache) for rows, cache in pairs]:
        cache[places] = rows.reshape(len(kept), *cache.shape[2:])


def _copy_rows(
    table: Tensor, rows: Tensor, name: str, indices: Tensor, lowest: int | None, writes_table: bool
) -> None:
    least = torch.iinfo(torch.int64).min if lowest is None else lowest
    try:
        run(
            lambda *specs: cpu.indexed_copy(*specs, writes_table=writes_table, lowest_index=least),
            {"the table": table, "the rows": rows, name: indices},
        )
    except AclError:
        rules.indices(name, indices, lowest, table.shape[:2].numel())  # which words the refusal
        raise
