"""Attention on foothill's CPU kernel. It knows windows and a bias, but no mask, sink or dropout.

tiles.py computes the same with all of those, on any device. Tensors are (batch, heads, positions,
width) in both, though here the width may be several dimensions, as it is in an NZ cache.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from foothill.backends import cpu
from foothill.backends.cpu import settings
from foothill.composite import kernels
from foothill.composite.attention.paging import Pages
from foothill.composite.attention.tiles import Window
from foothill.core.errors import AclError
from foothill.core.tensor import Spec


class Part(NamedTuple):
    """Where one sequence lies. In a paged cache its keys are those of its row of the table."""

    batch: int
    queries: slice
    keys: slice
    window: Window

    def span(self) -> slice:
        """Those of its keys that any of its queries can see, counted from its first."""
        queries, keys = (rows.stop - rows.start for rows in (self.queries, self.keys))
        return self.window.keys(slice(0, queries), keys)

    def fields(self) -> tuple[int, ...]:
        """As in `Sequence`, in csrc/cpu/kernels/attention.h."""
        queries, keys = (rows.stop - rows.start for rows in (self.queries, self.keys))
        bounds = [min(max(bound, -queries - 1), keys + 1) for bound in self.window]
        return self.batch, self.queries.start, queries, self.keys.start, keys, *bounds


def whole_batch(tensors: Mapping[str, Tensor | Spec], window: Window) -> list[Part]:
    queries, keys = (slice(0, tensors[name].shape[2]) for name in ("query", "key"))
    return [Part(batch, queries, keys, window) for batch in range(tensors["query"].shape[0])]


def has_work_for_the_threads(key_heads: int) -> bool:
    """The backward gives each thread whole key heads, of which a launch has so many."""
    return 2 * key_heads >= settings.get_num_threads()


def run(
    tensors: Mapping[str, Tensor], parts: Sequence[Part], scale: float, pages: Pages | None = None
) -> None:
    """The tensors have the names in `cpu.ATTENTION_OPERANDS`. With `grad_out`, it is the backward.

    Rows that lie in no part are left as they are.
    """
    operands = {name: tensors.get(name) for name in cpu.ATTENTION_OPERANDS}
    fields = [part.fields() for part in parts]
    try:
        kernels.run(
            lambda *specs: cpu.attention(specs[:-1], specs[-1], fields, scale),
            operands | {"block_table": pages.table if pages else None},
            new=("grad_query", "grad_key", "grad_value"),
        )
    except AclError:
        if pages:
            pages.check_blocks()  # which words the refusal
        raise
