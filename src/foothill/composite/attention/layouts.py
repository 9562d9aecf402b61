"""What the attention calls share: layouts, heads, masks and sparse modes."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, rules
from foothill.composite.attention.tiles import Window
from foothill.core import hook
from foothill.core.errors import AclError

COMPRESSED_MODES = (2, 3, 4)
COMPRESSED_SHAPE = (2048, 2048)
# The layout of a 5-D cache, in which each head is cut into P pieces of C elements.
NZ = "BNPSC"


class Sizes(NamedTuple):
    """A tensor's sizes in the order BNSD. In TND and NTD, the batch is 1 and the length is T."""

    batch: int
    heads: int
    length: int
    width: int


def sizes(name: str, tensor: Tensor, layout: str, heads: int) -> Sizes:
    """Reads a tensor's sizes. `heads` is needed only to split the H of BSH and SBH."""
    rules.shape(f"{name}, in layout {layout},", tensor, [None] * len(layout))
    size = dict(zip(layout, tensor.shape, strict=True))
    if "H" in size:
        if heads < 1 or size["H"] % heads:
            raise AclError(f"{name} is {size['H']} wide, which does not divide into {heads} heads")
        size.update(N=heads, D=size["H"] // heads)
    if layout == NZ:
        size["D"] = size["P"] * size["C"]
    if size["N"] == 0 or size["D"] == 0:
        raise AclError(f"{name} has shape {tuple(tensor.shape)}; its heads must not be empty")
    return Sizes(size.get("B", 1), size["N"], size["T" if "T" in size else "S"], size["D"])


def shape_in(layout: str, of: Sizes, piece: int = 1) -> list[int]:
    """The shape of these sizes in a layout. `piece` is needed only to split the D of NZ."""
    batch, heads, length, width = of
    size = {"B": batch, "N": heads, "S": length, "T": length, "D": width, "H": heads * width}
    size.update(P=-(-width // piece), C=piece)
    return [size[letter] for letter in layout]


def as_bnsd(tensor: Tensor, layout: str, heads: int) -> Tensor:
    """A view of the tensor as (batch, heads, positions, width)."""
    if "H" in layout:
        tensor = tensor.unflatten(-1, (heads, tensor.shape[-1] // heads))
        layout = layout.replace("H", "ND")
    if "T" in layout:
        tensor, layout = tensor[None], "B" + layout.replace("T", "S")
    return tensor.permute([layout.index(letter) for letter in "BNSD"])


def check_heads(name: str, heads: int, key_heads: int) -> None:
    if not (heads > 0 and key_heads > 0 and heads % key_heads == 0):
        raise AclError(
            f"{name} is {heads}; it must be a positive multiple of the {key_heads} key heads"
        )


def check_covers(mask: Tensor, queries: int, keys: int) -> None:
    """A full mask must be at least as large as the longest sequence."""
    if mask.shape[-2] < queries or mask.shape[-1] < keys:
        raise AclError(
            f"atten_mask covers {mask.shape[-2]} queries and {mask.shape[-1]} keys; it must cover "
            f"{queries} and {keys}"
        )


def runs(lengths: Sequence[int]) -> list[slice]:
    """The rows of each sequence, when they are packed one after another."""
    ends = itertools.accumulate(lengths)
    return [slice(end - length, end) for end, length in zip(ends, lengths, strict=True)]


def window(mode: int, before: int, after: int, query_count: int, key_count: int) -> Window:
    """What a sparse mode leaves visible. Modes 0 and 1 leave that to the mask."""
    shift = key_count - query_count
    if mode == 4:
        return Window(shift - before, shift + after)
    return Window(highest=0 if mode == 2 else shift) if mode in (2, 3) else Window()


@functools.cache
def _compressed_mask() -> Tensor:
    return torch.ones(COMPRESSED_SHAPE, dtype=torch.bool, device="cpu").triu_(1)


# Masks on the virtual device that have passed, each as its stamp and its place in its memory.
_passed: set[tuple[object, ...]] = set()
_MOST_PASSED = 256


def check_compressed(mask: Tensor, mode: int) -> None:
    """Refuses a wrong compressed mask. Only the mode matters here, but a device reads it."""
    is_stamped = mask.device.type == "npu" and kernels.serve(mask)
    stamp = hook.device.stamp_of(mask) if hook.device and is_stamped else 0
    if (key := (stamp, mask.storage_offset(), mask.stride())) in _passed:
        return
    if not _is_compressed(mask):
        raise AclError(
            f"atten_mask is not the compressed mask that sparse_mode {mode} needs: 1 or True "
            "strictly above the diagonal, and 0 elsewhere"
        )
    if len(_passed) >= _MOST_PASSED:
        _passed.clear()
    if stamp:
        _passed.add(key)


def _is_compressed(mask: Tensor) -> bool:
    given, expected = mask.reshape(COMPRESSED_SHAPE).cpu(), _compressed_mask()
    # Comparing eight bytes at a time settles the usual case in a tenth of the time.
    is_dense = given.is_contiguous() and given.storage_offset() % 8 == 0
    if is_dense and torch.equal(given.view(torch.int64), expected.view(torch.int64)):
        return True
    return torch.equal(given != 0, expected)


def hides_all_outside(hidden: Tensor, before: int, after: int) -> bool:
    """Whether a full mask agrees with the window of sparse mode 0."""
    query_count, key_count = hidden.shape[-2:]
    if before >= query_count - 1 and after >= key_count - 1:
        return True
    visible = hidden == 0
    return not (visible.triu(min(after, key_count) + 1).any() or visible.tril(-before - 1).any())
