import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import BF16, F16, F32, FLOATS, QUANTIZED, assert_same_bytes, normal, refused

import foothill
from foothill import add_rms_norm_quant, product
from foothill.core import violations

I32 = np.dtype(np.int32)


def quantize(x=F16, scale=F32, zero_point=I32, width=32, **options):
    row = np.ones(width, x)
    return add_rms_norm_quant(row, row, row, row.astype(scale), row.astype(zero_point), **options)


def accepts(call):
    try:
        call()
    except foothill.AclError:
        return False
    return True


VOLUME, SQUARES = normal((1, 1, 2, 2, 2)), normal((1, 1, 2, 2))
CALLS = [
    [quantize],
    [
        lambda: foothill.upsample_nearest3d_backward(VOLUME, (1, 1, 1), scales=2),
        lambda: foothill.upsample_nearest3d(VOLUME, 4),
    ],
    [
        lambda: foothill.exp_segsum_backward(SQUARES, SQUARES),
        lambda: foothill.exp_segsum(SQUARES),
    ],
    [lambda: foothill.normf(1, [1]), lambda: foothill.normf([1], [1]), lambda: foothill.norm([1])],
]
NO, UNLISTED = "does not support", "not listed"


@pytest.mark.parametrize(
    ("name", "answers"),
    {
        "950": (None, None, UNLISTED, UNLISTED),
        "350": (UNLISTED, UNLISTED, UNLISTED, None),
        "A3": (None, None, None, NO),
        "a2": (None, None, None, NO),
        "Inference": (None, NO, NO, NO),
        "training": (NO, None, NO, NO),
        "200I": (NO, NO, NO, NO),
    }.items(),
)
def test_which_product_runs_what(name, answers):
    with product(name):
        for calls, answer in zip(CALLS, answers, strict=True):
            for call in calls:
                if answer is None:
                    call()
                else:
                    with refused(f"product {name.lower()}", answer):
                        call()


def accepted_rows(name):
    with product(name):
        rows = itertools.product(FLOATS, FLOATS, [I32, *FLOATS], QUANTIZED)
        return {row for row in rows if accepts(lambda row=row: quantize(*row[:3], dtype=row[3]))}


def test_type_rows():
    assert len(accepted_rows(None)) == 3 * 3 * 4 * 4
    assert len(accepted_rows("950")) == 28
    assert accepted_rows("inference") == {(F16, F32, I32, "int8")}
    atlas = {(F16, F32, I32, "int8"), (BF16, BF16, BF16, "int8")}
    assert accepted_rows("a2") == accepted_rows("a3") == atlas


def test_a_refusal_names_the_cause_and_who_accepts():
    with product("a2"), pytest.raises(foothill.AclError) as refusal:
        quantize(F16, F16, F16)
    assert str(refusal.value) == (
        "scales1 is float16; with float16 x1, product a2 needs float32 "
        "(product 950 accepts this call)"
    )


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("a2", {"div_mode": False}, ["div_mode", "950"]),
        ("a3", {"dtype": "hifloat8"}, ["dtype is hifloat8", "int8"]),
        ("inference", {"width": 31}, ["y1", "32 bytes"]),
        ("950", {"scales2": np.ones(32, F16)}, ["scales2 is float16"]),
        ("950", {"scales2": np.ones(1, F32)}, ["scales2 has shape (1,)"]),
        ("950", {"scales2": 1, "zero_points2": np.ones(32, F32)}, ["zero_points2", "int32"]),
    ],
)
def test_restrictions(name, options, words):
    quantize(**options)
    with product(name), refused(*words):
        quantize(**options)


def test_plain_freedoms_end_with_a_product():
    x = normal((3, 8), F16)
    with product("950"):
        with refused("gamma is float32"):
            add_rms_norm_quant(x, x, normal(8), 1)
        with refused("gamma has shape (1, 8)"):
            add_rms_norm_quant(x, x, x[:1], 1)
        with refused("grad_out", "empty"):
            foothill.upsample_nearest3d_backward(VOLUME[:0], (1, 1, 1))
    with product("a2"), refused("grad_output has 3 dimensions", "4 to 5"):
        foothill.exp_segsum_backward(SQUARES[0], SQUARES[0])


def test_the_32_byte_rule_covers_the_scales():
    x = normal((2, 8, 4), F16)
    with product("inference"):
        add_rms_norm_quant(x, x, x[0], normal((8, 4)))
        with refused("scales1", "16 bytes"):
            add_rms_norm_quant(x, x, x[0], normal(4))


def test_numbers_beta_and_rounding_are_never_refused():
    x = normal((2, 32), F16)
    with product("inference"):
        add_rms_norm_quant(x, x, x[0], 0.5, 1.5, scales2=2, beta=x[1], rounding="stepwise")


def test_environment_variable(monkeypatch):
    monkeypatch.setenv("FOOTHILL_PRODUCT", "TRAINING")
    assert not accepts(quantize)
    for name in (None, "a2"):
        with product(name):
            assert accepts(quantize)
    monkeypatch.setenv("FOOTHILL_PRODUCT", "910")
    with refused("FOOTHILL_PRODUCT", "'910'", "950, 350, a3, a2, inference, training or 200i"):
        quantize()


def test_unknown_name():
    with refused("'a4'", "a3, a2"), product("a4"):
        pass


def test_threads_and_tasks_keep_their_own_product():
    async def under(name):
        with product(name):
            await asyncio.sleep(0)
            return accepts(quantize)

    async def together():
        return await asyncio.gather(under("200i"), under("a2"))

    assert asyncio.run(together()) == [False, True]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with product("200i"):
            assert pool.submit(accepts, quantize).result()
    assert accepts(quantize)


def test_a_page_s_limits_follow_the_mode_on_every_call(monkeypatch, capsys):
    """Each mode is tried after the others, so no remembered call can skip its limit."""
    monkeypatch.setattr(violations, "_tallies", {})
    x = np.zeros(4, F32)
    expected = foothill.exp_segsum(x)
    with foothill.product("a2"):
        for mode in ("off", "warn", "off"):
            monkeypatch.setenv("FOOTHILL_NPU_LIMITS", mode)
            for _ in range(3):
                assert_same_bytes(foothill.exp_segsum(x), expected)
            monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "refuse")
            with refused("x has 1 dimension", "a2"):
                foothill.exp_segsum(x)
    assert "violated 1 limit of Atlas A2, in 3 calls." in violations.report()
    (line,) = capsys.readouterr().err.splitlines()
    assert "test_products.py" in line
    assert "exp_segsum: x has 1 dimension" in line
