"""Attention for training, and its gradient."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental import proxy_tensor

from foothill.composite import kernels, limits, rules
from foothill.composite.attention import kernel, layouts
from foothill.composite.attention.layouts import COMPRESSED_MODES, COMPRESSED_SHAPE, Sizes
from foothill.composite.attention.tiles import (
    AttentionGradients,
    Dropout,
    Scoring,
    Statistics,
    attend,
    attend_backward,
)
from foothill.composite.declaration import Function, Gradients, composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError, require

_LAYOUTS = ("BSH", "SBH", "BSND", "BNSD", "TND")
# A device stores each statistic this many times, to fill 32 bytes.
_REPEATS = 8


class _Attention(NamedTuple):
    """The arguments that the call and its gradient share."""

    query: Tensor
    key: Tensor
    value: Tensor
    head_num: int
    input_layout: str
    pse: Tensor | None
    atten_mask: Tensor | None
    keep_prob: float
    pre_tockens: int
    next_tockens: int
    inner_precise: int
    actual_seq_qlen: list[int] | None
    actual_seq_kvlen: list[int] | None
    sparse_mode: int
    softmax_layout: str
    sink: Tensor | None

    @property
    def layout(self) -> str:
        return self.input_layout.upper()

    @property
    def leaves_out_sequences(self) -> bool:
        """In TND, zeros at the end of both lists stand for last sequences that take no part."""
        return all(ends and ends[-1] == 0 for ends in (self.actual_seq_qlen, self.actual_seq_kvlen))

    def sizes(self) -> tuple[Sizes, Sizes, Sizes]:
        q = layouts.sizes("query", self.query, self.layout, self.head_num)
        key_heads = max(self.key.shape[-1] // q.width, 1) if self.key.ndim else 1
        k = layouts.sizes("key", self.key, self.layout, key_heads)
        return q, k, layouts.sizes("value", self.value, self.layout, k.heads)

    def lengths(self) -> tuple[list[int], list[int]]:
        """Each sequence's query and key counts. Outside TND, the whole batch counts as one."""
        q, k, _ = self.sizes()
        if self.layout != "TND":
            return [q.length], [k.length]
        query_ends, key_ends = list(self.actual_seq_qlen or ()), list(self.actual_seq_kvlen or ())
        if len(query_ends) != len(key_ends):
            raise AclError(
                f"actual_seq_qlen has {len(query_ends)} entries and actual_seq_kvlen has "
                f"{len(key_ends)}; they must be equally long"
            )
        covers_every_row = not self.leaves_out_sequences
        while query_ends and query_ends[-1] == key_ends[-1] == 0:
            del query_ends[-1], key_ends[-1]
        queries = rules.counts("actual_seq_qlen", query_ends, cumulative=True)
        keys = rules.counts("actual_seq_kvlen", key_ends, cumulative=True)
        rules.total("actual_seq_qlen", queries, q.length, "query", exact=covers_every_row)
        rules.total("actual_seq_kvlen", keys, k.length, "key", exact=covers_every_row)
        return queries, keys

    def full_mask(self) -> Tensor | None:
        """atten_mask, expanded to a row for each query, unless it is absent or compressed."""
        mask = None if self.sparse_mode in COMPRESSED_MODES else self.atten_mask
        if mask is None or self.layout == "TND":
            return mask
        return mask.expand(*mask.shape[:-2], self.sizes()[0].length, -1)

    def sequences(
        self,
        scale: float,
        seed: int,
        offset: int,
        by_query: dict[str, Tensor],
        by_key: dict[str, Tensor],
        statistics: Sequence[Tensor],
    ) -> Iterator[tuple[Scoring, dict[str, Tensor]]]:
        """How each sequence is scored, and its part of each tensor, as the kernel takes them.

        `by_query` and `by_key` hold more tensors that are laid out as query and as key.
        """
        by_query = {"query": self.query, **by_query}
        by_key = {"key": self.key, "value": self.value, **by_key}
        key_heads = self.sizes()[1].heads
        mode, hidden = 0 if self.atten_mask is None else self.sparse_mode, self.full_mask()
        if self.atten_mask is not None and hidden is None:
            layouts.check_compressed(self.atten_mask, mode)
        dropout = Dropout(self.keep_prob, hash((seed, offset))) if self.keep_prob < 1 else None
        for queries, keys in zip(*map(layouts.runs, self.lengths()), strict=True):
            counts = queries.stop - queries.start, keys.stop - keys.start
            window = layouts.window(mode, self.pre_tockens, self.next_tockens, *counts)
            part = (
                None if hidden is None else _four_dimensional(hidden)[..., : counts[0], : counts[1]]
            )
            bias = None if self.pse is None else _four_dimensional(self.pse)
            mask = None if part is None else part.bool()
            views = {n: self.by_head(x, self.head_num)[:, :, queries] for n, x in by_query.items()}
            views |= {n: self.by_head(x, key_heads)[:, :, keys] for n, x in by_key.items()}
            views["maximum"], views["total"] = (self.statistic(x, queries) for x in statistics)
            yield Scoring(scale, window, mask, bias, self.sink, dropout), views

    def suits_the_kernel(self, *others: Tensor) -> bool:
        extras = self.full_mask(), self.pse, self.sink
        is_plain = self.keep_prob == 1 and all(extra is None for extra in extras)
        return is_plain and kernels.serve(self.query, self.key, self.value, *others)

    def by_head(self, tensor: Tensor, heads: int) -> Tensor:
        return layouts.as_bnsd(tensor, self.layout, heads)

    def statistic(self, stored: Tensor, queries: slice) -> Tensor:
        """A view, in the order BNSD, of one sequence's part of softmax_max or softmax_sum."""
        if self.layout != "TND":
            return stored
        if self.softmax_layout == "TND":
            return stored[queries].transpose(0, 1)[None]
        return stored[queries].view(1, self.head_num, queries.stop - queries.start, _REPEATS)


def _four_dimensional(tensor: Tensor) -> Tensor:
    return tensor[(None,) * (4 - tensor.ndim)]


def _check(a: _Attention) -> tuple[TensorMeta, TensorMeta]:
    """Checks the shared arguments. Returns the shape and type of the output and of a statistic."""
    rules.choice("input_layout", a.layout, _LAYOUTS)
    rules.floats(query=a.query, key=a.key, value=a.value, pse=a.pse, sink=a.sink)
    q, k, v = a.sizes()
    if q.heads != a.head_num:
        raise AclError(f"head_num is {a.head_num}, but query has {q.heads} heads")
    layouts.check_heads("head_num", q.heads, k.heads)
    expected = k._replace(batch=q.batch, width=q.width)
    rules.shape("key", a.key, layouts.shape_in(a.layout, expected))
    rules.shape("value", a.value, layouts.shape_in(a.layout, k._replace(width=v.width)))
    rules.shape("sink", a.sink, (q.heads,))
    rules.choice("inner_precise", a.inner_precise, range(3))
    if not 0 < a.keep_prob <= 1:
        raise AclError(f"keep_prob is {a.keep_prob}; it must be above 0, and at most 1")
    if a.keep_prob < 1 and is_fake(a.query):
        raise AclError(_UNTRACEABLE)

    is_packed = a.layout == "TND"
    rules.choice("softmax_layout", a.softmax_layout, ("", "TND") if is_packed else ("",))
    if is_packed:
        require(actual_seq_qlen=a.actual_seq_qlen, actual_seq_kvlen=a.actual_seq_kvlen)
        rules.absent("in layout TND, where it is not implemented", pse=a.pse)
    else:
        lengths = {"actual_seq_qlen": a.actual_seq_qlen, "actual_seq_kvlen": a.actual_seq_kvlen}
        rules.absent("outside layout TND", **{name: ends or None for name, ends in lengths.items()})
    longest = [max(sizes, default=0) if is_packed else sizes[0] for sizes in a.lengths()]
    rules.broadcasts("pse", a.pse, (q.batch, q.heads, *longest))
    rules.choice("sparse_mode", a.sparse_mode, range(5), unimplemented=range(5, 9))
    rules.dtype("atten_mask", a.atten_mask, torch.bool, torch.uint8, torch.int8)
    if a.sparse_mode in COMPRESSED_MODES:
        rules.shape(f"atten_mask, in sparse_mode {a.sparse_mode},", a.atten_mask, COMPRESSED_SHAPE)
    elif a.leaves_out_sequences and a.atten_mask is not None:
        # The mask may have been made for a longer sequence, which is now left out.
        rules.shape("atten_mask", a.atten_mask, (None, None))
        layouts.check_covers(a.atten_mask, *longest)
    else:
        leading = [()] if is_packed else [(), (1, 1), (q.batch, 1), (q.batch, q.heads)]
        shapes = [(*outer, *longest) for outer in leading]
        shapes += [] if is_packed else [(q.batch, 1, 1, k.length)]
        rules.shape("atten_mask", a.atten_mask, *shapes)

    rows = (q.length, q.heads) if is_packed else (q.batch, q.heads, q.length)
    out = TensorMeta(layouts.shape_in(a.layout, q._replace(width=v.width)), a.query.dtype)
    return out, TensorMeta((*rows, _REPEATS), torch.float32)


_UNTRACEABLE = "keep_prob is below 1; dropout cannot be traced, since a graph would fix its seed"


def _window_agrees(a: _Attention) -> bool:
    if a.sparse_mode != 0 or (mask := a.full_mask()) is None:
        return True
    return layouts.hides_all_outside(mask, a.pre_tockens, a.next_tockens)


def _mask_has_every_row(a: _Attention) -> bool:
    mask = a.full_mask()
    return mask is None or a.atten_mask is None or mask.shape == a.atten_mask.shape


def _heads_are_narrow(a: _Attention) -> bool:
    return all(sizes.width <= 768 for sizes in a.sizes())


def _value_is_no_wider(a: _Attention) -> bool:
    q, _, v = a.sizes()
    return v.width <= q.width


def _pse_fits(a: _Attention) -> bool:
    q, k, _ = a.sizes()
    accepted = [(q.batch, q.length), (q.batch, 1), (1, q.length)]
    return a.pse is None or any(
        a.pse.shape == (batch, q.heads, rows, k.length) for batch, rows in accepted
    )


_LIMITS = [
    limits.one_type("query key value").on(*limits.PRODUCTS, "950"),
    limits.needs("a head of query, key or value must be at most 768 wide", _heads_are_narrow).on(
        *limits.PRODUCTS, "950"
    ),
    limits.needs("a head of value must be no wider than one of query", _value_is_no_wider),
    limits.one_type("query pse"),
    limits.needs("pse must be (B, N, Sq, Skv), (B, N, 1, Skv) or (1, N, Sq, Skv)", _pse_fits),
    limits.types("sink", torch.float32),
    limits.needs("head_num must be at most 256", lambda head_num: head_num <= 256),
    limits.needs(
        "actual_seq_qlen must have at most 1024 entries",
        lambda actual_seq_qlen: len(actual_seq_qlen or ()) <= 1024,
    ),
    limits.types("atten_mask", torch.bool, torch.uint8),
    limits.needs("atten_mask must have a row for each query, so expand it", _mask_has_every_row),
    limits.needs(
        "in sparse_mode 0, atten_mask must hide all that lies outside pre_tockens and next_tockens",
        _window_agrees,
        reads_values=True,
    ),
]


def _rule(a: _Attention) -> tuple[Any, ...]:
    out, statistic = _check(a)
    return out, statistic, statistic, TensorMeta((0,), a.query.dtype), 0, 0, 0


def _backward(
    a: _Attention, scale: float, results: Sequence[Any], grad: Tensor, invoke: Function
) -> Gradients:
    if a.keep_prob < 1 and proxy_tensor.get_proxy_mode():
        raise AclError(_UNTRACEABLE)
    out, maximum, total, _, seed, offset, numels = results
    gradients = invoke(
        fusion_attention_grad,
        **a._asdict(),
        dy=grad,
        softmax_max=maximum,
        softmax_sum=total,
        attention_in=out,
        scale_value=scale,
        seed=seed,
        offset=offset,
        numels=numels,
    )
    return dict(zip(("query", "key", "value", "pse", "sink"), gradients, strict=True))


@composite(rule=_rule, limits=_LIMITS, backward=_backward)
def fusion_attention(a: _Attention, scale: float, seed: int, offset: int) -> tuple[Any, ...]:
    """out = dropout(softmax(mask(scale * (query @ key.T + pse)))) @ value.

    Args:
        query, key, value: floats in `input_layout`: BSH, SBH, BSND, BNSD or TND, in either case.
            query has `head_num` heads, which is a multiple of the number that the others have.
        pse: a float bias that broadcasts to (B, N, Sq, Skv). Not in TND.
        atten_mask: True or non-zero hides a key. In sparse modes 0 and 1 it is (Sq, Skv),
            (1, 1, Sq, Skv), (B, 1, Sq, Skv) or (B, N, Sq, Skv); in TND, (longest Sq, longest Skv).
            In modes 2 to 4 it is the compressed mask. Without it, every key is visible.
        scale: 1 by default, and not 1 / sqrt(D).
        keep_prob: the share of weights that dropout keeps. Those are divided by it.
        actual_seq_qlen, actual_seq_kvlen: in TND, where each sequence ends. Zeros at the end of
            both stand for last sequences that take no part. Then the rows past the last end are
            not read, and give zeros in every result and gradient.
        inner_precise: 0 to 2. A device chooses its precision by it; here that is always float32.
        sink: (N,), a score for each head that joins the softmax and has no value.
        seed, offset: dropout's state. If both are 0, the device's generator draws a seed.

    Returns:
        out: in query's layout and type, with value's width.
        softmax_max, softmax_sum: float32 (B, N, Sq, 8), or (T, N, 8) in TND. They hold each row's
            largest score and its sum of exp(score - largest), eight times each.
        the rest: an empty tensor, and the seed, offset and numels that the gradient call takes.

    Readings:
        In TND the statistics are one (N, S, 8) block a sequence, unless softmax_layout is "TND".
        A query that sees nothing gives zeros, in its statistics too.
        Where sequences take no part, a full mask may be larger than the others need.
        The statistics count the sink.
        Dropout does not draw a device's bits, and breaks a traced graph.

    Outside check:
        Tested, with real callers' code. That leaves out sparse modes 2 and 4.
    """
    expected_out, expected_statistic = _check(a)
    out = a.query.new_zeros(expected_out.shape)
    stored = [a.query.new_zeros(expected_statistic.shape, dtype=torch.float32) for _ in range(2)]
    if a.keep_prob < 1 and seed == offset == 0:
        seed = int(torch.randint(1, 2**62, (), device=a.query.device))
    for scoring, x in a.sequences(scale, seed, offset, {"out": out}, {}, stored):
        if a.suits_the_kernel():
            kernel.run(x, kernel.whole_batch(x, scoring.window), scale)
        else:
            statistics = attend(x["query"], x["key"], x["value"], scoring, x["out"])
            x["maximum"].copy_(statistics.maximum)
            x["total"].copy_(statistics.total)
    if a.keep_prob == 1:
        return out, *stored, out.new_empty(0), 0, 0, 0
    numels = a.sizes()[0].batch * a.head_num * sum(m * n for m, n in zip(*a.lengths(), strict=True))
    return out, *stored, out.new_empty(0), seed, offset, numels


def _grad_rule(
    a: _Attention,
    dy: Tensor,
    softmax_max: Tensor | None,
    softmax_sum: Tensor | None,
    softmax_in: Tensor | None,
    attention_in: Tensor | None,
) -> tuple[TensorMeta, ...]:
    require(softmax_max=softmax_max, softmax_sum=softmax_sum, attention_in=attention_in)
    out, statistic = _check(a)
    for name, tensor in {"dy": dy, "attention_in": attention_in}.items():
        rules.dtype(name, tensor, *rules.FLOATS)
        rules.shape(name, tensor, out.shape)
    for name, tensor in {"softmax_max": softmax_max, "softmax_sum": softmax_sum}.items():
        rules.dtype(name, tensor, statistic.dtype)
        rules.shape(name, tensor, statistic.shape)
    rules.shape("softmax_in, the forward's fourth result,", softmax_in, (0,))
    empty = TensorMeta((0,), a.query.dtype)
    return tuple(
        empty if tensor is None else like(tensor)
        for tensor in (a.query, a.key, a.value, a.pse, a.sink)
    )


@composite(rule=_grad_rule, limits=_LIMITS)
def fusion_attention_grad(
    a: _Attention,
    dy: Tensor,
    softmax_max: Tensor,
    softmax_sum: Tensor,
    attention_in: Tensor,
    scale_value: float,
    seed: int,
    offset: int,
) -> tuple[Tensor, ...]:
    """The gradients of npu_fusion_attention, with weights = exp(score - softmax_max) / softmax_sum.

    The statistics are used as given. So a ring of ranks may pass those of the whole sequence with
    each block of keys.

    Args:
        dy: the gradient of the forward's output.
        softmax_max, softmax_sum, attention_in: the forward's statistics, and its output.
        scale_value: the forward's `scale`.
        seed, offset: what the forward returned. They matter only if keep_prob is below 1.
        the others: as in the forward.

    Returns:
        dq, dk, dv, dpse, dsink: each as its argument, or empty if that is None.

    Outside check:
        Tested, with real callers' code. That leaves out sparse modes 2 and 4.
    """
    sources = a.query, a.key, a.value, a.pse, a.sink
    batch, key_heads, _, _ = a.sizes()[1]
    is_on_kernel = a.suits_the_kernel(dy, softmax_max, softmax_sum, attention_in)
    is_on_kernel &= kernel.has_work_for_the_threads(batch * key_heads)
    # The kernel rounds each gradient as it writes it, but tiles add to theirs.
    results = [
        a.query.new_zeros(0)
        if source is None
        else source.new_zeros(source.shape, dtype=None if is_on_kernel else torch.float32)
        for source in sources
    ]
    by_query = {"out": attention_in, "grad_out": dy, "grad_query": results[0]}
    by_key = {"grad_key": results[1], "grad_value": results[2]}
    grad_bias = None if a.pse is None else _four_dimensional(results[3])
    grad_sink = None if a.sink is None else results[4]
    stored = softmax_max.contiguous(), softmax_sum.contiguous()
    for scoring, x in a.sequences(scale_value, seed, offset, by_query, by_key, stored):
        if is_on_kernel:
            kernel.run(x, kernel.whole_batch(x, scoring.window), scale_value)
            continue
        statistics = Statistics(x["maximum"][..., :1], x["total"][..., :1])
        grads = AttentionGradients(
            x["grad_query"], x["grad_key"], x["grad_value"], grad_bias, grad_sink
        )
        attend_backward(
            x["query"], x["key"], x["value"], scoring, x["out"], statistics, x["grad_out"], grads
        )
    return tuple(results)
