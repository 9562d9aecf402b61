"""Triton's arithmetic on npu tensors, against PyTorch's in each type."""

import math
import operator

import pytest
import torch

triton = pytest.importorskip("triton")
if triton.__version__ != "3.6.0":
    pytest.skip("the device refuses this Triton", allow_module_level=True)

import triton.language as tl  # noqa: E402
from triton.language.extra.cann import libdevice  # noqa: E402

FLOATS = [torch.bfloat16, torch.float16, torch.float32, torch.float64]
SIGNED = [torch.int8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint8, torch.uint16, torch.uint32, torch.uint64]
EIGHT_BITS = [torch.float8_e4m3fn, torch.float8_e5m2]
SPECIAL = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 1e-7]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def each(name, values):
    return pytest.mark.parametrize(name, values, ids=lambda v: getattr(v, "__name__", str(v)))


@pytest.fixture(autouse=True)
def every_type(monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")


@triton.jit
def apply(operands, out, FORMULA: tl.constexpr, SHAPE: tl.constexpr, COUNT: tl.constexpr):
    blocks = ()
    for i in tl.static_range(len(operands)):
        blocks += (tl.load(operands[i] + tl.arange(0, math.prod(SHAPE))).reshape(SHAPE),)
    result = FORMULA(*blocks)
    if len(result.shape) > 0:
        result = result.reshape(COUNT)
    tl.store(out + tl.arange(0, COUNT), result)


def check(formula, operands, expected, **tolerance):
    out = torch.empty_like(expected, device="npu", memory_format=torch.contiguous_format)
    given = tuple(operand.npu() for operand in operands)
    apply[(1,)](given, out, formula, tuple(operands[0].shape), out.numel())
    found = out.cpu()
    if expected.dtype in EIGHT_BITS:
        found, expected = found.float(), expected.float()
    torch.testing.assert_close(
        found, expected, equal_nan=True, **tolerance or {"rtol": 0, "atol": 0}
    )


def floats(dtype, count=2):
    """The first two operands hold each pair of special values."""
    pairs = torch.cartesian_prod(*[torch.tensor(SPECIAL)] * 2).T
    return [torch.cat([pairs[i % 2], torch.randn(192) * 4]).to(dtype) for i in range(count)]


def integers(dtype):
    return torch.randint(256, (256 * dtype.itemsize,), dtype=torch.uint8).view(dtype)


def exactly(formula, *operands, dtype=None):
    """With Python's integers, since PyTorch lacks most operators for unsigned types."""
    values = [formula(*row) for row in zip(*(x.tolist() for x in operands), strict=True)]
    if dtype:
        return torch.tensor(values, dtype=dtype)
    wrapped = [(value + 2**63) % 2**64 - 2**63 for value in values]
    return torch.tensor(wrapped).to(operands[0].dtype)


@each("dtype", FLOATS)
@each("op", [operator.add, operator.sub, operator.mul, operator.truediv, *COMPARISONS])
def test_float_operators(op, dtype):
    x, y = floats(dtype)
    check(op, [x, y], op(x, y))


NAN = tl.PropagateNan.ALL
FORMULAS = {
    "remainder": (operator.mod, torch.fmod),
    "negation": (operator.neg, torch.neg),
    "abs": (lambda x: tl.abs(x), torch.abs),
    "constant": (lambda x: x * 1.5 + 1, lambda x: x * 1.5 + 1),
    "full": (lambda x: x + tl.full([1], 0.3, x.dtype), lambda x: x + x.new_tensor(0.3)),
    "minimum": (lambda x, y: tl.minimum(x, y), torch.fmin),
    "maximum": (lambda x, y: tl.maximum(x, y), torch.fmax),
    "minimum with NaN": (lambda x, y: tl.minimum(x, y, NAN), torch.minimum),
    "maximum with NaN": (lambda x, y: tl.maximum(x, y, NAN), torch.maximum),
    "clamp": (lambda x: tl.clamp(x, -1.0, 2.0), lambda x: x.nan_to_num(-1).clamp(-1, 2)),
    "clamp with NaN": (lambda x: tl.clamp(x, -1.0, 2.0, NAN), lambda x: x.clamp(-1, 2)),
    "where": (
        lambda x, y: tl.where((x < y) & (y > 0), x, y),
        lambda x, y: torch.where((x < y) & (y > 0), x, y),
    ),
    "fma": (
        lambda x, y: tl.fma(x, y, x),
        lambda x, y: (x.double() * y.double() + x.double()).to(x.dtype),
    ),
}


@each("dtype", FLOATS)
@each("name", FORMULAS)
def test_float_formulas(name, dtype):
    formula, reference = FORMULAS[name]
    is_binary = name.startswith(("remainder", "m", "where", "fma"))
    operands = floats(dtype, 1 + is_binary)
    check(formula, operands, reference(*operands))


@each("dtype", FLOATS[2:])
@each("name", "exp exp2 log log2 sin cos sqrt rsqrt erf floor ceil sigmoid".split())  # noqa: SIM905
def test_functions(name, dtype):
    (x,) = floats(dtype, 1)
    formula = tl.sigmoid if name == "sigmoid" else lambda x: getattr(tl, name)(x)
    check(formula, [x], getattr(torch, name)(x), rtol=4 * torch.finfo(dtype).eps, atol=0)


def test_correctly_rounded_functions():
    x, y = floats(torch.float32)
    check(lambda x: tl.sqrt_rn(x), [x], x.double().sqrt().float())
    check(lambda x, y: tl.div_rn(x, y), [x, y], x / y)


@each("dtype", FLOATS)
def test_libdevice(dtype):
    references = {
        "rint": torch.round,
        "nearbyint": torch.round,
        "round": lambda x: (x + 0.5 * x.sign()).trunc(),
        "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3),
    }
    for name in libdevice._FORMULAS:
        plain = name[5:-1] if name.startswith("fast_") else name
        reference = references.get(plain) or getattr(torch, plain)
        operands = floats(dtype, 1 + (plain in ("hypot", "fmod", "copysign", "atan2", "pow")))
        expected = reference(*[operand.double() for operand in operands])
        if expected.is_floating_point():
            rtol = max(torch.finfo(dtype).eps, 1e-14)
            check(getattr(libdevice, name), operands, expected.to(dtype), rtol=rtol, atol=0)
        else:
            check(getattr(libdevice, name), operands, expected)


def quotient(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


@each("dtype", SIGNED + UNSIGNED)
def test_integers(dtype):
    x, y = integers(dtype), integers(dtype)
    for op in (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor):
        check(op, [x, y], exactly(op, x, y))
    for op in COMPARISONS:
        check(op, [x, y], exactly(op, x, y, dtype=torch.bool))
    for op in (operator.neg, operator.invert):
        check(op, [x], exactly(op, x))
    check(lambda x: tl.abs(x), [x], exactly(abs, x))
    check(lambda x, y: tl.minimum(x, y), [x, y], exactly(min, x, y))
    check(lambda x, y: tl.maximum(x, y), [x, y], exactly(max, x, y))
    divisor = exactly(lambda value: (value >> 4 * dtype.itemsize) or 1, y)
    check(operator.floordiv, [x, divisor], exactly(quotient, x, divisor))
    check(operator.mod, [x, divisor], exactly(lambda x, y: x - y * quotient(x, y), x, divisor))
    bits = 8 * dtype.itemsize
    shift = exactly(lambda value: value % bits, y)
    for op in (operator.lshift, operator.rshift):
        check(op, [x, shift], exactly(op, x, shift))
    if bits >= 32:
        high = exactly(lambda x, y: (x % 2**bits) * (y % 2**bits) >> bits, x, y)
        check(lambda x, y: tl.umulhi(x, y), [x, y], high)


def test_booleans():
    x, y = torch.randn(2, 64)
    for op, same in [(operator.add, operator.xor), (operator.sub, operator.xor)] + [
        (op, op) for op in (operator.and_, operator.or_, operator.xor, *COMPARISONS)
    ]:
        check(lambda x, y, op=op: op(x > 0, y > 0), [x, y], same(x > 0, y > 0))


@each("source", [*FLOATS, *SIGNED, *UNSIGNED, torch.bool])
def test_casts(source):
    """A store casts to the type of its pointer."""
    values = torch.rand(256, dtype=torch.float64) * 127
    for target in [*FLOATS, *SIGNED, *UNSIGNED, torch.bool]:
        is_signed = source.is_signed and target.is_signed
        x = (values - 63.5 * is_signed).to(source)
        formula = (lambda x: x.to(tl.int1)) if target == torch.bool else lambda x: x
        check(formula, [x], x.to(target))


@each("narrow", FLOATS[:2] + EIGHT_BITS)
def test_narrow_floats_round_to_nearest_even(narrow):
    codes = torch.arange(256**narrow.itemsize).to([torch.uint8, torch.int16][narrow.itemsize - 1])
    every = codes.view(narrow)
    check(lambda x: x, [every], every.float())
    finite = every.double()[every.double().isfinite()].sort().values
    ties = ((finite[1:] + finite[:-1]) / 2).float()
    for x in (ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0)):
        check(lambda x: x, [x], x.to(narrow))


def test_other_roundings():
    x = torch.randn(256)
    chopped = (x.view(torch.int32) >> 16).short().view(torch.bfloat16)
    check(lambda x: x.to(tl.bfloat16, "rtz"), [x], chopped)
    large = torch.tensor([1e6, -1e6])
    check(lambda x: x.to(tl.float8e4nv), [large], torch.tensor([448.0, -448.0]))
    check(lambda x: x.to(tl.int16, bitcast=True), [chopped], chopped.view(torch.int16))


@each("dtype", [*FLOATS, *EIGHT_BITS, torch.int8])
def test_dot(dtype):
    """The sums are exact in float32, but not in a narrower type."""
    x, y = torch.randint(-100, 100, (2, 32, 32)).to(dtype)
    wide = {torch.int8: tl.int32, torch.float64: tl.float64}.get(dtype, tl.float32)
    check(lambda x, y: tl.dot(x, y.T, out_dtype=wide), [x, y], x.double() @ y.double().T)


@triton.jit
def larger(a, b):
    return tl.where(a > b, a, b)


@each("dtype", [*FLOATS, *SIGNED, torch.uint8])
@each("axis", [0, -1])
def test_reductions_and_scans(axis, dtype):
    x = (torch.randint(-8 * dtype.is_signed, 8, (4, 8)) / 2).to(dtype)
    check(lambda x: x.sum(axis), [x], x.double().sum(axis))
    check(lambda x: x.sum(), [x], x.double().sum())
    check(lambda x: x.max(axis), [x], x.amax(axis))
    check(lambda x: x.min(axis, keep_dims=True), [x], x.amin(axis, keepdim=True))
    check(lambda x: x.argmax(axis), [x], x.argmax(axis))
    check(lambda x: x.argmin(axis), [x], x.argmin(axis))
    check(lambda x: x.reduce(axis, larger), [x], x.amax(axis))
    check(lambda x: x.cumsum(axis), [x], x.double().cumsum(axis))
    check(lambda x: x.cumsum(axis, True), [x], x.double().flip(axis).cumsum(axis).flip(axis))
    check(lambda x: x.associative_scan(axis, larger), [x], x.cummax(axis).values)
    factors = torch.where(x > 1, 2, 1).to(dtype)[:, :4].contiguous()
    check(lambda x: x.cumprod(axis), [factors], factors.double().cumprod(axis))
    check(tl.sort, [x], x.sort().values)


def test_histogram():
    x = torch.randint(-1, 10, (64,), dtype=torch.int32)
    check(lambda x: tl.histogram(x, 8), [x], x[(x >= 0) & (x < 8)].bincount(minlength=8))


@each("dtype", [*FLOATS, torch.int32, torch.int64])
def test_atomics(dtype):
    @triton.jit
    def gather(x, out, OP: tl.constexpr):
        lanes = tl.arange(0, 16)
        OP(out + lanes % 4, tl.load(x + lanes), lanes < 12)

    x = torch.randint(-9, 9, (4, 4)).to(dtype)
    cases = {tl.atomic_add: torch.sum}
    if dtype.itemsize > 2:
        cases |= {tl.atomic_max: torch.amax, tl.atomic_min: torch.amin}
    for op, reference in cases.items():
        out = torch.ones(4, dtype=dtype).npu()
        gather[(2,)](x.npu(), out, op)
        expected = reference(torch.cat([x[:3], x[:3], x.new_ones(1, 4)]), 0)
        assert out.tolist() == expected.tolist()
