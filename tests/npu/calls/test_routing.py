"""Results worked out by hand, for the routing calls whose conventions are easy to get backwards."""

import torch
from records.record import int32

import foothill


def test_the_first_routing_call_numbers_routes_by_column(npu):
    x = torch.tensor([[10.0], [20], [30]])
    experts, numbers = int32([2, 0], [0, 1], [2, 1]), int32([0, 3], [1, 4], [2, 5])
    rows, places, ids = npu.npu_moe_init_routing(x, numbers, experts, 3)
    assert rows.flatten().tolist() == [10, 20, 20, 30, 10, 30]
    assert places.tolist() == [4, 1, 5, 0, 2, 3]
    assert ids.tolist() == [0, 0, 1, 1, 2, 2]
    assert npu.npu_moe_compute_expert_tokens(ids, 4).tolist() == [2, 4, 6, 6]
    assert npu.npu_moe_init_routing(x, numbers, experts, 1)[0].flatten().tolist() == [10, 20]

    scales = torch.tensor([[1.0, 2]] * 3)
    out = npu.npu_moe_finalize_routing(
        rows * (ids[:, None] + 1), None, None, None, scales, places, experts
    )
    assert out.flatten().tolist() == [10 * (3 + 2), 20 * (1 + 4), 30 * (3 + 4)]


def test_quant_mode_2_is_e5m2_and_3_is_e4m3fn(npu):
    x = torch.tensor([[1.0], [-6]], dtype=torch.bfloat16)
    for mode, dtype, top in [(2, torch.float8_e5m2, 15), (3, torch.float8_e4m3fn, 8)]:
        with foothill.product("950"):
            rows, _, _, scales = npu.npu_moe_init_routing_v2(
                x, int32([1], [0]), expert_num=2, quant_mode=mode
            )
        assert rows.dtype == dtype
        assert rows.float().tolist() == [[-1.5 * 2**top], [2**top]]
        assert scales.view(torch.uint8).tolist() == [[129 - top, 0], [127 - top, 0]]
