"""Linear attention, which keeps a state of fixed size in place of a cache."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError, require

_CHUNK = 64  # tokens


class _DeltaRule(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    beta: Tensor
    initial_state: Tensor
    actual_seq_lengths: Tensor
    scale: float
    g: Tensor | None


def _rule(a: _DeltaRule) -> tuple[TensorMeta, TensorMeta]:
    state, lengths = a.initial_state, a.actual_seq_lengths
    require(beta=a.beta, initial_state=state, actual_seq_lengths=lengths, scale=a.scale)
    rules.floats(query=a.query, key=a.key, value=a.value, beta=a.beta, initial_state=state, g=a.g)
    rules.dtype("actual_seq_lengths", lengths, *rules.INDICES)
    rules.shape("actual_seq_lengths", lengths, (None,))
    rules.shape("query", a.query, (None, None, None))
    tokens, key_heads, key_width = a.query.shape
    rules.shape("key", a.key, a.query.shape)
    rules.shape("value", a.value, (tokens, None, None))
    _, heads, width = a.value.shape
    if not key_heads or heads % key_heads:
        raise AclError(f"value has {heads} heads; it must have a multiple of key's {key_heads}")
    rules.shape("beta", a.beta, (tokens, heads))
    rules.shape("g", a.g, (tokens, heads))
    rules.shape("initial_state", state, (lengths.shape[0], heads, width, key_width))
    return like(a.value), like(state)


def _decays(g: Tensor) -> Tensor:
    """[..., i, j] = exp(g[j + 1] + ... + g[i]) for j <= i, and 0 above the diagonal.

    Each has a sum of its own. A difference of two running sums would lose small terms that follow a
    large one. The kernel operator exp_segsum cannot serve, since most products refuse it.
    """
    terms = g[..., None].expand(*g.shape, g.shape[-1]).tril(-1)
    return terms.cumsum_(-2).exp_().tril_()


def _advance(a: _DeltaRule, tokens: slice, state: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs of a chunk of tokens, and the state after it.

    Every tensor here is float32, and begins (key heads, value heads of each or 1).
    """

    def by_head(x: Tensor) -> Tensor:
        heads_first = x[tokens].transpose(0, 1).float().contiguous()
        grouped: Tensor = heads_first.unflatten(0, (len(state), x.shape[1] // len(state)))
        return grouped

    query, key, value = by_head(a.query), by_head(a.key), by_head(a.value)
    beta = by_head(a.beta)[..., None]
    g = torch.zeros_like(beta[..., 0]) if a.g is None else by_head(a.g)
    between, since_start = _decays(g), g.cumsum(-1).exp()[..., None]

    # Token i adds outer(update[i], key[i]) to the state. Its update depends linearly on the earlier
    # ones, so together they solve a triangular system.
    updates = torch.linalg.solve_triangular(
        beta * between * (key @ key.mT),
        beta * (value - since_start * (key @ state.mT)),
        upper=False,
        unitriangular=True,
    )
    out = since_start * (query @ state.mT) + (between * (query @ key.mT)) @ updates
    state = since_start[..., -1:, :] * state + (between[..., -1, :, None] * updates).mT @ key
    return a.scale * out.flatten(0, 1).transpose(0, 1), state


@composite(
    rule=_rule,
    limits=[
        limits.types("query key value beta", torch.bfloat16).on("a2", "a3", "950"),
        limits.types("initial_state", torch.bfloat16),
        limits.types("initial_state", torch.bfloat16, torch.float32).on("950"),
        limits.types("g", torch.float32),
        limits.types("actual_seq_lengths", torch.int32),
        limits.every(
            "key value",
            "have at most 64 heads, each at most 128 wide",
            lambda x: x.shape[1] <= 64 and x.shape[2] <= 128,
        ),
    ],
)
def chunk_gated_delta_rule(a: _DeltaRule) -> tuple[Tensor, Tensor]:
    """For each token: S = exp(g) * S;  S += beta * outer(v - S @ k, k);  out = scale * S @ q.

    Each sequence and value head has its own S. Value head n uses key head n // (Nv / Nk). Nothing
    is normalised. Only g may be left out, although the schema gives the others defaults too.

    Args:
        query, key: floats, (T, Nk, Dk), with one sequence after another.
        value: floats, (T, Nv, Dv).
        beta, g: floats, (T, Nv). Without g, nothing decays.
        initial_state: floats, (B, Nv, Dv, Dk).
        actual_seq_lengths: int32 or int64, (B,), on the device. They are not cumulative.

    Returns:
        out: as value.
        state: a new tensor, as initial_state, with each S after its sequence's last token.

    Readings:
        The lengths must sum to T. A sequence with no tokens keeps its state.

    Outside check:
        Golden.
    """
    lengths = rules.counts("actual_seq_lengths", a.actual_seq_lengths.tolist(), cumulative=False)
    rules.total("actual_seq_lengths", lengths, len(a.query), "query")
    out, states = a.value.new_empty(a.value.shape), a.initial_state.new_empty(a.initial_state.shape)
    key_heads, end = a.key.shape[1], 0
    for initial, final, length in zip(a.initial_state, states, lengths, strict=True):
        state = initial.float().unflatten(0, (key_heads, len(initial) // key_heads))
        start, end = end, end + length
        for first in range(start, end, _CHUNK):
            tokens = slice(first, min(first + _CHUNK, end))
            out[tokens], state = _advance(a, tokens, state)
        final.copy_(state.flatten(0, 1))
    return out, states
