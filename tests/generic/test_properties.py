"""Any shape, strides, type, values and product: a call is right, or is cleanly refused."""

import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import (
    BF16,
    F32,
    F64,
    FLOATS,
    GUARD,
    GUARDED_LAYOUTS,
    LAYOUTS,
    QUANTIZED,
    accuracy,
    assert_guards_intact,
    assert_same_bytes,
    bits,
    laid_out,
    normal,
)

import foothill
from foothill.backends.cpu import settings
from foothill.catalog import RECORDS
from foothill.core import products

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 6e-8, -1e-39, 1e-45, 65504.0, -3e12]
floats = st.sampled_from(FLOATS)
batches = st.lists(st.sampled_from([1, 2, 3, 5, 1, 2, 3, 0]), max_size=3).map(tuple)


def sizes(*large):
    """Around the ends of vectors, and past where a kernel changes its method."""
    return st.integers(1, 70) | st.sampled_from([1, 15, 16, 17, 32, 33, *large])


def array(draw, shape, dtype, special=SPECIAL, change=lambda values: values):
    values = change(normal(shape, F64, draw(st.integers(0, 99))))
    for value in draw(st.lists(st.sampled_from(special), max_size=3)) if values.size else []:
        values.flat[draw(st.integers(0, values.size - 1))] = value
    with np.errstate(over="ignore"):
        view = laid_out(values.astype(dtype), draw(st.sampled_from(list(LAYOUTS))))
    if view.size and draw(st.integers(0, 7)) == 7:
        return np.broadcast_to(view.take([0], draw(st.integers(0, view.ndim - 1))), shape)
    return view


def spoiled(draw, arguments):
    """One array gets another type or shape, which may or may not be acceptable."""
    name = draw(st.sampled_from([k for k, v in arguments.items() if isinstance(v, np.ndarray)]))
    value = np.nan_to_num(arguments[name].astype(F32)).clip(-99, 99)
    forms = [value.astype(dtype) for dtype in (F64, BF16, "int32", ">f4")]
    forms += [value[None], value[..., 1:], value.T, value.ravel(), None]
    return name, {**arguments, name: draw(st.sampled_from(forms))}


def blames(message, culprit, operator):
    """Other arguments are measured against the first, so its fault may show as one of theirs."""
    if culprit == RECORDS[operator].operator.data[0]:
        return re.search(rf"\b({culprit}|out|scales|axis is|n (is|holds))\b", message)
    # The scales and zero points are measured against gamma, and against each other.
    return culprit in message or (culprit == "scales2" and "second scales" in message)


def check(draw, name, arguments, takes_out=True, has_clause=True):
    function, reference = getattr(foothill, name), getattr(foothill.reference, name)
    settings.set_isa("baseline")
    foothill.set_num_threads(1)
    before = {k: v.copy() for k, v in arguments.items() if isinstance(v, np.ndarray)}
    expected = function(**{**arguments, **before})
    settings.set_isa(draw(st.sampled_from(settings.supported_isas()[::-1])))
    foothill.set_num_threads(draw(st.integers(1, 4)))
    assert not has_clause or getattr(accuracy, name)(expected, **arguments).passed

    def guarded(result):
        layout = draw(st.sampled_from(list(GUARDED_LAYOUTS)))
        return None if result is None else GUARDED_LAYOUTS[layout](result.shape, result.dtype)

    many = isinstance(expected, tuple)
    outs = [guarded(result) for result in (expected if many else [expected])] if takes_out else []
    is_spoiled = draw(st.integers(0, 3)) == 3
    culprit, arguments = spoiled(draw, arguments) if is_spoiled else (None, arguments)
    product = draw(st.none() | st.sampled_from(list(products.PRODUCTS)))
    before = {k: v.copy() for k, v in arguments.items() if isinstance(v, np.ndarray)}
    try:
        with foothill.product(product):
            extra = {"out": outs if many else outs[0]} if outs else {}
            actual = function(**arguments, **extra)
    except foothill.AclError as refusal:
        code, message = refusal.code, str(refusal)
        assert f"product {product}" in message or (is_spoiled and blames(message, culprit, name))
        assert code == (
            161001 if "is missing" in message and arguments[culprit] is None else 161002
        )
        assert all(
            (bits(out).tobytes() == bytes([GUARD]) * out.nbytes) for out in filter(_given, outs)
        )
    else:
        if not is_spoiled:
            assert_same_bytes(actual, expected)
        elif has_clause:
            reference(**arguments)
            assert getattr(accuracy, name)(actual, **arguments).passed
    for out in filter(_given, outs):
        assert_guards_intact(out)
    assert all(arguments[key].tobytes() == value.tobytes() for key, value in before.items())
    return expected


def _given(out):
    return out is not None


@given(st.data())
def test_add_rms_norm_quant(data):
    draw, dtype = data.draw, data.draw(floats)
    row = (*draw(st.lists(st.integers(2, 3), max_size=1)), draw(sizes(255, 257, 530, 1100, 16500)))
    shape = (*draw(batches), *row)
    size = draw(st.sampled_from([1, 1, 1e-30, 1e30] if dtype != np.float16 else [1, 1e-4]))
    arguments = {
        "x1": array(draw, shape, dtype, [0.0, np.inf, np.nan], lambda x: x * size),
        "x2": array(draw, shape, dtype, [-0.0, -np.inf], lambda x: x * size),
        "gamma": array(draw, row, dtype, [0.0, np.inf, np.nan, 65504]),
        "beta": array(draw, row, dtype, [0.0, np.nan]) if draw(st.booleans()) else None,
        "epsilon": draw(st.sampled_from([1e-6, 0, 1])) * size**2,
        "div_mode": draw(st.booleans()),
        "dtype": draw(st.sampled_from(list(QUANTIZED))),
        "rounding": draw(st.sampled_from(["fused", "fused", "stepwise"])),
    }
    parameter_shape = draw(st.sampled_from([row, row[-1:], (1,)]))
    types = draw(st.sampled_from([(F32, np.int32), (F32, F32), (dtype, dtype)]))
    for index in "12"[: draw(st.integers(1, 2))]:
        scales = array(
            draw, parameter_shape, types[0], [-1, 1e-3, np.inf], lambda x: 0.01 + x * x / 20
        )
        arguments[f"scales{index}"] = scales
        if draw(st.booleans()):
            arguments[f"zero_points{index}"] = array(
                draw, parameter_shape, types[1], [0, 127], lambda x: 9 * x
            )
    is_fused = arguments["rounding"] == "fused"
    results = check(draw, "add_rms_norm_quant", arguments, has_clause=is_fused)
    if not is_fused:  # the clause is a rate
        expected = foothill.reference.add_rms_norm_quant(**arguments)
        assert_same_bytes(results[2], expected[2])
        for codes, wanted in zip(filter(_given, results[:2]), expected, strict=False):
            assert (bits(codes) != bits(wanted)).sum() <= 2 + codes.size // 1000
    residual = laid_out(arguments["x1"], draw(st.sampled_from(list(LAYOUTS))))
    in_place = foothill.add_rms_norm_quant(
        **{**arguments, "x1": residual}, out=(None, None, residual)
    )
    assert_same_bytes(in_place, results)


@given(st.data())
def test_rms_norm(data):
    draw, dtype = data.draw, data.draw(floats)
    row = (*draw(st.lists(st.integers(2, 3), max_size=1)), draw(sizes(255, 257, 1100, 16500)))
    x = array(draw, (*draw(batches), *row), dtype, [0.0, np.inf, np.nan, 6e-8])
    gamma = array(draw, row, draw(floats), [0.0, np.inf, np.nan, 65504])
    check(
        draw, "rms_norm", {"x": x, "gamma": gamma, "epsilon": draw(st.sampled_from([1e-6, 0, 1]))}
    )


@given(st.data(), st.booleans())
def test_upsample_nearest3d(data, forward):
    draw, layout = data.draw, data.draw(st.sampled_from(["NCDHW", "NDHWC"]))
    small = draw(st.integers(1, 4)), draw(st.integers(1, 9)), draw(sizes(300, 1100))
    ratios = st.sampled_from([2, 2, 2, 1, 1.5, 2.3, 3, 5.1, 0.5, 0.7])
    scales = [max(draw(ratios), 1 / size + 1e-9) for size in small]
    large = tuple(int(size * scale) for size, scale in zip(small, scales, strict=True))
    n, c = draw(st.sampled_from([1, 2, 1, 0])), draw(st.sampled_from([1, 2, 3, 4, 5, 16, 19]))
    c = c if small[2] < 100 else min(c, 3)
    spatial = small if forward else large
    shape = (n, c, *spatial) if layout == "NCDHW" else (n, *spatial, c)
    source = array(draw, shape, draw(st.sampled_from([*FLOATS, F64])))
    options = {"layout": layout, "scales": draw(st.sampled_from([None, scales]))}
    if forward:
        check(draw, "upsample_nearest3d", {"x": source, "output_size": large, **options})
    else:
        arguments = {"grad_out": source, "input_size": small, **options}
        check(draw, "upsample_nearest3d_backward", arguments)


def segsum_shape(draw):
    length = draw(sizes(0, 130, 515, 1030))
    return (
        (*draw(batches), length) if length < 100 else (1, 1, 1, length)[draw(st.integers(0, 3)) :]
    )


@given(st.data())
def test_exp_segsum(data):
    special = [0.0, -np.inf, np.inf, np.nan, -200, 60, 1e-39]
    x = array(data.draw, segsum_shape(data.draw), data.draw(floats), special, lambda x: x - 0.5)
    check(data.draw, "exp_segsum", {"x": x})


@given(st.data())
def test_exp_segsum_backward(data):
    draw, dtype, shape = data.draw, data.draw(floats), segsum_shape(data.draw)
    shape, size = (*shape, shape[-1]), draw(st.sampled_from([1, 1, 1e-38]))
    grad_output = array(draw, shape, dtype)
    output = array(draw, shape, dtype, change=lambda x: x * size)
    check(draw, "exp_segsum_backward", {"grad_output": grad_output, "output": output})


@given(st.data())
def test_norm(data):
    draw = data.draw
    shape = (*draw(batches), draw(sizes(0, 256, 1023, 1024, 3000)))
    arguments = {"a": array(draw, shape, F32, [*SPECIAL, 3e38])}
    check(
        draw, "norm", {**arguments, "axis": draw(st.integers(-len(shape), len(shape) - 1))}, False
    )


@given(st.data())
def test_normf(data):
    draw, length = data.draw, data.draw(sizes(1023, 1024, 1025, 70_000))
    lengths = st.integers(-2, length)
    n = draw(lengths | st.lists(lengths, min_size=1, max_size=9).map(np.array))
    check(draw, "normf", {"n": n, "a": array(draw, (length,), F32, [*SPECIAL, 3e38])}, False)
