import numpy as np
from acl.records.record import EXACT, SUMMED, integers, normal, output, record, sample
from acl.records.windows import cube_input, taps
from support import F16


def of_images(usual):
    """The usual call takes (2, 3, 6, 7)."""
    height, width = usual.arguments["out"].shape[2:]
    yield usual
    yield usual.but(
        "float16", self=normal(2, 3, 6, 7, dtype=F16), out=output(2, 3, height, width, dtype=F16)
    )
    yield usual.but("empty", self=normal(0, 3, 6, 7), out=output(0, 3, height, width))
    yield usual.refused("self has shape (2, 0, 6, 7)", self=normal(2, 0, 6, 7))
    yield usual.refused("self has shape (6, 7)", self=normal(6, 7))
    yield usual.refused("self is int32", self=integers(2, 3, 6, 7, dtype="int32"))


def pools(**options):
    tensors = {"self": normal(2, 3, 6, 7), "out": output(2, 3, 3, 3)}
    usual = sample("a batch", **tensors, kernel=[3, 2], stride=[2, 3], ceilMode=0, **options)
    yield from of_images(usual)
    yield usual.but("one image", self=normal(3, 6, 7), out=output(3, 3, 3))
    yield usual.but("rounding up", ceilMode=1, out=output(2, 3, 4, 3))
    yield usual.but("no stride", stride=[], out=output(2, 3, 2, 4))
    yield usual.refused("kernel is 0", kernel=[0, 2])
    yield usual.refused("stride is 0", stride=[1, 0])
    yield usual.refused("ceilMode is 2", ceilMode=2)
    yield usual.refused("at most half of kernel", kernel=[3, 1])
    yield usual.refused("self, when padded, spans (8, 9)", kernel=[9, 2])


def _average_pool(
    self, kernel, stride, padding, ceilMode, countIncludePad, divisorOverride, cubeMathType
):
    x, filler = cube_input(self, cubeMathType), 0.0 if countIncludePad else np.nan
    under = taps(x, kernel, stride or kernel, padding, 1, ceilMode, filler)
    return np.nansum(under, 0) / (divisorOverride or (~np.isnan(under)).sum(0))


@record("aclnnAvgPool2d", _average_pool, SUMMED)
def average_pool():
    options = {"padding": [1, 1], "countIncludePad": True, "divisorOverride": 0, "cubeMathType": 0}
    yield from pools(**options)
    usual = next(pools(**options))
    yield usual.but(
        "without the padding", countIncludePad=False, padding=[1, 0], out=output(2, 3, 3, 2)
    )
    yield usual.but("a divisor", divisorOverride=5)
    yield usual.but("in float16", cubeMathType=2)
    yield usual.refused("cubeMathType is -1", cubeMathType=-1)


def _max_pool(self, kernel, stride, pads, dilation, ceilMode):
    return taps(self, kernel, stride or kernel, pads[0], dilation, ceilMode, -np.inf, -np.inf).max(
        0
    )


@record("aclnnMaxPool", _max_pool, EXACT)
def max_pool():
    options = {"autoPad": 0, "pads": [1] * 4, "dilation": [1, 1]}
    yield from pools(**options)
    usual = next(pools(**options))
    yield usual.but("dilated", dilation=[2, 1], pads=[0] * 4, out=output(2, 3, 1, 2))
    yield usual.but("with NaN", self=np.where(normal(2, 3, 6, 7) > 1, np.nan, normal(2, 3, 6, 7)))
    yield usual.refused("autoPad is 1", autoPad=1)
    yield usual.refused("pads is (1, 1)", pads=[1, 1])
    yield usual.refused("pads is (1, 1, 0, 0)", pads=[1, 1, 0, 0])


def _upsample(self, outputSize):
    for axis, size in zip((2, 3), outputSize, strict=True):
        self = self.take(np.arange(size) * self.shape[axis] // size, axis)
    return self


@record("aclnnUpsampleNearest2d", _upsample, EXACT)
def upsample_nearest():
    usual = sample("larger", self=normal(2, 3, 6, 7), outputSize=[12, 10], out=output(2, 3, 12, 10))
    yield from of_images(usual)
    yield usual.but("smaller", outputSize=[4, 3], out=output(2, 3, 4, 3))
    yield usual.refused("outputSize is 0", outputSize=[0, 10])
    yield usual.refused("outputSize is (12,)", outputSize=[12])
