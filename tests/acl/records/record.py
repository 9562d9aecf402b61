"""What a record holds, and the data that samples are made of. Nothing here uses PyTorch."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from support import F32

# Tolerances: float32's share of the error, as a fraction of the result's largest magnitude.
EXACT, ELEMENTWISE, SUMMED = 0.0, 2.0**-22, 2.0**-18

RECORDS = {}
_random = np.random.default_rng()


@dataclass(frozen=True)
class Sample:
    """One call, with its arguments under their C names. A refusal's label is in its message."""

    label: str
    arguments: dict
    is_refused: bool = False
    product: str | None = None  # the one that refuses it; otherwise it computes

    def but(self, label, /, **changes):
        return Sample(label, {**self.arguments, **changes})

    def refused(self, words, /, **changes):
        return replace(self.but(words, **changes), is_refused=True)

    def limited(self, product, words, /, **changes):
        return replace(self.but(words, **changes), product=product)


def sample(label, /, **arguments):
    return Sample(label, arguments)


@dataclass(frozen=True)
class Record:
    name: str
    reference: Callable
    tolerance: float
    make_samples: Callable

    def samples(self):
        """The same values each time."""
        _random.bit_generator.state = np.random.PCG64(0).state
        return list(self.make_samples())


def record(name, reference, tolerance):
    """Decorates a function that yields samples. The first is the usual call, and computes.

    Args:
        reference: the formula in NumPy. It takes the arguments that it names, with or without
            Optional or Ref. Tensors come as float64 or int64 arrays. It returns an array, or a
            tuple with one for each output.
        tolerance: a float may be off by this much of its result's largest magnitude, beyond one
            rounding to the output's type. Integers must be exact.
    """

    def declare(make_samples):
        RECORDS[name] = Record(name, reference, tolerance, make_samples)
        return make_samples

    return declare


def in_place(samples):
    """Those samples of (self, ..., out) that make sense with selfRef for both."""
    for ordinary in samples:
        arguments = dict(ordinary.arguments)
        source, out = arguments.pop("self"), arguments.pop("out")
        is_alike = (source.shape, source.dtype) == (out.shape, out.dtype)
        if "out" not in ordinary.label.split() if ordinary.is_refused else is_alike:
            label = re.sub(r"\bself\b", "selfRef", ordinary.label)
            yield replace(ordinary, label=label, arguments={"selfRef": source, **arguments})


def record_both(name, reference, tolerance):
    """As `record`, for an operator and for its form in place."""

    def declare(make_samples):
        twin = name.replace("aclnn", "aclnnInplace")
        record(twin, reference, tolerance)(lambda: in_place(make_samples()))
        return record(name, reference, tolerance)(make_samples)

    return declare


def normal(*shape, dtype=F32):
    return np.asarray(_random.standard_normal(shape)).astype(dtype)


def uniform(lowest, highest, *shape, dtype=F32):
    return np.asarray(_random.uniform(lowest, highest, shape)).astype(dtype)


def integers(*shape, dtype, bound=100):
    """From -bound up to bound. They wrap in an unsigned type."""
    return np.asarray(_random.integers(-bound, bound, shape)).astype(dtype)


def output(*shape, dtype=F32):
    """Filled as aclrtMalloc fills memory, so that an element that is not written shows."""
    return np.full(shape, -1, f"i{np.dtype(dtype).itemsize}").view(dtype)
