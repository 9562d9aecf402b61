"""Attention for serving, over plain or paged keys."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.core.errors import AclError, require
from foothill.npu.calls import a2, attention_rules, paging, rules
from foothill.npu.calls.attention_rules import COMPRESSED_MODES, COMPRESSED_SHAPE, Sizes, as_bnsd
from foothill.npu.calls.attention_tiles import Scoring, attend
from foothill.npu.calls.declaration import composite
from foothill.npu.calls.rules import HALVES, Result

_LAYOUTS = ("BSH", "BSND", "BNSD", "TND")


class _Inference(NamedTuple):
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
    block_size: int
    softmax_lse_flag: bool

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_heads

    @property
    def is_packed(self) -> bool:
        return self.input_layout == "TND"

    @property
    def is_decoding(self) -> bool:
        """Then a device reads neither the sparse mode, nor the window, nor the queries' lengths."""
        return not self.is_packed and self.query.shape[self.input_layout.index("S")] == 1

    @property
    def mode(self) -> int:
        return 1 if self.atten_mask is None or self.is_decoding else self.sparse_mode

    def query_sizes(self) -> Sizes:
        return attention_rules.sizes("query", self.query, self.input_layout, self.num_heads)

    def key_layout(self, tensor: Tensor) -> str:
        """In a cache, blocks take the batch's place."""
        if self.block_table is None:
            return self.input_layout
        return "BNSD" if tensor.ndim == 4 and self.input_layout in ("BNSD", "TND") else "BSH"

    def key_sizes(self, name: str, tensor: Tensor) -> Sizes:
        if self.block_table is not None and tensor.ndim != len(self.key_layout(tensor)):
            raise AclError(
                f"{name} has shape {tuple(tensor.shape)}; with a block_table it must be (blocks, "
                "block_size, heads * D) or, for BNSD and TND, (blocks, heads, block_size, D)"
            )
        return attention_rules.sizes(name, tensor, self.key_layout(tensor), self.key_heads)

    def by_key_head(self, tensor: Tensor) -> Tensor:
        return as_bnsd(tensor, self.key_layout(tensor), self.key_heads)

    def sequence_count(self) -> int:
        return len(self.actual_seq_lengths or ()) if self.is_packed else self.query.shape[0]


def _check_operands(a: _Inference) -> tuple[Sizes, Sizes, Sizes]:
    rules.floats(
        query=a.query, key=a.key, value=a.value, query_rope=a.query_rope, key_rope=a.key_rope
    )
    attention_rules.check_heads("num_heads", a.num_heads, a.key_heads)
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

    def check(name: str, tensor: Tensor, layout: str, sizes: Sizes) -> None:
        rules.shape(name, tensor, attention_rules.shape_in(layout, sizes))

    check("key", a.key, a.key_layout(a.key), expected)
    check("value", a.value, a.key_layout(a.value), expected._replace(width=v.width))
    if a.query_rope is not None and a.key_rope is not None:
        width = a.key_sizes("key_rope", a.key_rope).width
        check("key_rope", a.key_rope, a.key_layout(a.key_rope), expected._replace(width=width))
        check("query_rope", a.query_rope, a.input_layout, q._replace(width=width))
    elif a.query_rope is not a.key_rope:
        require(query_rope=a.query_rope, key_rope=a.key_rope)
    return q, k, v


def _check_mask(a: _Inference, q: Sizes) -> None:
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
        shapes = [(*each, None, None) for each in [(), (1,), (1, 1), (a.sequence_count(), 1)]]
    rules.shape(f"atten_mask, in sparse_mode {a.sparse_mode},", a.atten_mask, *shapes)


def _rule(a: _Inference) -> tuple[Result, Result]:
    rules.choice("input_layout", a.input_layout, _LAYOUTS)
    q, _, v = _check_operands(a)
    if a.is_packed:
        require(actual_seq_lengths=a.actual_seq_lengths)
    if a.is_packed or a.block_table is not None:
        require(actual_seq_lengths_kv=a.actual_seq_lengths_kv)
    if a.block_table is not None:
        paging.check_table(a.block_table, a.sequence_count())
    _check_mask(a, q)
    lse = (q.length, q.heads, 1) if a.is_packed else (q.batch, q.heads, q.length, 1)
    out = attention_rules.shape_in(a.input_layout, q._replace(width=v.width))
    return Result(out, a.query.dtype), Result(lse if a.softmax_lse_flag else (0,), torch.float32)


def _per_sequence(name: str, given: list[int] | None, count: int, room: int | None) -> list[int]:
    """Lengths outside TND. One serves for all, and those beyond the batch are dropped."""
    lengths = given or ([] if room is None else [room])
    lengths = lengths * count if len(lengths) == 1 else lengths[:count]
    if len(lengths) < count:
        raise AclError(f"{name} has {len(lengths)} entries; it must have 1, or at least {count}")
    for length in lengths:
        rules.between(f"an entry of {name}", length, 0, room)
    return lengths


def _lengths(a: _Inference) -> tuple[list[int], list[int]]:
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


def _full_mask(a: _Inference, queries: list[int], keys: list[int]) -> Tensor | None:
    """As (sequences, 1, queries, keys), if the call has one."""
    mask = a.atten_mask
    if mask is None:
        return None
    if a.sparse_mode in COMPRESSED_MODES and mask.shape[-2:] == COMPRESSED_SHAPE:
        attention_rules.check_compressed(mask, a.sparse_mode)
        return None
    mask = mask.flatten(1)[:, None, None] if a.is_decoding else mask[(None,) * (4 - mask.ndim)]
    least = max(queries, default=0), max(keys, default=0)
    if mask.shape[2] < least[0] or mask.shape[3] < least[1]:
        raise AclError(
            f"atten_mask covers {mask.shape[2]} queries and {mask.shape[3]} keys; it must cover "
            f"{least[0]} and {least[1]}"
        )
    return mask.bool().expand(len(queries), -1, -1, -1)


def _places(a: _Inference, lengths: list[int]) -> list[tuple[slice, slice, slice]]:
    """Where each sequence lies in a tensor that is viewed as BNSD."""
    if a.is_packed:
        return [(slice(None), slice(None), rows) for rows in attention_rules.runs(lengths)]
    return [(slice(b, b + 1), slice(None), slice(0, n)) for b, n in enumerate(lengths)]


def _keys_and_values(
    a: _Inference, lengths: list[int], spans: list[slice]
) -> Iterator[list[Tensor]]:
    """Each sequence's span of the keys, of the values and, if it is given, of key_rope."""
    tensors = [a.by_key_head(each) for each in (a.key, a.value, a.key_rope) if each is not None]
    if a.block_table is None:
        for place, span in zip(_places(a, lengths), spans, strict=True):
            yield [each[place][:, :, span] for each in tensors]
        return
    caches = [each.transpose(1, 2) for each in tensors]
    pages = paging.Pages(a.block_table, caches[0], spans, "actual_seq_lengths_kv")
    for sequence in range(len(spans)):
        yield [pages.read(each, sequence) for each in caches]


def _attention(a: _Inference) -> tuple[Tensor, Tensor]:
    """out = softmax(mask(scale * query @ key.T)) @ value.

    The overload `.out` takes `out=[attention_out, softmax_lse]`, and a `workspace`.

    Args:
        query: floats in `input_layout`: BSH, BSND, BNSD or TND.
        key, value: in the same layout, with `num_key_value_heads` heads; 0 means `num_heads`.
            With a block_table they are caches: (blocks, block_size, heads * D) or, for BNSD and
            TND, also (blocks, heads, block_size, D).
        block_table: integers, (B, blocks of a sequence). Unneeded entries may hold anything.
        actual_seq_lengths: each sequence's queries. Cumulative in TND. Elsewhere one entry may
            serve for all, and queries beyond a length give zeros.
        actual_seq_lengths_kv: likewise for keys, but cumulative only in TND with no block_table.
        atten_mask: True or non-zero hides a key. In sparse modes 0 and 1 it is (Sq, Skv),
            (1, Sq, Skv) or (B or 1, 1, Sq, Skv), or (B, Skv) if Sq is 1, and may be larger than
            the lengths. In modes 2 to 4 it is the compressed mask. Without it, all is visible.
        sparse_mode: it has no effect if Sq is 1 outside TND, and nor has actual_seq_lengths.
        scale: 1 by default, and not 1 / sqrt(D).
        query_rope, key_rope: laid out as query and key. Their product adds to query @ key.T.

    Returns:
        out: in query's layout and type, with value's width.
        softmax_lse: float32, (T, N, 1) in TND and (B, N, Sq, 1) elsewhere. It is empty without
            `softmax_lse_flag`.

    Readings:
        A query that sees nothing gives zeros, and a log-sum-exp of -inf.
        Sources differ on softmax_lse's shape without the flag: (0,) or (1,).
        If Sq is 1 outside TND, the compressed mask hides nothing.
    """
    queries, keys = _lengths(a)
    hidden = _full_mask(a, queries, keys)
    counts = list(zip(queries, keys, strict=True))
    windows = [attention_rules.window(a.mode, a.pre_tokens, a.next_tokens, *n) for n in counts]
    spans = [window.keys(slice(0, m), n) for window, (m, n) in zip(windows, counts, strict=True)]

    result, lse = (a.query.new_zeros(each.shape, dtype=each.dtype) for each in _rule(a))
    q, out = (as_bnsd(each, a.input_layout, a.num_heads) for each in (a.query, result))
    if a.query_rope is not None:
        q = torch.cat([q, as_bnsd(a.query_rope, a.input_layout, a.num_heads)], -1)
    parts = zip(_places(a, queries), windows, spans, _keys_and_values(a, keys, spans), strict=True)
    for sequence, (place, window, span, (k, v, *k_rope)) in enumerate(parts):
        k = torch.cat([k, *k_rope], -1) if k_rope else k
        mask = None if hidden is None else hidden[sequence, None, :, : queries[sequence], span]
        scoring = Scoring(a.scale, window.without_first(span.start), mask)
        maximum, total = attend(q[place], k, v, scoring, out[place])
        if a.softmax_lse_flag:
            (as_bnsd(lse, "TND", a.num_heads) if a.is_packed else lse)[place] = (
                maximum + total.log()
            )
    return result, lse


def _block_size_fits(a: _Inference) -> bool:
    step, most = (16, 1024) if a.is_packed else (1, 512) if a.is_decoding else (128, 512)
    return a.block_table is None or (a.block_size % step == 0 and a.block_size <= most)


def _heads_fit(a: _Inference) -> bool:
    width = max(a.query_sizes().width, a.key_sizes("value", a.value).width)
    return a.num_heads <= min(256, 64 * a.key_heads) and width <= 512


def _window_agrees(a: _Inference) -> bool:
    if a.mode != 0 or a.atten_mask is None:
        return True
    queries, keys = (max(each, default=0) for each in _lengths(a))
    mask = a.atten_mask[..., :queries, :keys]
    return attention_rules.hides_all_outside(mask, a.pre_tokens, a.next_tokens)


def _avoids_the_wrong_decode(a: _Inference) -> bool:
    is_paged_decode = a.block_table is not None and a.is_decoding and a.sparse_mode == 0
    has_shared_mask = a.atten_mask is not None and a.atten_mask.shape[:-1] == (1, 1, 1)
    return not (is_paged_decode and has_shared_mask and max(_lengths(a)[1], default=0) > 512)


_LIMITS = [
    a2.types("query", *HALVES),
    a2.one_type("query key value query_rope key_rope"),
    a2.types("block_table", torch.int32),
    a2.needs(
        "num_heads must be at most 256, and at most 64 times num_key_value_heads, and a head of "
        "query or value at most 512 wide",
        _heads_fit,
    ),
    a2.needs(
        "in TND, actual_seq_lengths must have at most 4096 entries",
        lambda input_layout, actual_seq_lengths: (
            input_layout != "TND" or len(actual_seq_lengths) <= 4096
        ),
    ),
    a2.needs(
        "a cache's block_size must be a multiple of 16 up to 1024 for input_layout TND; otherwise "
        "at most 512, and a multiple of 128 unless Sq is 1",
        _block_size_fits,
    ),
    a2.needs(
        "in sparse_mode 0, atten_mask must hide all that lies outside pre_tokens and next_tokens",
        _window_agrees,
        reads_values=True,
    ),
    a2.needs(
        "paged decoding in sparse_mode 0 must not have an atten_mask of shape (1, 1, 1, S) with "
        "actual_seq_lengths_kv above 512, since it gives wrong results",
        _avoids_the_wrong_decode,
        "vllm-ascend#15503",
    ),
]

_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, Tensor? atten_mask=None, "
    "SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, "
    "Tensor? dequant_scale1=None, Tensor? quant_scale1=None, Tensor? dequant_scale2=None, "
    "Tensor? quant_scale2=None, Tensor? quant_offset2=None, Tensor? antiquant_scale=None, "
    "Tensor? antiquant_offset=None, Tensor? key_antiquant_scale=None, "
    "Tensor? key_antiquant_offset=None, Tensor? value_antiquant_scale=None, "
    "Tensor? value_antiquant_offset=None, Tensor? block_table=None, "
    "Tensor? query_padding_size=None, Tensor? kv_padding_size=None, "
    "Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, "
    "SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None, "
    "Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1.0, "
    'int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH", '
    "int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0, "
    "int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0, "
    "bool softmax_lse_flag=False"
)

npu_fused_infer_attention_score = composite(
    f"npu_fused_infer_attention_score({_ARGUMENTS}) -> (Tensor, Tensor)", rule=_rule, limits=_LIMITS
)(_attention)


def _out_rule(a: _Inference, attention_out: Tensor, softmax_lse: Tensor) -> None:
    out, lse = _rule(a)
    rules.dtype("attention_out", attention_out, out.dtype)
    rules.shape("attention_out", attention_out, out.shape)
    if a.softmax_lse_flag:
        rules.dtype("softmax_lse", softmax_lse, lse.dtype)
        rules.shape("softmax_lse", softmax_lse, lse.shape)


@composite(
    f"npu_fused_infer_attention_score.out({_ARGUMENTS}, Tensor? workspace=None, "
    "Tensor(a!) attention_out, Tensor(b!) softmax_lse) -> (Tensor(a!), Tensor(b!))",
    rule=_out_rule,
    limits=_LIMITS,
    no_effect=("workspace",),
)
def npu_fused_infer_attention_score_out(
    a: _Inference, attention_out: Tensor, softmax_lse: Tensor
) -> None:
    """Without softmax_lse_flag, softmax_lse may be any tensor, and is left alone."""
    out, lse = _attention(a)
    attention_out.copy_(out)
    if a.softmax_lse_flag:
        softmax_lse.copy_(lse)


def _workspace_rule(a: _Inference) -> Result:
    _rule(a)
    return Result((1,), torch.uint8)


@composite(
    f"_npu_fused_infer_attention_score_get_max_workspace({_ARGUMENTS}) -> Tensor",
    rule=_workspace_rule,
)
def npu_fused_infer_attention_score_get_max_workspace(query: Tensor) -> Tensor:
    """Checks npu_fused_infer_attention_score's arguments, and returns one byte as a workspace."""
    return query.new_zeros(1)
