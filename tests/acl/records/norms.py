import numpy as np
from acl.records.record import SUMMED, integers, normal, output, record, sample
from support import F16


def _normalized(x, axes, eps):
    mean, rstd = x.mean(axes, keepdims=True), 1 / np.sqrt(x.var(axes, keepdims=True) + eps)
    return (x - mean) * rstd, mean, rstd


def _layer_norm(self, normalizedShape, weight, bias, eps):
    y, mean, rstd = _normalized(self, tuple(range(-len(normalizedShape), 0)), eps)
    return y * (1 if weight is None else weight) + (0 if bias is None else bias), mean, rstd


@record("aclnnLayerNorm", _layer_norm, SUMMED)
def layer_norm():
    bare = sample(
        "as llama.cpp calls it",
        self=normal(2, 3, 8),
        normalizedShape=[8],
        eps=0.25,
        out=output(2, 3, 8),
    )
    statistics = {"meanOptional": output(2, 3, 1), "rstdOptional": output(2, 3, 1)}
    usual = bare.but("in full", weightOptional=normal(8), biasOptional=normal(8), **statistics)
    yield from (usual, bare)
    yield usual.but("float16", self=normal(2, 3, 8, dtype=F16), out=output(2, 3, 8, dtype=F16))
    yield bare.but("two dimensions", normalizedShape=[3, 8], biasOptional=normal(3, 8))
    yield bare.but("empty", self=normal(0, 8), out=output(0, 8))
    for shape in (), (3,), (1, 2, 3, 8):
        yield bare.refused(f"normalizedShape is {shape}", normalizedShape=shape)
    yield usual.refused("weightOptional has shape (1,)", weightOptional=normal(1))
    yield usual.refused("biasOptional has shape (3, 8)", biasOptional=normal(3, 8))
    yield usual.refused("eps is -1", eps=-1.0)
    yield usual.refused("self is int32", self=integers(2, 3, 8, dtype="int32"))
    yield usual.refused("meanOptional has shape (6,)", meanOptional=output(6))


def _group_norm(self, gamma, beta, batchSize, channels, area, groups, eps):
    y, mean, rstd = _normalized(
        self.reshape(batchSize, groups, channels // groups, area), (2, 3), eps
    )
    y = y.reshape(batchSize, channels, area) * (1 if gamma is None else gamma[:, None])
    return y + (0 if beta is None else beta[:, None]), mean, rstd


@record("aclnnGroupNorm", _group_norm, SUMMED)
def group_norm():
    def images(count):
        tensors = {"self": normal(count, 6, 2, 5), "out": output(count, 6, 2, 5)}
        return tensors | {"batchSize": count, "mean": output(count, 3), "rstd": output(count, 3)}

    bare = sample("as llama.cpp calls it", **images(2), channels=6, area=10, groups=3, eps=0.25)
    usual = bare.but("in full", gammaOptional=normal(6), betaOptional=normal(6))
    yield from (usual, bare)
    yield usual.but("float16", self=normal(2, 6, 10, dtype=F16), out=output(2, 6, 10, dtype=F16))
    yield usual.but("empty", **images(0))
    for name, value in (
        ("batchSize", 1),
        ("channels", 3),
        ("area", 5),
        ("groups", 4),
        ("groups", 0),
        ("eps", -1),
    ):
        yield usual.refused(f"{name} is {value}", **{name: value})
    yield usual.refused("gammaOptional has shape (3,)", gammaOptional=normal(3))
    yield usual.refused("betaOptional has shape (1,)", betaOptional=normal(1))
    yield usual.refused("rstd has shape (3, 2)", rstd=output(3, 2))
