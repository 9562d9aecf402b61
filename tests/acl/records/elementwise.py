import numpy as np
from acl.records.families import of_one_tensor, of_two_tensors
from acl.records.record import (
    ELEMENTWISE,
    in_place,
    integers,
    normal,
    output,
    record,
    record_both,
    sample,
    uniform,
)
from support import F16


@record_both("aclnnSub", lambda self, other, alpha: self - alpha * other, ELEMENTWISE)
@record_both("aclnnAdd", lambda self, other, alpha: self + alpha * other, ELEMENTWISE)
def add_or_sub():
    # llama.cpp's alpha is a float, even beside integers.
    yield from of_two_tensors(alpha=3.0)
    usual = next(of_two_tensors(alpha=-0.25))
    yield usual.but("a fraction for alpha")
    ones = np.ones(4, np.int64)
    whole = usual.but("a long alpha", self=ones, other=ones, alpha=2**60 + 1, out=ones * 0)
    yield whole
    yield whole.refused("alpha is 0.5", alpha=0.5)
    yield whole.refused("alpha is nan", alpha=np.nan)


@record_both("aclnnMul", lambda self, other: self * other, ELEMENTWISE)
def mul():
    yield from of_two_tensors()
    special = np.array([np.inf, np.nan, 0, 6e4], F16)
    yield sample("past float16's range", self=special, other=special[[2, 3, 3, 3]], out=output(4))


@record_both("aclnnDiv", lambda self, other: self / other, ELEMENTWISE)
def div():
    yield from of_two_tensors(gives_fractions=True)
    yield sample("by zero", self=np.float32([1, -1, 0]), other=np.float32([0]), out=output(3))


@record("aclnnInplaceAdds", lambda self, other, alpha: self + alpha * other, ELEMENTWISE)
@record("aclnnInplaceSubs", lambda self, other, alpha: self - alpha * other, ELEMENTWISE)
def add_or_sub_a_scalar():
    yield from in_place(of_one_tensor(other=3.0, alpha=-2.0))
    usual = sample("fractions", selfRef=normal(4), other=0.75, alpha=0.5)
    yield usual
    yield usual.refused("other is 0.75", selfRef=integers(4, dtype="int32"), alpha=2)


@record_both("aclnnMuls", lambda self, other: self * other, ELEMENTWISE)
def mul_by_a_scalar():
    yield from of_one_tensor(other=-3.0)
    usual = sample("a fraction", self=normal(4), other=0.1, out=output(4))
    yield usual
    yield usual.refused("other is 0.1", self=integers(4, dtype="int8"), out=output(4, dtype="int8"))


@record("aclnnInplaceDivs", lambda self, other: self / other, ELEMENTWISE)
def div_by_a_scalar():
    yield from in_place(of_one_tensor(gives_fractions=True, other=-3.0))
    yield sample("by zero", selfRef=np.float32([1, -1, 0]), other=0)
    yield sample("", selfRef=integers(4, dtype="int32"), other=2).refused("selfRef is int32")


@record("aclnnInplacePowTensorTensor", lambda self, exponent: self**exponent, ELEMENTWISE)
def power():
    usual = sample("a matrix", selfRef=uniform(0.5, 1.5, 3, 5), exponent=uniform(-2, 2, 3, 5))
    yield usual
    yield usual.but("whole powers", selfRef=normal(3, 5), exponent=np.int32([0, 1, 2, 3, -1]))
    yield usual.but("negative bases", selfRef=-uniform(1, 2, 3, 5, dtype=F16))
    yield usual.but("empty", selfRef=normal(0, 3, 5))
    yield usual.refused("selfRef has shape (5,)", selfRef=normal(5))
    yield usual.refused("exponent has shape (3,)", exponent=normal(3))


@record("aclnnPowScalarTensor", lambda self, exponent: float(self) ** exponent, ELEMENTWISE)
def power_of_a_scalar():
    usual = sample("ALiBi's slopes", self=0.75, exponent=uniform(1, 8, 6), out=output(6))
    yield usual
    yield usual.but("float16", exponent=normal(6, dtype=F16), out=output(6, dtype=F16))
    yield usual.but("integers", self=-2, exponent=np.arange(-2, 4))
    yield usual.but("empty", exponent=normal(0), out=output(0))
    yield usual.refused("out has shape (5,)", out=output(5))
    yield usual.refused("out is int64", self=2, exponent=np.arange(6), out=output(6, dtype="i8"))
