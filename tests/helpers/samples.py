"""The records' sample calls and refusals, in a form that a test can vary and run."""

import inspect
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from kernel_records import RECORDS
from kernel_records.record import KernelRecord
from support import thorough

from foothill.core import tensor


@dataclass(frozen=True)
class Sample:
    record: KernelRecord
    arrays: dict
    options: dict = field(default_factory=dict)

    @classmethod
    def of(cls, record, arguments):
        arrays = {
            name: value
            for name, value in arguments.items()
            if name in record.operator.inputs and isinstance(value, np.ndarray)
        }
        return cls(record, arrays, {k: v for k, v in arguments.items() if k not in arrays})

    def __call__(self, out=None, function=None):
        """Always takes a list with an entry for each output, and gives one of those written."""
        extra = {} if out is None else {"out": self._as_out(out)}
        return written((function or self.function)(**self.arrays, **self.options, **extra))

    def _as_out(self, out):
        names = self.record.operator.outputs
        if len(out) < len(names):
            given = iter(out)
            out = [next(given) if self.declared().writes(name) else None for name in names]
        return out if len(out) > 1 else out[0]

    @property
    def function(self):
        return self.record.function

    @property
    def takes_out(self):
        return "out" in inspect.signature(self.function).parameters

    @property
    def data(self):
        return self.record.operator.data

    def declared(self):
        """The call as its operator's declaration sees it."""
        defaults = {n: p.default for n, p in inspect.signature(self.function).parameters.items()}
        specs = {
            name: tensor.Spec(name, "", tuple(array.shape), ())
            for name, array in self.arrays.items()
        }
        operator, values = self.record.operator, defaults | self.options
        for name, argument in operator.arguments.items():
            if name not in operator.inputs and values.get(name) is not None:
                values[name] = argument.read(name, values[name])
        return operator(values | specs)

    @property
    def is_batched(self):
        """Whether the first axis of its data is a batch."""
        return 0 in self.declared().batch_axes()

    def verdict(self, results):
        """The accuracy clause's, on the results that this sample's call gave."""
        return self.record.accuracy(self._as_out(results), **self.arrays, **self.options)

    def map(self, change, names=None):
        arrays = {
            k: change(v) if k in (names or self.arrays) else v for k, v in self.arrays.items()
        }
        return replace(self, arrays=arrays)

    def with_special_values(self):
        def sprinkle(array):
            if array.dtype.kind in "iu":
                return array
            rng, array = np.random.default_rng(array.size), array.copy()
            raw = array.view(f"u{array.itemsize}").reshape(-1)
            places = rng.integers(0, array.size, 8)
            array.reshape(-1)[places[:4]] = np.inf, -np.inf, -np.nan, -0.0
            raw[places[4:]] = 1, 3, np.iinfo(raw.dtype).max, bits_of_signalling_nan(array.dtype)
            return array

        return self.map(sprinkle, self.data)


def written(results):
    return [
        result
        for result in (results if isinstance(results, tuple) else [results])
        if result is not None
    ]


def bits_of_signalling_nan(dtype):
    return int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}")) + 1


def _gathered(samples_of):
    return {
        f"{record.name} {name}": Sample.of(record, arguments)
        for record in RECORDS.values()
        for name, arguments in samples_of(record)
    }


def small_samples(size):
    return _gathered(lambda record: record.small_samples(size))


SAMPLES, SMALL_SAMPLES = _gathered(lambda record: record.samples()), small_samples(3)


def first_of_each(samples):
    """In CI, the slowest checks take each record's first sample."""
    firsts = {sample.record.name: name for name, sample in reversed(samples.items())}.values()
    return thorough(samples, {name: sample for name, sample in samples.items() if name in firsts})


def each_sample(keep=lambda sample: True, among=SAMPLES):
    chosen = {name: sample for name, sample in among.items() if keep(sample)}
    return pytest.mark.parametrize("sample", chosen.values(), ids=chosen)


def each_small_sample(keep=lambda sample: True):
    return each_sample(keep, SMALL_SAMPLES)


each_sample_with_out = each_sample(lambda sample: sample.takes_out)


def each_refusal(keep=lambda sample: True, step=1):
    cases = [
        pytest.param(
            sample,
            refusal,
            id=f"{record.name} {' '.join(refusal.words)}",
            marks=[pytest.mark.cpu_only] * refusal.reads_values,
        )
        for record in RECORDS.values()
        for refusal in list(record.refusals())[::step]
        if keep(sample := Sample.of(record, refusal.arguments))
    ]
    return pytest.mark.parametrize(("sample", "refusal"), cases)
