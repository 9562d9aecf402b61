"""Rotary embedding."""

from collections.abc import Iterator

from torch import float8_e4m3fn, float16, float32

from records.record import (
    ELEMENTWISE,
    CallRecord,
    Sample,
    codes,
    in_each_float,
    int64,
    integers,
    normal,
    positive,
    sample,
)
from records.references import rotary as reference


def _rotary_mul() -> Iterator[Sample]:
    def shaped(x: tuple[int, ...], tables: tuple[int, ...]) -> Sample:
        label = f"{x} with {tables}"
        return sample(label, self=normal(*x), r1=normal(*tables), r2=normal(*tables))

    usual = shaped((2, 3, 5, 8), (2, 1, 5, 8)).but("BNSD", self=normal(2, 5, 3, 8).transpose(1, 2))
    yield from in_each_float(usual)
    for x, tables in [
        ((2, 5, 3, 8), (1, 5, 1, 8)),
        ((5, 2, 3, 8), (5, 1, 1, 8)),
        ((5, 3, 8), (5, 1, 8)),
    ]:
        yield shaped(x, tables)
        yield shaped(x, tables).but(f"{x} interleaved", rotary_mode="interleave").in_type(float32)
    yield usual.but("float32 tables", r1=usual.r1.float(), r2=usual.r2.float())
    yield usual.but("a matrix", rotate=normal(8, 8))
    yield shaped((0, 3, 8), (0, 1, 8))
    yield shaped((5, 8), (5, 8)).limited("3 or 4 dimensions")
    yield shaped((2, 2, 896), (2, 1, 896))
    yield shaped((2, 2, 898), (2, 1, 898)).limited("at most 896")
    yield shaped((2, 3, 5, 8), (5, 8)).limited("one of these shapes")
    yield usual.limited("for 'interleave' the first", rotary_mode="interleave")
    yield shaped((2, 1000, 2), (2, 1, 2)).limited("below 1000")
    yield shaped((33, 32, 2, 2), (1, 1, 2, 2)).limited_backward("at most 1024")
    yield usual.refused("rotary_mode is 'quarter'", rotary_mode="quarter")
    yield usual.refused("r1 has shape (2, 1, 5, 4)", r1=normal(2, 1, 5, 4))
    yield usual.refused("r2 has shape (2, 1, 4, 8)", r2=normal(2, 1, 4, 8))
    yield shaped((2, 2, 3), (2, 1, 3)).refused("must be even")


def _mrope() -> Iterator[Sample]:
    usual = sample(
        "plain RoPE",
        positions=integers(0, 9, 5).long(),
        query=normal(5, 128),
        key=normal(5, 64),
        cos_sin_cache=normal(9, 64),
        head_size=64,
        mrope_section=[0, 0, 0],
    )
    yield from in_each_float(usual)
    yield usual.but("part of a head", cos_sin_cache=normal(9, 32), rotary_mode="interleave")
    yield usual.but("no tokens", positions=int64(), query=normal(0, 128), key=normal(0, 64))
    sections = usual.but("sections", positions=integers(0, 9, 3, 5), mrope_section=[8, 12, 12])
    yield sections
    wide = sections.but("", key=normal(5, 128), cos_sin_cache=normal(9, 128), head_size=128)
    yield wide.but("interleaved rows", mrope_section=[24, 20, 20], cache_mode="interleave")
    four = wide.but("four sections", positions=integers(0, 9, 4, 5), mrope_section=[16] * 4)
    yield four
    yield usual.limited("share a type", cos_sin_cache=usual.cos_sin_cache.float())
    yield usual.limited("multiples of 32", cos_sin_cache=normal(9, 16))
    yield sections.limited("must be all zeros", mrope_section=[12, 10, 10])
    yield usual.limited("not 'interleaved'", rotary_mode="interleaved")
    yield usual.refused_by_value("positions holds 9", positions=int64(0, 1, 9, 2, 3))
    yield usual.refused_by_value("positions holds -1", positions=int64(0, 1, -1, 2, 3))
    yield sections.refused("sum to 32", mrope_section=[16, 24, 24])
    yield sections.refused("positions has shape (3, 5)", mrope_section=None)
    yield four.refused("four sections", cache_mode="interleave")
    yield usual.refused("at most head_size", head_size=32)
    yield usual.refused("key is 96 wide", key=normal(5, 96))


def _rotary_embedding() -> Iterator[Sample]:
    usual = sample(
        "a layer",
        positions=integers(0, 9, 5).long(),
        query=normal(5, 48),
        key=normal(5, 16),
        head_size=16,
        cos_sin_cache=normal(9, 16),
        is_neox_style=True,
    )
    yield from in_each_float(usual)
    yield usual.but("interleaved", is_neox_style=False, cos_sin_cache=normal(9, 16, dtype=float32))
    yield usual.but("no tokens", positions=int64(), query=normal(0, 48), key=normal(0, 16))
    yield usual.refused_by_value("positions holds 9", positions=int64(0, 1, 9, 2, 3))
    yield usual.refused("cos_sin_cache has shape (9, 8)", cos_sin_cache=normal(9, 8))
    yield usual.refused("key is 24 wide", key=normal(5, 24))


def _apply_rotary_pos_emb() -> Iterator[Sample]:
    def shaped(layout: str, tables: str = "", width: int = 64, tokens: int = 4) -> Sample:
        def tensor(letters: str, heads: int = 1):
            sizes = {"B": 2, "S": tokens, "T": tokens, "N": heads, "D": width, "1": 1, "8": 8}
            return normal(*[sizes[letter] for letter in letters])

        tables = tables or layout
        operands = {"query": tensor(layout, 3), "key": tensor(layout, 2)}
        operands |= {"cos": tensor(tables), "sin": tensor(tables)}
        return sample(f"{layout} with {tables}", **operands, layout=layout)

    usual = shaped("BSND")
    yield from in_each_float(usual)
    yield shaped("TND", width=128)
    for words, newer in [
        ("layout 'SBND' or 'BNSD'", shaped("SBND")),
        ("layout 'SBND' or 'BNSD'", shaped("BNSD")),
        ("other than 'half'", usual.but("interleaved", rotary_mode="interleave")),
        ("other than 'half'", usual.but("quarters", rotary_mode="quarter")),
        ("B or D is less", shaped("BSND", "1SND")),
        ("B or D is less", shaped("TND", "TN8")),
        ("64 or 128", shaped("TND", width=32)),
    ]:
        yield newer.on("950")
        yield newer.limited(words)
    yield shaped("SBND", "S1N8").but("quarters of a part", rotary_mode="quarter").on("950")
    yield shaped("TND", width=1026).limited("at most 1024").on("950")
    yield shaped("TND", tokens=0).limited("not be empty")
    yield usual.limited("share a type", cos=usual.cos.float())
    yield usual.refused("layout is 'BSH'", layout="BSH")
    yield usual.refused("query has shape (2, 4, 3, 64)", layout="TND")
    yield usual.refused("key has shape (2, 4, 2, 64)", layout="BNSD")
    yield usual.refused("cos has shape (2, 4, 3, 64)", cos=usual.query)
    yield usual.refused("sin has shape (1, 4, 1, 64)", sin=usual.sin[:1])
    yield usual.refused("rotary_mode is 'third'", rotary_mode="third")
    yield shaped("TND", width=6).refused("a multiple of 4", rotary_mode="quarter")
    yield shaped("TND", "TN8", width=4).refused("no wider than query")


def _interleave_rope() -> Iterator[Sample]:
    def shaped(tokens: int, width: int) -> Sample:
        cos, sin = normal(2, 2, 1, tokens, width)
        return sample("a layer", x=normal(2, 3, tokens, width), cos=cos.clone(), sin=sin.clone())

    usual = shaped(4, 64)
    yield usual
    yield usual.in_type(float16)
    yield usual.but("one angle", cos=normal(2, 1, 1, 64), sin=normal(2, 1, 1, 64))
    yield usual.but("the end of each head", x=normal(2, 3, 4, 96)[..., 32:])
    yield shaped(0, 64)
    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield usual.limited("share a type", cos=usual.cos.float())
    yield shaped(4, 6).limited("a last size of 64")
    yield shaped(4, 5).refused("must be even")
    yield usual.refused("x has shape (3, 4, 64)", x=usual.x[0])
    yield usual.refused("cos has shape (1, 1, 4, 64)", cos=usual.cos[:1])
    yield usual.refused("sin has shape (2, 1, 1, 64)", sin=normal(2, 1, 1, 64))


def _latent(tokens: int = 3, latent: int = 512, rope: int = 64) -> Sample:
    return sample(
        "paged",
        kv=normal(2, 1, tokens, latent + rope),
        gamma=normal(latent),
        cos=normal(2, 1, tokens, rope),
        sin=normal(2, 1, tokens, rope),
        index=int64(9, 2, -1, 4, 0, 7)[: 2 * tokens],
        k_cache=normal(5, 2, 1, rope),
        ckv_cache=normal(5, 2, 1, latent),
        cache_mode="PA_BNSD",
        is_output_kv=True,
    )


def _kv_rmsnorm_rope_cache() -> Iterator[Sample]:
    usual = _latent()
    yield usual
    yield _latent(1).but("decoding", cache_mode="PA", is_output_kv=..., epsilon=0.5)
    yield _latent(0).but("no tokens")
    yield usual.but("one angle", cos=normal(2, 1, 1, 64), sin=normal(2, 1, 1, 64)).in_type(float16)
    scales = {"k_rope_scale": 20 * positive(64), "c_kv_scale": 20 * positive(512)}
    int8 = usual.but("int8", k_cache=codes(5, 2, 1, 64), ckv_cache=codes(5, 2, 1, 512), **scales)
    runs = int64(6, 2, -2, 8)
    for paged in (usual, int8):
        yield paged.but(f"{paged.label}, NZ", cache_mode="PA_NZ")
        yield paged.but(f"{paged.label}, by block", cache_mode="PA_BLK_BNSD", index=runs)
        yield paged.but(f"{paged.label}, by NZ block", cache_mode="PA_BLK_NZ", index=runs)
    yield int8
    whole = usual.but(
        "not paged",
        cache_mode=...,
        index=int64([4, 0, 2], [-1, 1, 4]),
        k_cache=normal(2, 1, 5, 64),
        ckv_cache=normal(2, 1, 5, 512),
    )
    yield whole
    one_scale = int8.but("", k_rope_scale=..., k_cache=usual.k_cache)
    yield one_scale.but("8-bit floats", ckv_cache=usual.ckv_cache.to(float8_e4m3fn)).on("950")
    yield one_scale.limited("both be given")
    yield int8.limited("8-bit floats needs", k_cache=usual.k_cache.to(float8_e4m3fn)).on("350")
    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield usual.limited("share a type", gamma=usual.gamma.float())
    yield usual.limited("index must be int64", index=usual.index.int())
    yield _latent(latent=24, rope=8).limited("576 wide")
    yield usual.refused_by_value("index holds 10", index=int64(0, 1, 2, 3, 4, 10))
    yield whole.refused_by_value("index holds 5", index=int64([0, 1, 5], [0, 1, 2]))
    by_block = usual.but("", cache_mode="PA_BLK_NZ")
    yield by_block.refused_by_value("index holds 12", index=int64(0, 2, 4, 12))
    yield by_block.refused_by_value("index starts holds 10", index=int64(0, 2, 9, 4))
    yield by_block.refused("index, in cache_mode 'PA_BLK_NZ', has shape (6,)")
    yield usual.refused("k_cache, in cache_mode 'Norm', has shape", cache_mode=...)
    yield usual.refused("ckv_cache, in cache_mode", ckv_cache=normal(4, 2, 1, 512))
    yield usual.refused("cache_mode is 'NZ'", cache_mode="NZ")
    yield usual.refused("k_cache, with k_rope_scale, is bfloat16", **scales)
    yield int8.refused("ckv_cache, without c_kv_scale, is int8", c_kv_scale=...)
    yield int8.refused("c_kv_scale has shape (64,)", c_kv_scale=positive(64))
    yield _latent(latent=16, rope=8).refused("k_cache is 8 wide", cache_mode="PA_NZ")
    yield usual.refused("kv is 576 wide and gamma 576", gamma=normal(576))
    yield usual.refused("kv has shape (2, 2, 3, 576)", kv=normal(2, 2, 3, 576))
    yield usual.refused("epsilon is -1", epsilon=-1.0)
    yield usual.refused("c_kv_offset is not implemented", c_kv_offset=positive(512))


RECORDS = [
    CallRecord(
        "npu_rotary_mul", reference.npu_rotary_mul, ELEMENTWISE, _rotary_mul, ("self", "r1", "r2")
    ),
    CallRecord("npu_mrope", reference.npu_mrope, ELEMENTWISE, _mrope),
    CallRecord(
        "_npu_rotary_embedding",
        reference.npu_rotary_embedding,
        ELEMENTWISE,
        _rotary_embedding,
        only_checked="head_size",
    ),
    CallRecord(
        "npu_apply_rotary_pos_emb",
        reference.npu_apply_rotary_pos_emb,
        ELEMENTWISE,
        _apply_rotary_pos_emb,
        only_checked="layout",
    ),
    CallRecord("npu_interleave_rope", reference.npu_interleave_rope, ELEMENTWISE, _interleave_rope),
    CallRecord(
        "npu_kv_rmsnorm_rope_cache",
        reference.npu_kv_rmsnorm_rope_cache,
        ELEMENTWISE,
        _kv_rmsnorm_rope_cache,
    ),
]
