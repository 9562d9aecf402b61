"""The arguments of npu_fused_infer_attention_score: their layouts, shapes and lengths."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.attention import layouts, paging
from foothill.composite.attention.layouts import (
    COMPRESSED_MODES,
    COMPRESSED_SHAPE,
    NZ,
    Sizes,
    as_bnsd,
)
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError, require

# With an underscore, the result has the second layout.
_LAYOUTS = (
    *("BSH", "BSND", "BNSD", "TND", "NTD", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD"),
    *("BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD", "NTD_TND"),
)


class Inference(NamedTuple):
    """Under the first version's names, or under another call's where that version has none."""

    query: Tensor
    key: Tensor
    value: Tensor
    atten_mask: Tensor | None
    actual_seq_lengths: list[int] | None
    actual_seq_lengths_kv: list[int] | None
    block_table: Tensor | None
    query_rope: Tensor | None
    key_rope: Tensor | None
    num_heads: int
    scale: float
    pre_tokens: int
    next_tokens: int
    input_layout: str
    num_key_value_heads: int
    sparse_mode: int
    inner_precise: int
    block_size: int
    softmax_lse_flag: bool
    learnable_sink: Tensor | None
    pse_shift: Tensor | None

    @property
    def layout(self) -> str:
        """That of the query, and of keys that are not paged."""
        return self.input_layout.partition("_")[0]

    @property
    def out_layout(self) -> str:
        return self.input_layout.rpartition("_")[2]

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_heads

    @property
    def is_packed(self) -> bool:
        return "T" in self.layout

    @property
    def is_decoding(self) -> bool:
        """Whether each sequence has one query. A device then ignores the queries' lengths."""
        return not self.is_packed and self.query.shape[self.layout.index("S")] == 1

    @property
    def mode(self) -> int:
        """The sparse mode that holds. Decoding obeys sparse_mode only with ropes or a sink."""
        has_sink_and_window = self.learnable_sink is not None and self.has_compressed_mask
        obeys = not self.is_decoding or self.query_rope is not None or has_sink_and_window
        return self.sparse_mode if obeys and self.atten_mask is not None else 1

    @property
    def has_compressed_mask(self) -> bool:
        if self.atten_mask is None or self.sparse_mode not in COMPRESSED_MODES:
            return False
        return self.atten_mask.shape[-2:] == COMPRESSED_SHAPE

    def query_sizes(self) -> Sizes:
        return layouts.sizes("query", self.query, self.layout, self.num_heads)

    def key_layout(self, tensor: Tensor) -> str:
        """In a cache, blocks take the batch's place."""
        if self.block_table is None:
            return self.layout
        if tensor.ndim == 5:
            return NZ
        return "BNSD" if tensor.ndim == 4 and self.layout in ("BNSD", "TND", "NTD") else "BSH"

    def key_sizes(self, name: str, tensor: Tensor) -> Sizes:
        if self.block_table is not None and tensor.ndim != len(self.key_layout(tensor)):
            raise AclError(
                f"{name} has shape {tuple(tensor.shape)}; with a block_table it must be (blocks, "
                "block_size, heads * D), (blocks, heads, D / c, block_size, c) or, for BNSD, TND "
                "and NTD, (blocks, heads, block_size, D)"
            )
        return layouts.sizes(name, tensor, self.key_layout(tensor), self.key_heads)

    def by_key_head(self, tensor: Tensor) -> Tensor:
        """A view as BNSD. In an NZ cache, D stays as two dimensions."""
        if self.key_layout(tensor) == NZ:
            return tensor.transpose(2, 3)
        return as_bnsd(tensor, self.key_layout(tensor), self.key_heads)

    def sequence_count(self) -> int:
        return len(self.actual_seq_lengths or ()) if self.is_packed else self.query.shape[0]


def _check_operands(a: Inference) -> tuple[Sizes, Sizes, Sizes]:
    rules.dtype("key", a.key, *rules.FLOATS, torch.int8)
    rules.dtype("value", a.value, *([torch.int8] if a.key.dtype == torch.int8 else rules.FLOATS))
    rules.floats(query_rope=a.query_rope, key_rope=a.key_rope)
    layouts.check_heads("num_heads", a.num_heads, a.key_heads)
    q, k, v = a.query_sizes(), a.key_sizes("key", a.key), a.key_sizes("value", a.value)
    if q.heads != a.num_heads:
        raise AclError(f"num_heads is {a.num_heads}, but query has {q.heads} heads")
    key_heads = k.heads * k.width // q.width
    if key_heads != a.key_heads and key_heads * q.width == k.heads * k.width:
        raise AclError(
            f"key has {key_heads} heads of width {q.width}, so num_key_value_heads must be "
            f"{key_heads}, and not {a.num_key_value_heads}"
        )
    expected = Sizes(q.batch, a.key_heads, k.length, q.width)
    if a.block_table is not None:
        rules.between("with block_table, block_size", a.block_size, 1)
        expected = expected._replace(batch=k.batch, length=a.block_size)

    def expect(name: str, tensor: Tensor, layout: str, sizes: Sizes) -> None:
        piece = paging.piece_length(tensor)
        rules.shape(name, tensor, layouts.shape_in(layout, sizes, piece))

    expect("key", a.key, a.key_layout(a.key), expected)
    expect("value", a.value, a.key_layout(a.value), expected._replace(width=v.width))
    if a.query_rope is not None and a.key_rope is not None:
        width = a.key_sizes("key_rope", a.key_rope).width
        expect("key_rope", a.key_rope, a.key_layout(a.key_rope), expected._replace(width=width))
        expect("query_rope", a.query_rope, a.layout, q._replace(width=width))
    elif a.query_rope is not a.key_rope:
        require(query_rope=a.query_rope, key_rope=a.key_rope)
    return q, k, v


def _check_mask(a: Inference, q: Sizes) -> None:
    rules.choice("sparse_mode", a.sparse_mode, range(5), unimplemented=range(5, 10))
    rules.dtype("atten_mask", a.atten_mask, torch.bool, torch.int8, torch.uint8)
    shapes: list[rules.Pattern]
    compressed = [(*[1] * ones, *COMPRESSED_SHAPE) for ones in range(3)]
    if a.mode in COMPRESSED_MODES:
        shapes = [*compressed]
    elif a.is_decoding:
        shapes = [(b, *[1] * ones, None) for b in (q.batch, 1) for ones in range(3)]
        shapes += compressed if a.sparse_mode in COMPRESSED_MODES else []
    else:
        shapes = [(*leading, None, None) for leading in [(), (1,), (1, 1), (a.sequence_count(), 1)]]
    rules.shape(f"atten_mask, in sparse_mode {a.sparse_mode},", a.atten_mask, *shapes)


def check(a: Inference) -> tuple[TensorMeta, TensorMeta]:
    """Checks all but the query's type and the scales. Returns the results' shapes and types."""
    rules.choice("input_layout", a.input_layout, _LAYOUTS)
    rules.choice("inner_precise", a.inner_precise, range(4))
    q, k, v = _check_operands(a)
    if a.is_packed:
        require(actual_seq_lengths=a.actual_seq_lengths)
    if a.is_packed or a.block_table is not None:
        require(actual_seq_lengths_kv=a.actual_seq_lengths_kv)
    if a.block_table is not None:
        paging.check_table(a.block_table, a.sequence_count())
    _check_mask(a, q)
    rules.floats(learnable_sink=a.learnable_sink, pse_shift=a.pse_shift)
    rules.shape("learnable_sink", a.learnable_sink, (q.heads,))
    if a.is_packed:
        rules.absent(f"in layout {a.layout}, where it is not implemented", pse_shift=a.pse_shift)
    if a.block_table is not None:
        rules.absent("with a block_table, where it is not implemented", pse_shift=a.pse_shift)
    rules.shape("pse_shift", a.pse_shift, *[(b, q.heads, q.length, k.length) for b in (q.batch, 1)])
    lse = (q.length, q.heads, 1) if a.is_packed else (q.batch, q.heads, q.length, 1)
    out = layouts.shape_in(a.out_layout, q._replace(width=v.width))
    typed = a.query if a.query_rope is None or a.query.is_floating_point() else a.query_rope
    return TensorMeta(out, typed.dtype), TensorMeta(
        lse if a.softmax_lse_flag else (0,), torch.float32
    )


def _per_sequence(name: str, given: list[int] | None, count: int, room: int | None) -> list[int]:
    """One length for each sequence, outside TND. A single one is repeated; extras are dropped."""
    lengths = given or ([] if room is None else [room])
    lengths = lengths * count if len(lengths) == 1 else lengths[:count]
    if len(lengths) < count:
        raise AclError(f"{name} has {len(lengths)} entries; it must have 1, or at least {count}")
    for length in lengths:
        rules.between(f"an entry of {name}", length, 0, room)
    return lengths


def sequence_lengths(a: Inference) -> tuple[list[int], list[int]]:
    """How many queries and keys each sequence has."""
    q, k, is_paged = a.query_sizes(), a.key_sizes("key", a.key), a.block_table is not None
    query_name, key_name = "actual_seq_lengths", "actual_seq_lengths_kv"
    if not a.is_packed:
        given = None if a.is_decoding else a.actual_seq_lengths
        return _per_sequence(query_name, given, q.batch, q.length), _per_sequence(
            key_name, a.actual_seq_lengths_kv, q.batch, None if is_paged else k.length
        )
    queries = rules.counts(query_name, a.actual_seq_lengths or (), cumulative=True)
    keys = rules.counts(key_name, a.actual_seq_lengths_kv or (), cumulative=not is_paged)
    if len(keys) != len(queries):
        raise AclError(f"{key_name} has {len(keys)} entries, but {query_name} has {len(queries)}")
    rules.total(query_name, queries, q.length, "query")
    if not is_paged:
        rules.total(key_name, keys, k.length, "key")
    return queries, keys
