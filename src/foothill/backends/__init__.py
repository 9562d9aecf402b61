"""A back end turns checked specs into a launch: a function of the operands' addresses."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from foothill.core.operator import Launch
from foothill.core.tensor import Shape, Spec

_PARAMETERS = "gamma", "beta", "scales1", "zero_points1", "scales2", "zero_points2"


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

    def broadcast(self, row: Shape) -> "RowOperands":
        """With each parameter spread over one whole row."""
        specs = {name: getattr(self, name) for name in _PARAMETERS}
        return self._replace(**{name: spec.broadcast(row) for name, spec in specs.items() if spec})


class DynamicOperands(NamedTuple):
    """Of the dynamic quantisations. The add and the normalisation drop out with x2, gamma and x."""

    x1: Spec
    x2: Spec | None
    gamma: Spec | None
    beta: Spec | None
    smooth_scales: Spec | None
    y: Spec
    scales: Spec  # with a last axis of 1
    x: Spec | None


class Spans(NamedTuple):
    """Along one axis, target index i draws on the source indices from begin[i] up to end[i]."""

    begin: NDArray[np.int32]
    end: NDArray[np.int32]


class Backend(Protocol):
    """The modules `cpu` and `triton` each have these functions."""

    def row_kernel(
        self,
        operands: RowOperands,
        row: Shape,
        epsilon: float = 0,
        divide: bool = True,
        stepwise: bool = False,
    ) -> Launch:
        """`row` is the shape of the trailing axes that make up one row."""

    def rms_norm_backward(self, operands: Sequence[Spec], row: Shape) -> Launch:
        """They are grad_y, x, gamma, rstd, grad_x and grad_gamma."""

    def dynamic_quant(self, operands: DynamicOperands, epsilon: float) -> Launch:
        """Along the last axis."""

    def swiglu(self, x: Spec, y: Spec, column_axes: int) -> Launch:
        """x has the shape (2, *y.shape): its two halves."""

    def swiglu_backward(self, grad_y: Spec, x: Spec, grad_x: Spec, column_axes: int) -> Launch: ...

    def rotary(self, operands: Sequence[Spec], interleaves: bool, transposes: bool) -> Launch:
        """They are x, cos, sin and y, all of one shape."""

    def upsample(
        self, source: Spec, target: Spec, spans: Sequence[Spans], copies_bits: bool
    ) -> Launch:
        """Each target element is the sum or the copy of its box. Axes are N, C, D, H, W."""

    def exp_segsum(self, x: Spec, out: Spec) -> Launch: ...

    def exp_segsum_backward(self, grad_output: Spec, output: Spec, grad_input: Spec) -> Launch: ...

    def norm(self, a: Spec, out: Spec) -> Launch:
        """Along the last axis."""

    def prefix_norms(self, a: Spec, n: Spec, out: Spec) -> Launch: ...

    def hifloat8(self, source: Spec, target: Spec) -> Launch:
        """One of the two is HiFloat8, and `target` is dense."""


def lies_channels_last(source: Spec, target: Spec) -> bool:
    """For volumes in N, C, D, H, W order. The larger one's strides decide."""
    larger = max(source, target, key=lambda spec: spec.size)
    channel_step, width_step = abs(larger.strides[1]), abs(larger.strides[4])
    return (
        larger.shape[1] > 1
        and channel_step > 0
        and (larger.shape[4] == 1 or channel_step < width_step)
    )
