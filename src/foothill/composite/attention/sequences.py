"""Attention over a batch of sequences: on the kernel if it can be, and otherwise in tiles."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from foothill.composite import kernels
from foothill.composite.attention import kernel, paging, tiles


def attend(
    operands: Mapping[str, Tensor],
    parts: Sequence[kernel.Part],
    scale: float,
    pages: paging.Pages | None = None,
    hidden: Tensor | None = None,
    bias: Tensor | None = None,
) -> None:
    """As `kernel.run`, but the results must hold zeros at first.

    `hidden` and `bias` are (sequences, heads or 1, queries, keys), and may be larger than a part.
    The bias is added after the scale. It needs every head, and a batch for each sequence.
    """
    if hidden is None and kernels.serve(pages.table if pages else None, bias, *operands.values()):
        kernel.run(operands if bias is None else {**operands, "bias": bias}, parts, scale, pages)
        return
    if bias is not None:  # the tiles would scale it too, so the scale goes into the query
        operands, scale = {**operands, "query": operands["query"].float() * scale}, 1
    if pages:
        pages.check_blocks()
    for sequence, part in enumerate(parts):
        span, views = part.span(), {}
        for name, tensor in operands.items():
            if not name.startswith(("key", "value")):
                views[name] = tensor[part.batch, None, :, part.queries]
            elif pages:
                views[name] = pages.read(tensor.transpose(1, 2), sequence)
            else:
                views[name] = tensor[part.batch, None, :, part.keys][:, :, span]
        rows = views["query"].shape[2]
        mask, added = (
            x if x is None else x[sequence, None, :, :rows, span] for x in (hidden, bias)
        )
        if added is not None:  # as in the kernel, -inf hides a key whatever that holds
            mask = added.isneginf() if mask is None else mask | added.isneginf()
        attend_in_tiles(
            views, tiles.Scoring(scale, part.window.without_first(span.start), mask, added)
        )


def attend_in_tiles(operands: Mapping[str, Tensor], scoring: tiles.Scoring) -> None:
    """`tiles.attend`, for tensors under the kernel's names."""
    q, k = (
        torch.cat([operands[name], operands[f"{name}_rope"]], -1)
        if "key_rope" in operands
        else operands[name]
        for name in ("query", "key")
    )
    statistics = tiles.attend(q, k, operands["value"], scoring, operands["out"])
    if "total" in operands:
        operands["maximum"].copy_(statistics.maximum)
        operands["total"].copy_(statistics.total)
