"""The rotations of latent attention (MLA), and the call that fills its two caches."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill import ops
from foothill.composite import kernels, limits, rules
from foothill.composite.attention.paging import piece_length
from foothill.composite.declaration import composite
from foothill.composite.rotary import rotated
from foothill.composite.rules import HALVES, TensorMeta, like
from foothill.core.errors import AclError

_CACHE_MODES = "Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"
_CODES = torch.int8, torch.float8_e4m3fn, torch.float8_e5m2


def _check_tables(cos: Tensor, sin: Tensor, shape: rules.Pattern) -> None:
    """`shape` is that of what they rotate."""
    batch, _, tokens, width = shape
    rules.floats(cos=cos, sin=sin)
    rules.shape("cos", cos, (batch, 1, tokens, width), (batch, 1, 1, width))
    rules.shape("sin", sin, cos.shape)


def _rotated_into_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    evens_and_odds = x.unflatten(-1, (x.shape[-1] // 2, 2)).transpose(-1, -2)
    return rotated(kernels.converted(evens_and_odds, x.dtype).flatten(-2), cos, sin, "half")


def _interleave_rule(x: Tensor, cos: Tensor, sin: Tensor) -> TensorMeta:
    rules.floats(x=x)
    rules.shape("x", x, [None] * 4)
    if x.shape[-1] % 2:
        raise AclError(f"x has shape {tuple(x.shape)}; its last size must be even")
    _check_tables(cos, sin, x.shape)
    return like(x)


@composite(
    rule=_interleave_rule,
    limits=[
        limits.types("x", *HALVES),
        limits.one_type("x cos sin"),
        limits.every("x", "have a last size of 64", lambda x: x.shape[-1] == 64),
    ],
)
def interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """y = cat(a, b) * cos + cat(-b, a) * sin, where a is x's even elements and b its odd ones.

    So the pairs go in interleaved, and come out in halves.

    Args:
        x: floats, (B, N, S, D), with D even.
        cos, sin: floats, (B, 1, S or 1, D).

    Returns:
        y: as x.

    Readings:
        One source wants contiguous tensors, but a caller passes a strided x, so that is accepted.

    Outside check:
        Golden, as a part of npu_kv_rmsnorm_rope_cache.
    """
    return _rotated_into_halves(x, cos, sin)


class _Store(NamedTuple):
    kv: Tensor
    gamma: Tensor
    cos: Tensor
    sin: Tensor
    index: Tensor  # type: ignore[assignment]  # it hides a method of tuple
    k_cache: Tensor
    ckv_cache: Tensor
    k_rope_scale: Tensor | None
    c_kv_scale: Tensor | None
    epsilon: float
    cache_mode: str
    is_output_kv: bool

    @property
    def is_paged(self) -> bool:
        return self.cache_mode != "Norm"

    @property
    def is_by_block(self) -> bool:
        return self.cache_mode.startswith("PA_BLK")

    @property
    def is_nz(self) -> bool:
        return self.cache_mode.endswith("NZ")

    @property
    def block_size(self) -> int:
        return self.k_cache.shape[1]


def _check_cache(a: _Store, name: str, scale_name: str, width: int) -> None:
    cache, scale = getattr(a, name), getattr(a, scale_name)
    rules.dtype(scale_name, scale, torch.float32)
    rules.shape(scale_name, scale, (width,))
    if scale is None:
        rules.dtype(f"{name}, without {scale_name},", cache, a.kv.dtype)
    else:
        rules.dtype(f"{name}, with {scale_name},", cache, *_CODES)
    blocks, block_size, length = a.k_cache.shape[:3]
    rows = (blocks, block_size, 1) if a.is_paged else (a.kv.shape[0], 1, length)
    rules.shape(f"{name}, in cache_mode {a.cache_mode!r},", cache, (*rows, width))
    if a.is_nz and width % (piece := piece_length(cache)):
        raise AclError(f"{name} is {width} wide; {a.cache_mode} needs a multiple of {piece}")


def _store_rule(a: _Store) -> tuple[TensorMeta, ...]:
    rules.floats(kv=a.kv, gamma=a.gamma)
    rules.choice("cache_mode", a.cache_mode, _CACHE_MODES)
    rules.between("epsilon", a.epsilon, 0)
    rules.shape("kv", a.kv, (None, 1, None, None))
    rules.shape("gamma", a.gamma, (None,))
    (batch, _, tokens, width), latent = a.kv.shape, a.gamma.shape[0]
    if (rope := width - latent) <= 0 or rope % 2:
        raise AclError(
            f"kv is {width} wide and gamma {latent}; kv must be the wider, by an even number"
        )
    _check_tables(a.cos, a.sin, (batch, 1, tokens, rope))

    rules.shape("k_cache", a.k_cache, [None] * 4)
    _check_cache(a, "k_cache", "k_rope_scale", rope)
    _check_cache(a, "ckv_cache", "c_kv_scale", latent)

    rules.dtype("index", a.index, *rules.INDICES)
    if a.is_by_block:
        rules.between("k_cache's block size", a.block_size, 1)
    count = (tokens + a.block_size - 1) // a.block_size if a.is_by_block else tokens
    wanted = (batch * count,) if a.is_paged else (batch, tokens)
    rules.shape(f"index, in cache_mode {a.cache_mode!r},", a.index, wanted)
    return tuple(TensorMeta((batch, 1, tokens, size), a.kv.dtype) for size in (rope, latent))


def _slots(a: _Store) -> Tensor:
    """Each token's row in the caches, or a negative number if it is skipped."""
    if a.is_paged and not a.is_by_block:
        return a.index
    batch, _, tokens, _ = a.kv.shape
    if a.is_by_block:
        rules.indices("index", a.index, None, a.k_cache.shape[:2].numel())
        token = torch.arange(tokens, device=a.index.device)
        starts = a.index.view(batch, -(-tokens // a.block_size))[:, token // a.block_size]
        slots = (starts + token % a.block_size).masked_fill_(starts < 0, -1)
        rules.indices("a run that index starts", slots, None, a.k_cache.shape[:2].numel())
        return slots.flatten()
    length = a.k_cache.shape[2]
    rules.indices("index", a.index, None, length)
    starts = torch.arange(batch, device=a.index.device)[:, None] * length
    return (starts + a.index).masked_fill_(a.index < 0, -1).flatten()


def _by_slot(a: _Store, cache: Tensor) -> Tensor:
    """A view whose first two dimensions make up the slots."""
    if not a.is_nz:
        return cache.select(2 if a.is_paged else 1, 0)
    blocks, block_size, _, width = cache.shape
    piece = piece_length(cache)
    return cache.view(blocks, width // piece, block_size, piece).transpose(1, 2)


def _as_stored(values: Tensor, scale: Tensor | None, cache: Tensor) -> Tensor:
    """A row for each token, in the cache's type."""
    rows = values.flatten(0, 2)
    if scale is None:
        return rows if rows.dtype == cache.dtype else kernels.converted(rows, cache.dtype)
    dtype = rules.type_names(cache.dtype)
    codes: Tensor = ops.quantize.quantize(rows, scale, None, dtype, -1, div_mode=False)
    return codes


def _write(a: _Store, k: Tensor, c: Tensor) -> None:
    given = a.k_cache, a.ckv_cache
    rows = _as_stored(k, a.k_rope_scale, a.k_cache), _as_stored(c, a.c_kv_scale, a.ckv_cache)
    # NZ order runs across a block's tokens, so a block with gaps has no such view.
    caches = [x.contiguous() if a.is_nz and not x[:1].is_contiguous() else x for x in given]
    pairs = [(values, _by_slot(a, cache)) for values, cache in zip(rows, caches, strict=True)]
    kernels.store(pairs, "index", _slots(a), None)
    for original, cache in zip(given, caches, strict=True):
        if cache is not original:
            original.copy_(cache)


@composite(
    rule=_store_rule,
    limits=[
        limits.types("kv", *HALVES),
        limits.one_type("kv gamma cos sin"),
        limits.types("index", torch.int64),
        limits.needs(
            "kv must be 576 wide, and gamma 512",
            lambda kv, gamma: (kv.shape[-1], len(gamma)) == (576, 512),
        ),
        limits.needs(
            "k_rope_scale and c_kv_scale must both be given, or neither",
            lambda k_rope_scale, c_kv_scale: (k_rope_scale is None) == (c_kv_scale is None),
        ),
        limits.only_on(
            "950",
            "a cache of 8-bit floats",
            lambda k_cache, ckv_cache: {k_cache.dtype, ckv_cache.dtype} & {*_CODES[1:]},
        ),
    ],
)
def kv_rmsnorm_rope_cache(a: _Store) -> tuple[Tensor, ...]:
    """c = npu_rms_norm(kv[..., :C], gamma);  k = npu_interleave_rope(kv[..., C:], cos, sin).

    It **writes k to k_cache and c to ckv_cache**, although the schema does not say so.

    Args:
        kv: floats, (B, 1, S, C + R).
        gamma: floats, (C,).
        cos, sin: floats, (B, 1, S or 1, R).
        index: int32 or int64: where the tokens go. A negative entry is skipped.
        k_cache, ckv_cache: of kv's type. Their width D is R and C.
        k_rope_scale, c_kv_scale: float32, (D,). With one, its cache is int8 or an 8-bit float, and
            receives value * scale, rounded.
        cache_mode: with 'Norm', a cache is (B, 1, L, D), and index is (B, S), each token's place
            along L. Otherwise a cache is (blocks, block_size, 1, D). With 'PA', 'PA_BNSD' or
            'PA_NZ', index is (B * S,), each token's slot. With 'PA_BLK_BNSD' or 'PA_BLK_NZ', it
            is (B * ceil(S / block_size),), the first slot of each run of block_size tokens. The two
            NZ modes write a cache as if it were (blocks, D / n, block_size, n), where n elements
            fill 32 bytes.

    Returns:
        k_cache, ckv_cache: the given tensors themselves.
        k, c: (B, 1, S, R) and (B, 1, S, C), of kv's type. A device leaves them undefined without
            is_output_kv, and in 'Norm'. There they are zeros.

    Readings:
        One source wants both scales or neither, but a caller passes only c_kv_scale on 950, with a
            cache of 8-bit floats. So that is no limit there.
        A run of tokens takes consecutive slots, even if its first is not the start of a block.
        Where slots repeat, which token stays is undefined.

    Outside check:
        Golden, in the paged modes, with floats and with int8.
    """
    kernels.refuse_overlap({"k_cache": a.k_cache, "ckv_cache": a.ckv_cache}, {})
    # Codes come from float32 values, so that they are rounded only once.
    has_codes = a.k_rope_scale is not None or a.c_kv_scale is not None
    kv, latent = kernels.converted(a.kv, torch.float32) if has_codes else a.kv, len(a.gamma)
    c, _ = ops.rms_norm.rms_norm(kv[..., :latent], a.gamma, epsilon=a.epsilon)
    k = _rotated_into_halves(kv[..., latent:], a.cos, a.sin)
    _write(a, k, c)
    if not (a.is_output_kv and a.is_paged):
        return a.kv.new_zeros(k.shape), a.kv.new_zeros(c.shape)
    return tuple(kernels.converted(x, a.kv.dtype) for x in (k, c)) if has_codes else (k, c)
