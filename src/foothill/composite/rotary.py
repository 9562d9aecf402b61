"""Rotations whose cosines and sines the caller gives."""

import math
from typing import NamedTuple

from torch import Tensor

from foothill.composite import kernels, limits, rules
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError, listing
from foothill.ops.rotary import MODES, rotary, rotary_backward
from foothill.torch.gradients import table_gradients


def _of_one_type(cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    return (cos, sin) if cos.dtype == sin.dtype else (cos.float(), sin.float())


def rotated(x: Tensor, cos: Tensor, sin: Tensor, mode: str) -> Tensor:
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

    Outside check:
        Tested, with real callers' code.
    """
    if rotate is None:
        return rotated(self, r1, r2, rotary_mode)
    return self.float() * r1 + (self.float() @ rotate.float()) * r2


_LAYOUTS = "BSND", "SBND", "BNSD", "TND"


class _Apply(NamedTuple):
    query: Tensor
    key: Tensor
    cos: Tensor
    sin: Tensor
    layout: str
    rotary_mode: str


def _apply_rule(a: _Apply) -> None:
    rules.floats(query=a.query, key=a.key, cos=a.cos, sin=a.sin)
    rules.choice("layout", a.layout, _LAYOUTS)
    rules.choice("rotary_mode", a.rotary_mode, (*MODES, "quarter"))
    rules.shape("query", a.query, [None] * len(a.layout))

    def like_query(**sizes: int | None) -> rules.Pattern:
        return [sizes.get(*pair) for pair in zip(a.layout, a.query.shape, strict=True)]

    rules.shape("key", a.key, like_query(N=None))
    rules.shape("cos", a.cos, like_query(N=1, D=None), like_query(B=1, N=1, D=None))
    rules.shape("sin", a.sin, a.cos.shape)
    width, step = a.cos.shape[-1], 4 if a.rotary_mode == "quarter" else 2
    if width % step or width > a.query.shape[-1]:
        raise AclError(
            f"cos is {width} wide; it must be a multiple of {step}, and no wider than query, "
            f"{a.query.shape[-1]}"
        )


def _is_smaller(query: Tensor, cos: Tensor, layout: str) -> bool:
    sizes = zip(layout, query.shape, cos.shape, strict=True)
    return any(letter != "N" and whole != given for letter, whole, given in sizes)


@composite(
    rule=_apply_rule,
    limits=[
        limits.one_type("query key cos sin").on("a2", "a3", "950"),
        limits.not_empty("query key"),
        limits.every("query", "have a last size of 64 or 128", lambda x: x.shape[-1] in (64, 128)),
        limits.every("query", "have a last size of at most 1024", lambda x: x.shape[-1] <= 1024).on(
            "950"
        ),
        limits.only_on("950", "layout 'SBND' or 'BNSD'", lambda layout: layout in ("SBND", "BNSD")),
        limits.only_on(
            "950", "a rotary_mode other than 'half'", lambda rotary_mode: rotary_mode != "half"
        ),
        limits.only_on("950", "a cos whose B or D is less than query's", _is_smaller),
    ],
)
def apply_rotary_pos_emb(a: _Apply) -> None:
    """npu_rotary_mul of query and of key, **in place**, although the schema does not say so.

    Args:
        query, key: floats in `layout`, which may differ in N. They must not overlap.
        cos, sin: floats in `layout`, with 1 for N. B may be 1 too. If D is less than query's, the
            rest of each head is left as it is.
        layout: 'BSND', 'SBND', 'BNSD' or 'TND'.
        rotary_mode: 'half', 'interleave' or 'quarter'.

    Returns:
        query, key: the given tensors themselves.

    Readings:
        'quarter' is taken to be 'half' within each half of the part that is rotated.

    Outside check:
        Tested.
    """
    kernels.refuse_overlap({"query": a.query, "key": a.key}, {"cos": a.cos, "sin": a.sin})
    width, mode = a.cos.shape[-1], a.rotary_mode
    operands = [a.query[..., :width], a.key[..., :width], *_of_one_type(a.cos, a.sin)]
    if mode == "quarter":
        operands, mode = [x.unflatten(-1, (2, width // 2)) for x in operands], "half"
    query, key, cos, sin = operands
    for x in (query, key):
        rotary(x, cos, sin, mode=mode, out=x)
