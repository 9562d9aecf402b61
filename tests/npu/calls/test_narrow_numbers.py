"""Four-bit and MX conventions that are easy to get backwards, worked out by hand."""

import ml_dtypes
import numpy as np
import pytest
import torch
from records.running import largest_inside

from foothill.composite import mx, packing
from foothill.composite.type_numbers import FP4, INT4
from foothill.npu.calls.table import CONSTANTS, FUNCTIONS
from foothill.npu.format_tags import Format, format_of, tagged

E8M0 = CONSTANTS["float8_e8m0fnu"]
pack, mx_quant = FUNCTIONS["npu_convert_weight_to_int4pack"], FUNCTIONS["npu_dynamic_mx_quant"]


@pytest.mark.parametrize(
    ("kind", "oracle"), [(INT4, ml_dtypes.int4), (FP4, ml_dtypes.float4_e2m1fn)]
)
def test_every_byte_unpacks_with_its_low_half_first(kind, oracle):
    every = np.arange(256, dtype=np.uint8)
    halves = np.stack([every % 16, every // 16], 1).view(oracle).astype(np.float32)
    assert packing.unpacked(torch.from_numpy(every)[:, None], kind).tolist() == halves.tolist()


def test_packing_keeps_the_format_and_puts_the_first_value_lowest():
    weight = torch.tensor([[1, 2, 3, 4, 5, 6, 7, -1]], dtype=torch.int32)
    packed = pack(tagged(weight, Format.FRACTAL_NZ))
    assert packed.item() == 0xF7654321 - 2**32
    assert format_of(packed) == Format.FRACTAL_NZ
    values = torch.tensor([[0.5, -6, 3, 2.5, torch.nan, 1.5, 4, 1]])
    assert pack(values).view(torch.int32).item() == 0x263005F1


@pytest.mark.parametrize(
    ("round_mode", "expected"),
    [
        ("rint", [6, 2, -2, 0, 4, -4]),
        ("round", [6, 3, -3, 0.5, 4, -6]),
        ("floor", [6, 2, -3, 0, 3, -6]),
    ],
)
def test_fp4_saturates_and_rounds_as_it_is_told(round_mode, expected):
    x = 8 * torch.tensor([[7.5, 2.5, -2.5, 0.25, 3.5, -5]]).bfloat16()
    codes, scales = mx_quant(x, round_mode=round_mode)
    assert scales.tolist() == [[[127 + 3, 0]]]
    assert packing.unpacked(codes, FP4).tolist() == [expected]


def test_scale_alg_1_saturates_nothing():
    x, options = torch.tensor([480.0, 1]).half(), {"dst_type": torch.float8_e4m3fn}
    for scale_alg, expected in enumerate([[448, 1], [480, 1]]):
        codes, scales = mx_quant(x, scale_alg=scale_alg, **options)
        assert (codes.float() * mx.scale_values(scales[0, 0])).tolist() == expected


def test_a_weights_scales_are_pairs_along_k():
    """Term k has the scale [k // 64, column, k // 32 % 2]."""
    x, weight = torch.eye(128)[::32], torch.ones(128, 2)
    scale = 127 + torch.arange(8, dtype=torch.uint8).view(2, 2, 2)
    y = FUNCTIONS["npu_quant_matmul"](
        *(operand.to(torch.float8_e4m3fn) for operand in (x, weight)),
        scale,
        pertoken_scale=torch.full((4, 2, 2), 127, dtype=torch.uint8),
        **{"scale_dtype": E8M0, "pertoken_scale_dtype": E8M0, "output_dtype": torch.float32},
    )
    assert y.tolist() == [[1, 4], [2, 8], [16, 64], [32, 128]]


def test_the_w4a8_bias_that_callers_make_undoes_the_shift():
    weight, x = (
        torch.randint(-8, 8, (2, 16, 8)).int(),
        torch.randint(-128, 128, (3, 16)).to(torch.int8),
    )
    (y,) = FUNCTIONS["npu_grouped_matmul"](
        [x],
        [pack(weight)],
        scale=[torch.full((2, 1, 8), 0.5).view(torch.int32).long()],
        bias=[8 * 0.5 * weight.sum(1)],
        per_token_scale=[torch.full((3,), 2.0)],
        group_list=torch.tensor([0, 3]),
        **{"split_item": 2, "group_type": 0, "output_dtype": torch.float32},
    )
    assert torch.equal(y, x.float() @ weight[1].float())


def test_no_weight_is_whole_in_float32():
    x, weight = torch.ones(1, 4096).half(), torch.ones(4096, 256, dtype=torch.int32)
    scale = torch.ones(128, 2048).half()
    largest, _ = largest_inside(
        "npu_weight_quant_batchmatmul", x, weight, scale, antiquant_group_size=32
    )
    assert largest <= 4096 * 2048 / 16
