import numpy as np
from acl.records.record import SUMMED, integers, normal, output, record, sample, uniform
from support import F16


def _log_softmax(self, dim):
    shifted = self - self.max(dim, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))


@record("aclnnSoftmax", lambda self, dim: np.exp(_log_softmax(self, dim)), SUMMED)
@record("aclnnLogSoftmax", _log_softmax, SUMMED)
def softmax():
    usual = sample("rows", self=normal(3, 9), dim=-1, out=output(3, 9))
    yield usual
    yield usual.but("columns, into float16", dim=0, out=output(3, 9, dtype=F16))
    yield usual.but("large scores", self=1000 + normal(3, 9, dtype=F16))
    yield usual.but("masked", self=np.where(np.tri(3, 9, -1), normal(3, 9), -np.inf))
    yield usual.but("empty", self=normal(3, 0), out=output(3, 0))
    yield usual.refused("dim is 2", dim=2)
    yield usual.refused(
        "out is int8", self=integers(3, 9, dtype="i1"), out=output(3, 9, dtype="i1")
    )


def _cross_entropy(logits, labels):
    logarithms = _log_softmax(logits, 1)
    return -(labels * logarithms).sum(1), np.exp(logarithms) - labels


@record("aclnnSoftmaxCrossEntropyWithLogits", _cross_entropy, SUMMED)
def cross_entropy():
    def rows(count):
        inputs = {"logits": normal(count, 9), "labels": uniform(0, 0.2, count, 9)}
        return inputs | {"loss": output(count), "backprop": output(count, 9)}

    yield (usual := sample("soft labels", **rows(3)))
    yield usual.but("one-hot labels", logits=100 * normal(3, 9), labels=np.eye(3, 9, dtype=F16))
    yield usual.but("empty", **rows(0))
    yield usual.refused("labels has shape (9,)", labels=normal(9))
    yield usual.refused("logits has shape (1, 3, 9)", logits=normal(1, 3, 9))
    yield usual.refused("backprop is float16", backprop=output(3, 9, dtype=F16))
