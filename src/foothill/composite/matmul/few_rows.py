"""Products of a few rows and a transposed weight, as in decoding, on foothill's CPU kernel."""

import math

from torch import Tensor

from foothill.backends import cpu
from foothill.composite import kernels
from foothill.composite.matmul import batches
from foothill.core.dtypes import INT4_PAIRS, INT32
from foothill.core.operator import Launch
from foothill.core.tensor import Spec, pytorch

# The kernel's scales can change only after so many terms.
_STEP = 32


def _most_rows(depth: int) -> int:
    """With more, PyTorch's product makes up for the time that it takes to widen the weight. That
    comes sooner for long rows, which the kernel cannot keep in the first cache.
    """
    return min(max(2**16 // depth, 16), 128)


def launch(
    x: Spec,
    weight: Spec,
    out: Spec,
    scales: Spec | None = None,
    group_size: int = 0,
    rounds_to_float16: bool = False,
) -> Launch | None:
    """out = x @ (weight * scales), or None if the kernel does not suit. No tensor is empty.

    Args:
        x, out: floats, (..., M, K) and (..., M, N). out may have more or fewer sizes of 1.
        weight: (..., K, N), in floats or int8, or int4 that is packed into pairs or int32.
        scales: for an integer weight. They broadcast to (groups, N).
        group_size: how many rows of the weight share a scale, or 0 for all of them.
        rounds_to_float16: whether a float32 x or weight is rounded first.
    """
    (rows, depth), (length, width) = x.shape[-2:], weight.shape[-2:]
    is_int4 = weight.dtype in (INT4_PAIRS, INT32)
    is_transposed = length == 1 or weight.strides[-2] == weight.itemsize
    if not is_transposed or (is_int4 and length == depth):  # the latter is packed along N
        return None
    if is_int4:
        weight = weight._replace(
            dtype=INT4_PAIRS,
            shape=(*weight.shape[:-2], depth // 2, width),
            strides=(*weight.strides[:-2], 1, weight.strides[-1]),
        )
    if not 0 < group_size < depth:
        group_size = -(-depth // _STEP) * _STEP
    batch = batches.shape_of(x, weight)
    x, out = x.broadcast((*batch, rows, depth)), out.with_ones_as((*batch, rows, width))
    if math.prod(weight.shape[:-2]) == 1:  # all of the rows share one weight
        rows, batch = rows * math.prod(batch), []
    if rows > _most_rows(depth) or group_size % _STEP:
        return None
    weight = weight.broadcast((*batch, *weight.shape[-2:]))
    scales = scales and scales.broadcast((-(-depth // group_size), width))
    return cpu.float_product(x, weight, scales, out, group_size, rounds_to_float16)


def multiply(x: Tensor, weight: Tensor, out: Tensor, scales: Tensor, group_size: int) -> bool:
    """The same for tensors. Returns whether the kernel has written out."""
    tensors = {"x": x, "weight": weight, "scales": scales, "out": out}
    if not (x.numel() and out.numel() and kernels.serve(*tensors.values())):
        return False
    views = {name: pytorch.read(name, tensor) for name, tensor in tensors.items()}
    specs = {name: view.spec for name, view in views.items()}
    if found := launch(specs["x"], specs["weight"], specs["out"], specs["scales"], group_size):
        found.run(*[view.address for view in views.values()])
    return found is not None
