"""Rotations that look their cosines and sines up by position."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, limits, rules
from foothill.composite.declaration import composite
from foothill.composite.rotary import rotated
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError, listing
from foothill.ops.rotary import MODES, rotary

_SECTIONS = ([16, 24, 24], [24, 20, 20], [8, 12, 12], [16, 16, 16, 16])


class _Mrope(NamedTuple):
    positions: Tensor
    query: Tensor
    key: Tensor
    cos_sin_cache: Tensor
    head_size: int
    mrope_section: list[int] | None
    rotary_mode: str | None
    cache_mode: str | None

    @property
    def sections(self) -> list[int]:
        """The sizes in mrope_section, or none for plain RoPE."""
        return self.mrope_section if self.mrope_section and any(self.mrope_section) else []

    @property
    def interleaves_rows(self) -> bool:
        return self.cache_mode not in (None, "default")


def _mrope_rule(a: _Mrope) -> tuple[TensorMeta, TensorMeta]:
    rules.dtype("positions", a.positions, *rules.INDICES)
    rules.floats(query=a.query, key=a.key, cos_sin_cache=a.cos_sin_cache)
    rules.choice("rotary_mode", a.rotary_mode, (*MODES, "interleaved", None))
    rules.choice("cache_mode", a.cache_mode, ("default", "interleave", "interleaved", None))
    rules.between("head_size", a.head_size, 1)
    rules.shape("cos_sin_cache", a.cos_sin_cache, (None, None))
    if (width := a.cos_sin_cache.shape[1]) % 2 or width > a.head_size:
        raise AclError(
            f"cos_sin_cache is {width} wide; it must be even, and at most head_size, {a.head_size}"
        )
    if a.sections:
        if len(a.sections) not in (3, 4) or min(a.sections) < 0 or sum(a.sections) != width // 2:
            raise AclError(
                f"mrope_section is {a.sections}; it must be 3 or 4 counts that sum to {width // 2}"
            )
        if a.interleaves_rows and len(a.sections) == 4:
            raise AclError(f"cache_mode is {a.cache_mode!r}; four sections need 'default'")
    rules.shape("positions", a.positions, (len(a.sections), None) if a.sections else (None,))
    for name, tensor in {"query": a.query, "key": a.key}.items():
        rules.shape(name, tensor, (a.positions.shape[-1], None))
        if tensor.shape[1] % a.head_size:
            raise AclError(f"{name} is {tensor.shape[1]} wide; head_size must divide that")
    return like(a.query), like(a.key)


def _row_of_each_frequency(a: _Mrope) -> list[int]:
    if a.interleaves_rows:
        return [j % 3 if j < 3 * a.sections[1] else 0 for j in range(sum(a.sections))]
    return [row for row, count in enumerate(a.sections) for _ in range(count)]


def _for_both_of_a_pair(angles: Tensor, mode: str) -> Tensor:
    """A view of rows of the cache as (rows, cosines or sines, ...), with each value twice."""
    halves: Tensor = angles.unflatten(1, (2, angles.shape[1] // 2))
    if mode == "half":
        return halves[:, :, None].expand(-1, -1, 2, -1)
    return halves[..., None].expand(-1, -1, -1, 2)


def _cos_and_sin(tables: Tensor, width: int) -> tuple[Tensor, ...]:
    """Each is (T, 1, width), from rows that `_for_both_of_a_pair` has laid out."""
    return tables.reshape(len(tables), 2, 1, width).unbind(1)


def _heads(x: Tensor, head_size: int) -> Tensor:
    heads: Tensor = x.unflatten(1, (x.shape[1] // head_size, head_size))
    return heads


def _is_aligned(cos_sin_cache: Tensor, head_size: int) -> bool:
    step = 64 // cos_sin_cache.element_size()
    return head_size % step == cos_sin_cache.shape[1] % step == 0


@composite(
    rule=_mrope_rule,
    limits=[
        limits.one_type("query key cos_sin_cache"),
        limits.needs(
            "head_size and the width of cos_sin_cache must be multiples of 32, or 16 for float32",
            _is_aligned,
        ),
        limits.needs(
            f"mrope_section must be all zeros, {listing(_SECTIONS)}",
            lambda mrope_section: not any(mrope_section or ()) or mrope_section in _SECTIONS,
        ),
        limits.needs(
            "rotary_mode and cache_mode must be spelt 'interleave', and not 'interleaved'",
            lambda rotary_mode, cache_mode: "interleaved" not in (rotary_mode, cache_mode),
        ),
    ],
)
def mrope(a: _Mrope) -> tuple[Tensor, ...]:
    """Turns the first R elements of each head by the angles of its token's position.

    Args:
        positions: int32 or int64, (T,). With sections, (3 or 4, T).
        query, key: floats, (T, heads * head_size).
        cos_sin_cache: floats, (positions, R). A row is R/2 cosines and then R/2 sines.
        mrope_section: how many of the R/2 frequencies take their position from each row of
            `positions`. None, or all zeros, is plain RoPE.
        rotary_mode: 'half' pairs element j with j + R/2, and 'interleave' 2j with 2j + 1.
        cache_mode: 'default' gives each row a run of frequencies. With 'interleave', frequency j
            takes row j % 3 while j < 3 * mrope_section[1], and row 0 from there on.

    Returns:
        query, key: new tensors, as the given ones.

    Readings:
        Sources spell the mode both 'interleave' and 'interleaved'. A device is taken to refuse
            the second.

    Outside check:
        Tested, with real callers' code.
    """
    mode = "half" if a.rotary_mode in (None, "half") else "interleave"
    if a.sections:
        angles = kernels.look_up(a.cos_sin_cache, "positions", a.positions)
        rows = torch.tensor(_row_of_each_frequency(a) * 2, device=angles.device)
        tables = _for_both_of_a_pair(angles.gather(0, rows.expand(1, *angles.shape[1:]))[0], mode)
    else:
        tables = kernels.look_up(
            _for_both_of_a_pair(a.cos_sin_cache, mode), "positions", a.positions
        )
    width = a.cos_sin_cache.shape[1]
    cos, sin = _cos_and_sin(tables, width)

    def turned(x: Tensor) -> Tensor:
        heads = _heads(x, a.head_size)
        y = rotated(heads[..., :width], cos, sin, mode)
        return y if width == a.head_size else torch.cat([y, heads[..., width:]], -1)

    return turned(a.query), turned(a.key)


def _embedding_rule(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor
) -> None:
    _mrope_rule(_Mrope(positions, query, key, cos_sin_cache, head_size, None, None, None))
    rules.shape("cos_sin_cache", cos_sin_cache, (None, head_size))


@composite(rule=_embedding_rule)
def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox_style: bool,
) -> None:
    """npu_mrope without sections, in place. It returns None.

    Args:
        positions: int32 or int64, (T,).
        query, key: floats, (T, heads * head_size). They must not overlap.
        cos_sin_cache: floats, (positions, head_size). It may be float32 beside a narrower query.
        is_neox_style: true for rotary_mode 'half', and false for 'interleave'.

    Outside check:
        Tested.
    """
    kernels.refuse_overlap({"query": query, "key": key}, {})
    mode = "half" if is_neox_style else "interleave"
    tables = kernels.look_up(_for_both_of_a_pair(cos_sin_cache, mode), "positions", positions)
    for x in (query, key):
        heads = _heads(x, head_size)
        rotary(heads, *_cos_and_sin(tables, head_size), mode=mode, out=heads)
