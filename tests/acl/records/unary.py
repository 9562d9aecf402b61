import numpy as np
from acl.records.families import of_one_tensor
from acl.records.record import ELEMENTWISE, EXACT, output, record, record_both, sample

SPECIAL = np.float32([0, -1, np.inf, -np.inf, np.nan])


@record("aclnnAbs", lambda self: abs(self), EXACT)
@record("aclnnNeg", lambda self: -self, EXACT)
@record("aclnnSign", lambda self: 1 * (self > 0) - (self < 0), EXACT)
def exact():
    yield from of_one_tensor()
    yield sample("special values", self=SPECIAL, out=output(5))
    yield sample("long integers", self=np.int64([2**62 + 1, -(2**62) - 1]), out=np.int64([0, 0]))


@record("aclnnSqrt", lambda self: np.sqrt(self), ELEMENTWISE)
@record("aclnnLog", lambda self: np.log(self), ELEMENTWISE)
def of_positive_numbers():
    yield from of_one_tensor(gives_fractions=True, span=(0.01, 100))
    yield sample("special values", self=SPECIAL, out=output(5))


@record_both("aclnnExp", lambda self: np.exp(self), ELEMENTWISE)
def exp():
    # A test repeats the form in place, which must not overflow.
    yield from of_one_tensor(gives_fractions=True, span=(-4, 0.25))
    yield sample("special values", self=SPECIAL, out=output(5))


@record_both("aclnnSin", lambda self: np.sin(self), ELEMENTWISE)
@record_both("aclnnCos", lambda self: np.cos(self), ELEMENTWISE)
@record("aclnnTanh", lambda self: np.tanh(self), ELEMENTWISE)
def bounded():
    yield from of_one_tensor(gives_fractions=True)
    yield sample("special values", self=SPECIAL, out=output(5))
    yield sample("the angles of a long context", self=np.float32([1e5, 131071]), out=output(2))
