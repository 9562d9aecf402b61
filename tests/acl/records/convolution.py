import numpy as np
from acl.records.record import EXACT, SUMMED, integers, normal, output, record, sample
from acl.records.windows import cube_input, taps
from support import F16


def _forward(x, weight, stride, padding, dilation):
    under = taps(x, weight.shape[2:], stride, padding, dilation)
    return np.einsum("knc...,ock->no...", under, weight.reshape(*weight.shape[:2], -1))


def _transposed(x, weight, stride, padding, dilation, extra):
    """Each element of x adds a copy of the kernel to the result."""
    sizes, kernel = np.array(x.shape[2:]), np.array(weight.shape[2:])
    full = (sizes - 1) * stride + (kernel - 1) * dilation + 1 + extra
    y = np.zeros((len(x), weight.shape[1], *full))
    for place in np.ndindex(*sizes):
        for tap in np.ndindex(*kernel):
            target = np.multiply(place, stride) + np.multiply(tap, dilation)
            y[(..., *target)] += x[(..., *place)] @ weight[(..., *tap)]
    return y[(..., *map(slice, np.broadcast_to(padding, len(full)), full - padding))]


def _convolution(
    input, weight, bias, stride, padding, dilation, transposed, outputPadding, groups, cubeMathType
):
    inputs = np.split(cube_input(input, cubeMathType), groups, 1)
    weights = np.split(cube_input(weight, cubeMathType), groups)
    options = (
        (stride, padding, dilation, outputPadding) if transposed else (stride, padding, dilation)
    )
    convolve = _transposed if transposed else _forward
    y = np.concatenate([convolve(*pair, *options) for pair in zip(inputs, weights, strict=True)], 1)
    return y if bias is None else (y.swapaxes(1, -1) + bias).swapaxes(1, -1)


@record("aclnnConvolution", _convolution, SUMMED)
def convolution():
    tensors = {"input": normal(2, 4, 9), "weight": normal(6, 2, 3), "biasOptional": normal(6)}
    options = {"stride": [2], "padding": [1], "dilation": [2], "outputPadding": [0]}
    options |= {"transposed": False, "groups": 2, "cubeMathType": 0}
    yield (usual := sample("grouped", **tensors, **options, out=output(2, 6, 4)))
    for code in 1, 2, 3:
        yield usual.but(f"cubeMathType {code}", cubeMathType=code)
    yield usual.but("weights of float16", weight=normal(6, 2, 3, dtype=F16))
    yield usual.but(
        "depthwise", weight=normal(4, 1, 3), biasOptional=None, groups=4, out=output(2, 4, 4)
    )
    image = {"input": normal(2, 4, 9, 5), "weight": normal(6, 2, 3, 2)}
    yield usual.but("an image", **image, stride=[2, 1], dilation=[1, 3], out=output(2, 6, 5, 4))
    volume = {"input": normal(1, 4, 3, 4, 5), "weight": normal(6, 2, 2, 2, 2)}
    yield usual.but("a volume", **volume, out=output(1, 6, 2, 2, 3))
    yield usual.but("empty", input=normal(0, 4, 9), out=output(0, 6, 4))
    spread = {"weight": normal(4, 3, 3), "outputPadding": [1], "out": output(2, 6, 20)}
    yield (transposed := usual.but("transposed", transposed=True, **spread))
    yield transposed.refused("outputPadding is 2", outputPadding=[2])
    yield transposed.refused("padding is (11,)", padding=[11])
    yield usual.refused("outputPadding is (1,)", outputPadding=[1])
    for name, value in ("stride", 0), ("dilation", 0), ("padding", -1), ("stride", 2**40):
        yield usual.refused(f"{name} is {value}", **{name: [value]})
    yield usual.refused("stride is (2, 2)", stride=[2, 2])
    for name, value in ("groups", 0), ("groups", 3), ("cubeMathType", 4):
        yield usual.refused(f"{name} is {value}", **{name: value})
    for shape in (6, 4, 3), (5, 2, 3), (6, 2, 0), (6, 2):
        yield usual.refused(f"weight has shape {shape}", weight=normal(*shape))
    for shape in (4, 9), (2, 4, 0):
        yield usual.refused(f"input has shape {shape}", input=normal(*shape))
    yield usual.refused("input, when padded, spans (4,)", input=normal(2, 4, 2))
    yield usual.refused("biasOptional has shape (4,)", biasOptional=normal(4))
    yield usual.refused("input is int8", input=integers(2, 4, 9, dtype="int8"))


def _im2col(self, kernel, dilation, padding, stride):
    return np.moveaxis(taps(self, kernel, stride, padding, dilation), 0, -3)


@record("aclnnIm2col", _im2col, EXACT)
def im2col():
    options = {"kernel": [2, 3], "dilation": [2, 1], "padding": [1, 0], "stride": [1, 2]}
    yield (usual := sample("a batch", self=normal(2, 3, 4, 7), **options, out=output(2, 18, 12)))
    yield usual.but("one image of float16", self=normal(3, 4, 7, dtype=F16), out=output(18, 12))
    yield usual.but("wide padding", padding=[3], out=output(2, 18, 48))
    yield usual.but("empty", self=normal(0, 3, 4, 7), out=output(0, 18, 12))
    for name in "kernel", "dilation", "stride":
        yield usual.refused(f"{name} is 0", **{name: [1, 0]})
    yield usual.refused("self, when padded, spans (6, 7)", kernel=[2, 8])
    yield usual.refused("self has shape (4, 7)", self=normal(4, 7))
