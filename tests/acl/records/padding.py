import numpy as np
from acl.records.families import of_any_type
from acl.records.record import EXACT, integers, normal, output, record, sample


def _constant_pad(self, pad, value):
    for axis in range(-1, -len(pad) // 2 - 1, -1):
        before, after = pad[-2 * axis - 2], pad[-2 * axis - 1]
        places = np.arange(-before, self.shape[axis] + after)
        is_inside = (places >= 0) & (places < self.shape[axis])
        rows = np.moveaxis(self, axis, 0)
        padded = np.full((len(places), *rows.shape[1:]), value, np.result_type(self, value))
        padded[is_inside] = rows[places[is_inside]]
        self = np.moveaxis(padded, 0, axis)
    return self


@record("aclnnConstantPadNd", _constant_pad, EXACT)
def constant_pad():
    usual = sample(
        "a border", self=normal(2, 3, 4), pad=[1, 2, 0, 3], value=1.0, out=output(2, 6, 7)
    )
    yield from of_any_type(usual)
    yield usual.but("as for max pooling", value=float(np.finfo("f4").min))
    yield usual.but("cropped", pad=[-1, 2, 1, -3], out=output(2, 1, 5))
    yield usual.but("no padding", pad=[], out=output(2, 3, 4))
    yield usual.but("only padding", self=normal(2, 3, 0), out=output(2, 6, 3))
    whole = usual.but("a long value", self=integers(2, 3, 4, dtype="int8"), value=2**60 + 1)
    yield (whole := whole.but(whole.label, out=output(2, 6, 7, dtype="int64")))
    yield whole.refused("value is 0.5", value=0.5)
    yield usual.refused("pad is (1, 2, 0)", pad=[1, 2, 0])
    yield usual.refused("pad is (0, 0, 0, 0, 0, 0, 0, 0)", pad=[0] * 8)
    yield usual.refused("pad is (-5, 8)", pad=[-5, 8], out=output(2, 3, 7))


def _reflection_pad(self, padding):
    return np.pad(self, [(0, 0)] * (self.ndim - 1) + [padding], "reflect")


@record("aclnnReflectionPad1d", _reflection_pad, EXACT)
def reflection_pad():
    usual = sample("a batch", self=normal(2, 3, 4), padding=[3, 2], out=output(2, 3, 9))
    yield from of_any_type(usual)
    yield usual.but("one side", self=normal(3, 4), padding=[1, 0], out=output(3, 5))
    yield usual.but("empty", self=normal(0, 3, 4), out=output(0, 3, 9))
    for padding in (4, 1), (-1, 2), (1,):
        yield usual.refused(f"padding is {padding}", padding=padding)
    yield usual.refused("self has shape (4,)", self=normal(4))
