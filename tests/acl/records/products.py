import numpy as np
from acl.records.record import EXACT, SUMMED, integers, normal, output, record, sample
from support import BF16, F16


def _matmul(self, mat2, cubeMathType):
    """With a cubeMathType of 2, no sample has a bfloat16 value that float16 lacks."""
    if cubeMathType == 2:
        self, mat2 = (x.astype(np.float16).astype(np.float64) for x in (self, mat2))
    return self @ mat2


def transposed(array):
    """The same values, with the strides that llama.cpp's weights have."""
    return array.swapaxes(-1, -2).copy().swapaxes(-1, -2)


def _of_matrices(*batch):
    usual = sample(
        "as llama.cpp calls it",
        self=normal(*batch, 3, 70),
        mat2=transposed(normal(*batch, 70, 5, dtype=F16)),
        out=output(*batch, 3, 5),
        cubeMathType=2,
    )
    yield usual
    for mode in range(4):
        yield usual.but(f"float32 in mode {mode}", mat2=normal(*batch, 70, 5), cubeMathType=mode)
    yield usual.but(
        "bfloat16 into float16",
        mat2=normal(*batch, 70, 5, dtype=BF16),
        out=output(*batch, 3, 5, dtype=F16),
        cubeMathType=0,
    )
    square = {name: normal(*batch, 6, 6) for name in ("self", "mat2")}
    yield usual.but("square", **square, out=output(*batch, 6, 6))
    yield usual.but("no rows", self=normal(*batch, 0, 70), out=output(*batch, 0, 5))
    yield usual.but("nothing to sum", self=normal(*batch, 3, 0), mat2=normal(*batch, 0, 5))
    yield usual.refused("mat2 has shape", mat2=normal(*batch, 69, 5))
    yield usual.refused("mat2 is int8", mat2=integers(*batch, 70, 5, dtype="i1"))
    yield usual.refused("out is int32", out=output(*batch, 3, 5, dtype="i4"))
    yield usual.refused("out has shape", out=output(*batch, 5, 3))
    yield usual.refused("cubeMathType is 4", cubeMathType=4)


@record("aclnnMm", _matmul, SUMMED)
def mm():
    usual, *others = _of_matrices()
    yield from (usual, *others)
    yield usual.refused("self has shape (1, 3, 70)", self=normal(1, 3, 70))


@record("aclnnBatchMatMul", _matmul, SUMMED)
def batch_matmul():
    usual, *others = _of_matrices(2)
    yield from (usual, *others)
    yield usual.but("one weight", mat2=normal(1, 70, 5))
    yield usual.but("one left operand", self=normal(1, 3, 70))
    yield usual.refused("mat2 has shape (3, 70, 5)", mat2=normal(3, 70, 5))
    yield usual.refused("mat2 has shape (70, 5)", mat2=normal(70, 5))


@record("aclnnMatmul", _matmul, SUMMED)
def matmul():
    usual, *others = _of_matrices(2, 4)
    yield from (usual, *others)
    yield usual.but("both broadcast", self=normal(2, 1, 3, 70), mat2=normal(4, 70, 5))
    yield usual.but("a vector on the left", self=normal(70), out=output(2, 4, 5))
    yield usual.but("a vector on the right", mat2=normal(70), out=output(2, 4, 3))
    yield usual.but("two vectors", self=normal(70), mat2=normal(70), out=output())
    yield usual.refused("mat2 has shape (69,)", mat2=normal(69))
    yield usual.refused("self has 0 dimensions", self=normal())


@record("aclnnMv", lambda self, vec, cubeMathType: _matmul(self, vec, cubeMathType), SUMMED)
def mv():
    tensors = {"self": normal(5, 70, dtype=F16), "vec": normal(70), "out": output(5)}
    usual = sample("mixed types", **tensors, cubeMathType=1)
    yield usual
    yield usual.but("in float16", self=normal(5, 70), cubeMathType=2)
    yield usual.but("empty", self=normal(0, 70), out=output(0))
    yield usual.refused("vec has shape (5,)", vec=normal(5))
    yield usual.refused("self has shape (70,)", self=normal(70))


@record("aclnnTransMatmulWeight", lambda weightRef: weightRef, EXACT)
def trans_matmul_weight():
    usual = sample("float16", weightRef=normal(5, 20, dtype=F16))
    yield usual
    yield usual.but("int8", weightRef=integers(2, 5, 20, dtype="i1"))
    yield usual.but("empty", weightRef=normal(0, 20))
    yield usual.refused("weightRef has 1 dimensions", weightRef=normal(20))
    yield usual.refused("weightRef is int32", weightRef=integers(5, 20, dtype="i4"))


def weight_quant(
    x, weight, antiquantScale, antiquantOffsetOptional, biasOptional, antiquantGroupSize
):
    def by_row(table):
        size = antiquantGroupSize
        return table.repeat(size, 0)[: x.shape[-1]] if size else table

    offset = 0 if antiquantOffsetOptional is None else by_row(antiquantOffsetOptional)
    bias = 0 if biasOptional is None else biasOptional
    return x @ ((weight + offset) * by_row(antiquantScale)) + bias


@record("aclnnWeightQuantBatchMatmulV2", weight_quant, SUMMED)
def weight_quant_batch_matmul():
    usual = sample(
        "as llama.cpp calls it",
        x=normal(3, 96, dtype=F16),
        weight=transposed(integers(96, 5, dtype="i1")),
        antiquantScale=transposed(normal(3, 5, dtype=F16)),
        antiquantGroupSize=32,
        y=output(3, 5, dtype=F16),
    )
    yield usual
    yield usual.but("by column", antiquantScale=normal(5, dtype=F16), antiquantGroupSize=0)
    yield usual.but("one scale", antiquantScale=normal(1, dtype=F16), antiquantGroupSize=0)
    yield usual.but("a short group", antiquantScale=normal(2, 5, dtype=F16), antiquantGroupSize=64)
    yield usual.but("an offset", antiquantOffsetOptional=normal(3, 5, dtype=F16))
    yield usual.but("a bias", biasOptional=normal(5, dtype=F16))
    yield usual.but("batches", x=normal(2, 3, 96, dtype=F16), y=output(2, 3, 5, dtype=F16))
    yield usual.but("empty", x=normal(0, 96, dtype=F16), y=output(0, 5, dtype=F16))
    yield usual.limited("a2", "x must be float16 or bfloat16", x=normal(3, 96), y=output(3, 5))
    yield usual.limited(
        "a2",
        "antiquantGroupSize must be a multiple of 32",
        antiquantScale=normal(2, 5, dtype=F16),
        antiquantGroupSize=48,
    )
    yield usual.refused("quantScaleOptional is given", quantScaleOptional=normal(5))
    yield usual.refused("quantOffsetOptional is given", quantOffsetOptional=normal(5))
    yield usual.refused("weight is float32", weight=normal(96, 5))
    yield usual.refused("weight has shape (95, 5)", weight=integers(95, 5, dtype="i1"))
    yield usual.refused("antiquantScale has shape (5, 3)", antiquantScale=normal(5, 3, dtype=F16))
    yield usual.refused("y is float32", y=output(3, 5))
