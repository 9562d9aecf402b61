"""A back end turns checked specs into a launch: a function of the operands' addresses."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foothill.core.tensor import Shape, Spec

# Takes an address for each input and then each output, with 0 for an absent one.
Launch: TypeAlias = Callable[..., None]


class RowOperands(NamedTuple):
    """Of the kernel behind AddRmsNormQuant. The add drops out with x2 and x, the normalisation with
    gamma, and the quantisation with scales1.
    """

    x1: Spec
    x2: Spec | None = None
    gamma: Spec | None = None
    beta: Spec | None = None
    scales1: Spec | None = None
    zero_points1: Spec | None = None
    scales2: Spec | None = None
    zero_points2: Spec | None = None
    y1: Spec | None = None
    y2: Spec | None = None
    x: Spec | None = None
    rstd: Spec | None = None

    def broadcast(self, row: Shape) -> list[Spec | None]:
        """With each parameter spread over one whole row."""
        return [*self[:2], *(spec and spec.broadcast(row) for spec in self[2:8]), *self[8:]]


class Spans(NamedTuple):
    """Along one axis, target index i draws on the source indices from begin[i] up to end[i]."""

    begin: NDArray[np.int32]
    end: NDArray[np.int32]


def lies_channels_last(source: Spec, target: Spec) -> bool:
    """For volumes in N, C, D, H, W order. The larger one's strides decide."""
    larger = max(source, target, key=lambda spec: spec.size)
    channel_step, width_step = abs(larger.strides[1]), abs(larger.strides[4])
    return (
        larger.shape[1] > 1
        and channel_step > 0
        and (larger.shape[4] == 1 or channel_step < width_step)
    )
