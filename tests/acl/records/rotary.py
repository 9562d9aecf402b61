import numpy as np
from acl.records.record import ELEMENTWISE, normal, output, record, sample
from support import F16


def _rotary(x, cos, sin, mode):
    half = x.shape[-1] // 2
    first, second = (
        (np.s_[..., 0::2], np.s_[..., 1::2]) if mode else (np.s_[..., :half], np.s_[..., half:])
    )
    turned = np.empty_like(x)
    turned[first], turned[second] = -x[second], x[first]
    return x * cos + turned * sin


@record("aclnnRotaryPositionEmbedding", _rotary, ELEMENTWISE)
def rotary():
    def heads(length, width):
        tables = {name: normal(1, length, 1, width) for name in ("cos", "sin")}
        return tables | {"x": normal(2, length, 4, width), "out": output(2, length, 4, width)}

    yield (usual := sample("halves", **heads(3, 8), mode=0))
    yield usual.but("interleaved", mode=1)
    yield usual.but("float16", x=normal(2, 3, 4, 8, dtype=F16), out=output(2, 3, 4, 8, dtype=F16))
    yield usual.but("the widest of llama.cpp", **heads(1, 896))
    yield usual.but("empty", **heads(0, 8))
    yield usual.limited("a2", "x must have a last size of at most 896", **heads(1, 898))
    yield usual.refused("mode is 2", mode=2)
    yield usual.refused("x has shape (2, 3, 4, 7)", **heads(3, 7))
    yield usual.refused("sin has shape (1, 3, 1, 4)", sin=normal(1, 3, 1, 4))
