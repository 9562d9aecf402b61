import numpy as np
from acl.records.record import SUMMED, normal, output, record, sample
from support import BF16, F16


def _rms_norm(x, gamma, eps):
    rstd = 1 / np.sqrt((x * x).mean(tuple(range(-gamma.ndim, 0)), keepdims=True) + eps)
    return x * rstd * gamma, rstd


@record("aclnnRmsNorm", _rms_norm, SUMMED)
def rms_norm():
    tensors = {"x": normal(2, 3, 24), "gamma": normal(24), "y": output(2, 3, 24)}
    usual = sample("as llama.cpp calls it", **tensors, eps=1e-5, rstd=output(2, 3))
    yield usual
    yield usual.but("two dimensions", gamma=normal(3, 24), eps=0.5, rstd=output(2, 1, 1))
    for dtype in (F16, BF16):
        yield usual.but(
            dtype.name, x=normal(2, 3, 24, dtype=dtype), y=output(2, 3, 24, dtype=dtype)
        )
    yield usual.but("empty", x=normal(0, 24), y=output(0, 24), rstd=output(0))
    yield usual.limited("a2", "gamma must have the type of x", gamma=normal(24, dtype=F16))
    yield usual.refused("gamma has shape (5,)", gamma=normal(5))
    yield usual.refused("eps is -1", eps=-1.0)
    yield usual.refused("y is float16", y=output(2, 3, 24, dtype=F16))
    yield usual.refused("rstd is float16", rstd=output(2, 3, dtype=F16))
    yield usual.refused("rstd has shape (6,)", rstd=output(6))


def _add_rms_norm(x1, x2, gamma, eps):
    return *_rms_norm(x1 + x2, gamma, eps), x1 + x2


@record("aclnnAddRmsNorm", _add_rms_norm, SUMMED)
def add_rms_norm():
    def rows(count):
        inputs = {"x1": normal(count, 3, 24), "x2": normal(count, 3, 24), "gamma": normal(24)}
        outputs = {name: output(count, 3, 24) for name in ("y", "x")}
        return inputs | outputs | {"rstd": output(count, 3, 1)}

    yield (usual := sample("as llama.cpp calls it", **rows(2), eps=0.25))
    yield usual.limited("a2", "x1 must not be empty", **rows(0))
    yield usual.limited("a2", "x1 and gamma must share a type", gamma=normal(24, dtype=F16))
    yield usual.refused("x2 has shape (24,)", x2=normal(24))
    yield usual.refused("eps is -1", eps=-1.0)
    yield usual.refused("x is float16", x=output(2, 3, 24, dtype=F16))
