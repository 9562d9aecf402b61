import math

import numpy as np
from acl.records.families import of_one_tensor
from acl.records.record import (
    ELEMENTWISE,
    EXACT,
    SUMMED,
    in_place,
    integers,
    normal,
    output,
    record,
    sample,
)
from support import BF16, F16


@record("aclnnRelu", lambda self: np.maximum(self, 0), EXACT)
def relu():
    yield from of_one_tensor()
    yield sample("special values", self=np.float32([np.nan, np.inf, -np.inf]), out=output(3))


@record("aclnnSigmoid", lambda self: 1 / (1 + np.exp(-self)), ELEMENTWISE)
@record("aclnnSilu", lambda self: self / (1 + np.exp(-self)), ELEMENTWISE)
@record("aclnnHardsigmoid", lambda self: np.clip(self / 6 + 0.5, 0, 1), ELEMENTWISE)
@record("aclnnHardswish", lambda self: self * np.clip(self / 6 + 0.5, 0, 1), ELEMENTWISE)
def without_options():
    yield from of_one_tensor(gives_fractions=True)
    yield sample("far out", self=np.float32([-150, 150, np.nan]), out=output(3))


@record("aclnnLeakyRelu", lambda self, slope: np.where(self > 0, self, slope * self), ELEMENTWISE)
def leaky_relu():
    yield from of_one_tensor(gives_fractions=True, slope=-2.0)
    yield sample("a fraction", self=normal(9), slope=0.1, out=output(9))


def _elu(self, alpha, scale, inputScale):
    return np.where(self > 0, scale * self, alpha * scale * (np.exp(inputScale * self) - 1))


@record("aclnnElu", _elu, ELEMENTWISE)
def elu():
    yield from of_one_tensor(gives_fractions=True, alpha=4.0, scale=3.0, inputScale=2.0)
    yield sample("SELU", self=normal(9), alpha=1.6733, scale=1.0507, inputScale=1, out=output(9))


def _softplus(self, beta, threshold):
    return np.where(beta * self > threshold, self, np.logaddexp(0, beta * self) / beta)


@record("aclnnSoftplus", _softplus, ELEMENTWISE)
def softplus():
    yield from of_one_tensor(gives_fractions=True, beta=2.0, threshold=3.0)
    far = np.float32([-150, 150])
    yield sample("far out", self=far, beta=1.0, threshold=20.0, out=output(2))
    yield sample("no threshold", self=far, beta=1.0, threshold=np.inf, out=output(2))


def _threshold(self, threshold, value):
    return np.where(self <= threshold, value, self)


@record("aclnnInplaceThreshold", _threshold, EXACT)
def threshold():
    yield from in_place(of_one_tensor(threshold=1.0, value=-7.0))
    yield sample("the edge", selfRef=np.float32([0.5, 0.75, np.nan]), threshold=0.5, value=9)


def _gelu(self, approximate):
    if approximate:
        return self / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (self + 0.044715 * self**3)))
    return self / 2 * (1 + np.vectorize(math.erf, otypes="d")(self / np.sqrt(2)))


@record("aclnnGelu", lambda self: _gelu(self, 0), SUMMED)
def gelu(**options):
    usual = sample("a matrix", self=2 * normal(3, 7), out=output(3, 7), **options)
    yield usual
    for dtype in (F16, BF16):
        yield usual.but(dtype.name, self=normal(3, 7, dtype=dtype), out=output(3, 7, dtype=dtype))
    yield usual.but("empty", self=normal(0), out=output(0))
    yield usual.limited("a2", "self must have 0 to 8", self=normal(*[1] * 7, 3, 7))
    yield usual.but("13 dimensions", self=normal(*[1] * 11, 3, 7))
    yield usual.refused("self is int32", self=integers(3, 7, dtype="int32"))
    yield usual.refused("out is float16", out=output(3, 7, dtype=F16))


@record("aclnnGeluV2", _gelu, SUMMED)
def gelu_v2():
    yield from gelu(approximate=1)
    yield (usual := next(gelu(approximate=0)).but("the erf form"))
    yield usual.refused("approximate is 2", approximate=2)
    yield usual.refused("approximate is -1", approximate=-1)


def _geglu(self, dim, approximate, activateLeft):
    left, right = np.split(self, 2, dim)
    activated = _gelu(left if activateLeft else right, approximate)
    return activated * (right if activateLeft else left), activated


@record("aclnnGeGluV3", _geglu, SUMMED)
def geglu():
    tensors = {"self": 2 * normal(4, 10), "out": output(4, 5), "gelu": output(4, 5)}
    usual = sample("a layer", **tensors, dim=1, approximate=0, activateLeft=True)
    yield usual
    yield usual.but("the tanh form, on the right", approximate=1, activateLeft=False)
    yield usual.but("along the rows", dim=-2, out=output(2, 10), gelu=output(2, 10))
    yield usual.but("empty", self=normal(0, 10), out=output(0, 5), gelu=output(0, 5))
    yield usual.refused("self has shape (4, 11)", self=normal(4, 11))
    yield usual.refused("approximate is 2", approximate=2)
    yield usual.refused("gelu is float16", gelu=output(4, 5, dtype=F16))


def _swiglu(x, dim):
    gate, values = np.split(x, 2, dim)
    return gate / (1 + np.exp(-gate)) * values


@record("aclnnSwiGlu", _swiglu, SUMMED)
def swiglu():
    usual = sample("a layer", x=normal(4, 40), dim=-1, out=output(4, 20))
    yield usual
    yield usual.but("along the rows", dim=0, out=output(2, 40))
    for dtype in (F16, BF16):
        yield usual.but(dtype.name, x=normal(4, 40, dtype=dtype), out=output(4, 20, dtype=dtype))
    yield usual.but("empty", x=normal(0, 40), out=output(0, 20))
    yield usual.limited("a2", "x must have 1 to 8", x=normal(*[1] * 7, 4, 40))
    yield usual.refused("x has shape (4, 41)", x=normal(4, 41))
    yield usual.refused("x is int32", x=integers(4, 40, dtype="int32"))
    yield usual.refused("dim is -3", dim=-3)
    yield usual.refused("out is float16", out=output(4, 20, dtype=F16))
