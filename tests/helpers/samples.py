"""Awkward calls of every operator, for the rules that hold for all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from support import BF16, F16, F32, F64, FLOATS, QUANTIZED, normal, uniform

import foothill


@dataclass(frozen=True)
class Sample:
    function: Callable
    arrays: dict
    options: dict = field(default_factory=dict)
    batched: tuple = ()  # the arrays whose first axis is a batch

    def __call__(self, out=None):
        """Always takes and gives a list of outputs."""
        extra = {} if out is None else {"out": out if len(out) > 1 else out[0]}
        result = self.function(**self.arrays, **self.options, **extra)
        return list(result) if isinstance(result, tuple) else [result]

    def map(self, change, names=None):
        arrays = {
            k: change(v) if k in (names or self.arrays) else v for k, v in self.arrays.items()
        }
        return replace(self, arrays=arrays)

    def with_special_values(self):
        def sprinkle(array):
            rng, array = np.random.default_rng(array.size), array.copy()
            raw = array.view(f"u{array.itemsize}").reshape(-1)
            places = rng.integers(0, array.size, 8)
            array.reshape(-1)[places[:4]] = np.inf, -np.inf, -np.nan, -0.0
            raw[places[4:]] = 1, 3, np.iinfo(raw.dtype).max, bits_of_signalling_nan(array.dtype)
            return array

        return self.map(sprinkle, self.batched or list(self.arrays)[:1])


def bits_of_signalling_nan(dtype):
    return int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}")) + 1


def quant(shape, axes, dtype, output, **options):
    row = shape[-axes:]
    arrays = {
        "x1": normal(shape, dtype, 1),
        "x2": normal(shape, dtype, 2),
        "gamma": normal(row, dtype, 3),
        "beta": normal(row, dtype, 4),
        "scales1": uniform(row, 0.01, 0.05, F32, 5),
        "zero_points1": uniform(row, -9, 9, np.int32, 6),
        "scales2": uniform(row, 0.5, 3, dtype, 7),
    }
    return Sample(foothill.add_rms_norm_quant, arrays, {"dtype": output, **options}, ("x1", "x2"))


def upsample(shape, size, dtype, layout, forward):
    function, source, sizes = (
        (foothill.upsample_nearest3d, "x", "output_size")
        if forward
        else (foothill.upsample_nearest3d_backward, "grad_out", "input_size")
    )
    return Sample(
        function, {source: normal(shape, dtype)}, {sizes: size, "layout": layout}, (source,)
    )


def segsum_backward(shape, dtype):
    arrays = {"grad_output": normal(shape, dtype), "output": uniform(shape, 0, 1, dtype, 1)}
    return Sample(foothill.exp_segsum_backward, arrays, {}, tuple(arrays))


def _samples():
    for index, output in enumerate(QUANTIZED):
        dtype = FLOATS[index % 3]
        yield f"quant {output}", quant((3, 67, 531), 1, dtype, output)
        yield f"quant stepwise {output}", quant((70, 3, 7), 2, dtype, output, rounding="stepwise")
    yield "quant wide", quant((3, 40_003), 1, BF16, "int8", div_mode=False)
    for dtype in (F16, BF16, F32, F64):
        for layout, large, small in [
            ("NCDHW", (3, 5, 9, 23, 85), (3, 5, 4, 25, 37)),
            ("NDHWC", (3, 9, 23, 21, 19), (3, 4, 25, 8, 19)),
        ]:
            spatial = slice(2, 5) if layout == "NCDHW" else slice(1, 4)
            yield f"pool {dtype} {layout}", upsample(large, small[spatial], dtype, layout, False)
            yield f"upsample {dtype} {layout}", upsample(small, large[spatial], dtype, layout, True)
    yield "pool by two", upsample((2, 3, 4, 6, 70), (2, 3, 35), BF16, "NCDHW", False)
    yield "upsample by two", upsample((2, 3, 2, 3, 35), (4, 6, 70), F32, "NCDHW", True)
    yield "pool long lines", upsample((2, 1, 2, 3, 7001), (1, 2, 1300), F32, "NCDHW", False)
    yield "pool three channels", upsample((2, 2, 3, 901, 3), (1, 2, 450), BF16, "NDHWC", False)
    for dtype in FLOATS:
        x = uniform((3, 9, 83), -2, 0.1, dtype)
        yield f"segsum {dtype}", Sample(foothill.exp_segsum, {"x": x}, {}, ("x",))
        yield f"segsum backward {dtype}", segsum_backward((3, 9, 83, 83), dtype)
    yield "segsum backward short", segsum_backward((5, 3, 3), F32)
    yield "segsum in panels", Sample(foothill.exp_segsum, {"x": uniform((2, 1030), -0.1, 0, F16)})
    yield "segsum backward in panels", segsum_backward((2, 1030, 1030), F16)
    yield "norm narrow rows", Sample(foothill.norm, {"a": normal((3, 70, 7))}, {}, ("a",))
    yield "norm rows", Sample(foothill.norm, {"a": normal((3, 70, 1031))}, {}, ("a",))
    yield "norm columns", Sample(foothill.norm, {"a": normal((3, 1031, 70))}, {"axis": 1}, ("a",))
    yield "norm long", Sample(foothill.norm, {"a": normal((2, 200_003))}, {}, ("a",))
    yield "normf", Sample(foothill.normf, {"a": normal(200_003)}, {"n": 200_003})
    lengths = uniform((7, 11), -5, 200_003, np.int64)
    yield "normf prefixes", Sample(foothill.normf, {"a": normal(200_003), "n": lengths})
    yield "encode", Sample(foothill.hifloat8.encode, {"x": normal((301, 203))}, {}, ("x",))


SAMPLES = dict(_samples())
WITHOUT_OUT = (foothill.normf, foothill.hifloat8.encode)


def each_sample(keep=lambda sample: True):
    chosen = {name: sample for name, sample in SAMPLES.items() if keep(sample)}
    return pytest.mark.parametrize("sample", chosen.values(), ids=chosen)


each_sample_with_out = each_sample(lambda sample: sample.function not in WITHOUT_OUT)
