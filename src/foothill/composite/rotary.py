"""Rotary position embeddings."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, limits, rules
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError, listing
from foothill.ops.rotary import MODES, rotary, rotary_backward
from foothill.torch.gradients import table_gradients


def _of_one_type(cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    return (cos, sin) if cos.dtype == sin.dtype else (cos.float(), sin.float())


def _rotated(x: Tensor, cos: Tensor, sin: Tensor, mode: str) -> Tensor:
    """Rotates x into a contiguous result, as a device does whatever the strides of x."""
    y: Tensor = rotary(x, *_of_one_type(cos, sin), mode=mode, out=x.new_empty(x.shape))
    return y


def _rotary_rule(
    self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, rotate: Tensor | None
) -> TensorMeta:
    rules.floats(self=self, r1=r1, r2=r2, rotate=rotate)
    rules.choice("rotary_mode", rotary_mode, MODES)
    rules.rank("self", self, 1)
    if (width := self.shape[-1]) % 2:
        raise AclError(f"self has shape {tuple(self.shape)}; its last size must be even")
    for name, table in {"r1": r1, "r2": r2}.items():
        rules.shape(name, table, (*table.shape[:-1], width))
        rules.broadcasts(name, table, self.shape)
    rules.shape("rotate", rotate, (width, width))
    return like(self)


def _rotary_backward(
    self: Tensor,
    r1: Tensor,
    r2: Tensor,
    rotary_mode: str,
    rotate: Tensor | None,
    grad: Tensor,
    wanted: set[str],
) -> Gradients:
    if rotate is not None:
        return {}
    found: Gradients = {"self": rotary_backward(grad, *_of_one_type(r1, r2), mode=rotary_mode)}
    if wanted & {"r1", "r2"}:
        found["r1"], found["r2"] = table_gradients(self, grad, r1, r2, rotary_mode).values()
    return found


# For each layout of x, the forms of its tables that A2 takes in mode "half". Mode "interleave"
# takes only the first.
_TABLE_FORMS = {
    "BNSD": ("11SD", "B1SD", "BNSD"),
    "BSND": ("1S1D", "BS1D", "BSND"),
    "SBND": ("S11D", "SB1D", "SBND"),
    "TND": ("T1D", "TND"),
}


def _batches_and_heads(x: Tensor, table: Tensor, mode: str) -> list[tuple[int, int]]:
    """(B, N) under each layout that fits the shapes, since a call does not name its layout."""
    found = []
    for layout, forms in _TABLE_FORMS.items():
        size = {"1": 1, "B": 1, **dict(zip(layout, x.shape, strict=False))}
        if len(layout) == x.ndim and any(
            rules.fits(table.shape, [size[letter] for letter in form])
            for form in (forms if mode == "half" else forms[:1])
        ):
            found.append((size["B"], size["N"]))
    return found


def _tables_fit(self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str) -> bool:
    fits = r1.shape == r2.shape and _batches_and_heads(self, r1, rotary_mode)
    return bool(fits) or self.ndim not in (3, 4)


def _few_enough_heads(self: Tensor, r1: Tensor, rotary_mode: str) -> bool:
    pairs = _batches_and_heads(self, r1, rotary_mode)
    return min(map(max if rotary_mode == "half" else math.prod, pairs), default=0) < 1000


def _tables_can_train(self: Tensor, r1: Tensor, rotary_mode: str, wanted: set[str]) -> bool:
    least = min(map(math.prod, _batches_and_heads(self, r1, rotary_mode)), default=0)
    return least <= 1024 or not wanted & {"r1", "r2"}


@composite(
    rule=_rotary_rule,
    limits=[
        limits.ranks("self", 3, 4),
        limits.every("self", "have a last size of at most 896", lambda x: x.shape[-1] <= 896),
        limits.needs(
            "r1 and r2 must have the rank of self, as in (1, S, 1, D), and share one of these "
            "shapes, and for 'interleave' the first: "
            + "; ".join(f"{listing(forms)} for {x}" for x, forms in _TABLE_FORMS.items()),
            _tables_fit,
        ),
        limits.needs("B and N, and for 'interleave' B * N, must be below 1000", _few_enough_heads),
    ],
    backward=_rotary_backward,
    backward_limits=[
        limits.needs("for a gradient of r1 or r2, B * N must be at most 1024", _tables_can_train)
    ],
)
def rotary_mul(
    self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, rotate: Tensor | None
) -> Tensor:
    """y = self * r1 + turn(self) * r2, where turn makes each pair (a, b) into (-b, a).

    Args:
        self: floats, (..., D), with D even.
        r1, r2: the cosines and the sines, each of the full width D. They broadcast to `self`.
        rotary_mode: 'half' pairs element j with j + D/2, and 'interleave' 2j with 2j + 1.
        rotate: (D, D). With it, turn(self) is self @ rotate, and there is no backward.

    Returns:
        y: as `self`.

    Readings:
        The three may differ in type, as they do under autocast.
        One source wants D below 896, but a caller passes 896, so that is accepted.
    """
    if rotate is None:
        return _rotated(self, r1, r2, rotary_mode)
    return self.float() * r1 + (self.float() @ rotate.float()) * r2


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
    cos, sin = tables.reshape(len(tables), 2, 1, width).unbind(1)

    def turned(x: Tensor) -> Tensor:
        heads = x.unflatten(1, (x.shape[1] // a.head_size, a.head_size))
        y = _rotated(heads[..., :width], cos, sin, mode)
        return y if width == a.head_size else torch.cat([y, heads[..., width:]], -1)

    return turned(a.query), turned(a.key)
