"""Tensors of ACL_INT4, whose shapes, strides and offsets count half-bytes.

The rest of foothill counts whole bytes, so such a tensor becomes a view of pairs of elements, with
the first of each pair in the low half of its byte.
"""

from collections.abc import Sequence

from foothill.core.errors import AclError
from foothill.core.tensor import Spec


def in_pairs(spec: Spec, offset: int) -> tuple[Spec, int]:
    """Takes a spec and an offset that count half-bytes, and returns them in bytes."""
    if spec.size == 0:
        return spec, 0
    odd = [axis for axis in range(spec.rank) if spec.shape[axis] > 1 and spec.strides[axis] % 2]
    if len(odd) != 1 or spec.strides[odd[0]] != 1 or spec.shape[odd[0]] % 2 or offset % 2:
        raise AclError(
            f"viewDims is {spec.shape}, with strides {spec.strides} and offset {offset}; an int4 "
            "tensor must fill whole bytes, so it needs one dimension of stride 1 and even size, "
            "and its other strides and its offset must be even"
        )
    shape = [size // 2 if axis in odd else size for axis, size in enumerate(spec.shape)]
    strides = [step // 2 * (size > 1) for size, step in zip(spec.shape, spec.strides, strict=True)]
    strides[odd[0]] = 1  # even if its size is now 1, so that `shape_of` can find it
    return spec._replace(shape=tuple(shape), strides=tuple(strides)), offset // 2


def shape_of(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """The caller's shape, from a view of pairs. Only a single pair can share its stride of 1."""
    if 0 in shape:
        return tuple(shape)
    paired = min(range(len(shape)), key=lambda axis: (strides[axis] != 1, shape[axis]))
    return tuple(2 * size if axis == paired else size for axis, size in enumerate(shape))
