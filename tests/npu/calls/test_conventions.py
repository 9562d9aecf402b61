"""Conventions that a plausible implementation would get wrong, with values worked out by hand.

The calls and their references could share a misreading. These values come from neither.
"""

import functools
import math
from types import SimpleNamespace

import pytest
import torch
from torch import bfloat16, float16, int8, int32, int64

import foothill
from foothill.npu.calls.table import FUNCTIONS

npu = SimpleNamespace(**FUNCTIONS)


def floats(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype)


def ints(values, dtype=int32):
    return torch.tensor(values, dtype=dtype)


def lists(results):
    return [result.tolist() for result in results]


def test_gemma_adds_one_to_gamma():
    y, _ = npu.npu_gemma_rms_norm(floats([[2, -2]]), floats([0, 2]), 0)
    assert y.tolist() == [[1, -3]]


def test_swiglu_activates_the_first_half_and_geglu_the_second():
    x = floats([-200, 3, 50, 200])
    assert npu.npu_swiglu(floats([200, -200, 3, 5])).tolist() == [600, 0]
    assert lists(npu.npu_geglu(x)) == [[-10000, 600], [50, 200]]
    assert npu.npu_geglu(x, activate_left=True)[0].tolist() == pytest.approx([0, 599.27], abs=0.01)


def test_r1_is_the_cosine_and_a_transposed_view_gives_a_contiguous_result():
    x, zeros, ones = floats([[[1, 2, 3, 4]]]), torch.zeros(1, 1, 4), torch.ones(1, 1, 4)
    assert npu.npu_rotary_mul(x, ones, zeros).tolist() == x.tolist()
    assert npu.npu_rotary_mul(x, zeros, ones).tolist() == [[[-3, -4, 1, 2]]]
    assert npu.npu_rotary_mul(x, zeros, ones, "interleave").tolist() == [[[-2, 1, -4, 3]]]
    view = torch.arange(24.0).view(1, 2, 3, 4).transpose(1, 2)
    y = npu.npu_rotary_mul(view, ones[None], zeros[None])
    assert y.is_contiguous()
    assert torch.equal(y, view)


def test_mrope_reads_cosines_and_then_sines_and_returns_new_tensors():
    query, cache = floats([[1, 2, 7]]), floats([[1, 0], [0, 1]])
    assert lists(npu.npu_mrope(ints([1]), query, query, cache, 3)) == [[[-2, 1, 7]]] * 2
    assert query.tolist() == [[1, 2, 7]]


def test_the_order_and_shapes_of_a_fused_dynamic_quantisation():
    x = floats([[1, -1]], bfloat16)
    y1, y2, total, scale1, scale2 = npu.npu_add_rms_norm_dynamic_quant(x, x, 127 * x[0], epsilon=0)
    assert lists([y1, total, scale1]) == [[[127, 127]], [[2, -2]], [1]]
    assert y2.shape == scale2.shape == (1,)


def test_the_groups_of_dynamic_quant_are_cumulative_ends():
    smoothing = {"smooth_scales": floats([[127], [254]]), "group_index": ints([2, 3])}
    assert npu.npu_dynamic_quant(torch.ones(3, 1), **smoothing)[1].tolist() == [1, 1, 2]


def test_an_integer_bias_goes_before_the_scale_and_a_float_one_after():
    x, weight, scale = ints([[1, 2]], int8), ints([[3], [4]], int8), floats([2])

    def product(**options):
        return npu.npu_quant_matmul(x, weight, scale, **options)

    assert product(bias=ints([5]), output_dtype=bfloat16).item() == 32
    assert product(bias=floats([5]), output_dtype=bfloat16).item() == 27
    assert product(bias=ints([5]), output_dtype=int32).item() == 16
    assert (product().dtype, product().item()) == (int8, 22)


def test_a_packed_scale_is_a_floats_bits_and_keeps_ten_of_its_fraction():
    x, weight, scale = ints([[100]], int8), ints([[10]], int8), floats([1 + 2**-10 - 2**-20])
    assert npu.npu_trans_quant_param(scale).item() == 1 << 46 | 0x3F800000
    assert npu.npu_quant_matmul(x, weight, scale, output_dtype=float16).item() == 1000
    assert (
        npu.npu_quant_matmul(x, weight, ints([0x40000000], int64), output_dtype=float16).item()
        == 2000
    )


def test_a_format_keeps_the_values_and_survives_an_assignment_to_data():
    weight = torch.nn.Parameter(torch.arange(6.0).view(2, 3))
    assert npu.get_npu_format(weight) == 2
    weight.data = npu.npu_format_cast(weight.data, 29)
    assert (npu.get_npu_format(weight), weight.tolist()) == (29, [[0, 1, 2], [3, 4, 5]])


def test_dequant_swiglu_quant_is_static_and_activates_the_second_half_by_default():
    x = floats([[-2, 50]])
    assert npu.npu_dequant_swiglu_quant(x, quant_scale=floats([2]))[0].tolist() == [[-50]]
    assert npu.npu_dequant_swiglu_quant(x, activate_left=True)[0].tolist() == [[-12]]
    groups = {"group_index": ints([1, 2], int64), "quant_scale": floats([[1], [2]])}
    assert npu.npu_dequant_swiglu_quant(x.repeat(3, 1), **groups)[0].tolist() == [
        [-100],
        [-50],
        [-50],
    ]


TOKENS, EXPERTS = floats([[10], [20], [30]]), ints([[2, 0], [1, 2], [0, 1]])
# The routes, sorted stably by expert, are 1, 4, 2, 5, 0, 3.
SORTED, ROW_OF_EACH_ROUTE = [[10], [30], [20], [30], [10], [20]], [4, 0, 2, 5, 1, 3]


def test_permute_returns_the_inverse_of_the_order_and_unpermute_takes_it():
    rows, index = npu.npu_moe_token_permute(TOKENS, EXPERTS)
    assert lists([rows, index]) == [SORTED, ROW_OF_EACH_ROUTE]
    assert npu.npu_moe_token_unpermute(rows, index).flatten().tolist() == [10, 10, 20, 20, 30, 30]
    assert npu.npu_moe_token_unpermute(rows, index, floats([[1, 2]] * 3)).tolist() == [
        [30],
        [60],
        [90],
    ]


def test_init_routing_marks_inactive_routes_and_counts_cumulatively_by_default():
    options = {"expert_num": 3, "expert_tokens_num_flag": True, "active_expert_range": [1, 3]}
    rows, index, ends, _ = npu.npu_moe_init_routing_v2(TOKENS, EXPERTS, **options)
    assert lists([rows[:4], index, ends]) == [SORTED[2:], [2, -1, 0, 3, -1, 1], [2, 4]]
    counts = npu.npu_moe_init_routing_v2(TOKENS, EXPERTS, **options, expert_tokens_num_type=1)[2]
    assert counts.tolist() == [2, 2]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("form", [0, 1, 2])
def test_the_inference_product_always_counts_cumulatively_in_int32(form, device):
    with foothill.product("inference"):
        _, _, ends, _ = npu.npu_moe_init_routing_v2(
            TOKENS.to(device), EXPERTS.to(device), expert_num=3, expert_tokens_num_type=form
        )
    assert (ends.dtype, ends.shape) == (int32, (3,))
    assert ends.is_meta or ends.tolist() == [2, 4, 6]


def test_init_routing_counts_without_the_flag():
    ends = npu.npu_moe_init_routing_v2(TOKENS, EXPERTS, expert_num=3)[2]
    assert (ends.dtype, ends.tolist()) == (int64, [2, 4, 6])


def test_a_dropped_route_adds_nothing_whatever_its_weight_and_the_unused_rows_hold():
    rows = floats([[math.nan], [3], [math.nan]]).requires_grad_()
    probs = floats([[2, math.nan]]).requires_grad_()
    out = npu.npu_moe_token_unpermute(rows, ints([1, -1]), probs)
    assert out.tolist() == [[6]]
    assert lists(torch.autograd.grad(out, (rows, probs))) == [[[0], [2], [0]], [[3, 0]]]


def test_finalize_routing_indexes_by_column_unless_the_mode_is_2():
    rows, weights = floats([[1], [2], [4], [8]]), torch.ones(2, 2)
    arguments = rows, None, None, None, weights, ints([0, 1, 2, 3]), None
    assert npu.npu_moe_finalize_routing(*arguments).tolist() == [[5], [10]]
    assert npu.npu_moe_finalize_routing(*arguments, drop_pad_mode=2).tolist() == [[3], [12]]


def test_a_group_list_is_cumulative_by_default_and_rows_past_it_are_zeros():
    def product(groups, **options):
        x, weight, groups = torch.ones(4, 1), floats([[[2]], [[3]]]), ints(groups, int64)
        (y,) = npu.npu_grouped_matmul(
            [x], [weight], group_list=groups, group_type=0, split_item=2, **options
        )
        return y.flatten().tolist()

    assert product([1, 3]) == [2, 3, 3, 0]
    assert product([1, 3], group_list_type=1) == [2, 3, 3, 3]


def test_group_type_2_gives_a_matrix_for_each_group():
    x, weight, ends = floats([[1, 2, 4]]), floats([[1], [10], [100]]), ints([2, 2, 3], int64)
    (y,) = npu.npu_grouped_matmul([x], [weight], group_list=ends, group_type=2, split_item=3)
    assert y.tolist() == [[[21]], [[0]], [[400]]]


def test_gates_are_not_renormalised_and_leave_the_bias_out():
    logits = floats([[1, 2, 5]]).log()
    weights, ids, _ = npu.npu_moe_gating_top_k_softmax(logits, k=2)
    assert (weights[0].tolist(), ids.tolist()) == (pytest.approx([5 / 8, 2 / 8]), [[2, 1]])
    weights, ids, _ = npu.npu_moe_gating_top_k(logits, 1, bias=floats([9, 0, 0]))
    assert (weights.item(), ids.item()) == (pytest.approx(1 / 8), 0)


def test_a_reduced_loss_has_one_dimension():
    loss, *_ = npu.npu_cross_entropy_loss(torch.zeros(3, 4), ints([0, 1, -100], int64))
    assert loss.tolist() == pytest.approx([math.log(4)])


COMPRESSED = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
VALUES = floats([0, 6, 12]).view(1, 3, 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sparse_mode": 3}, [6, 6]),
        ({"sparse_mode": 3, "atten_mask": COMPRESSED}, [3, 6]),
        ({"sparse_mode": 2, "atten_mask": COMPRESSED}, [0, 3]),
        ({"sparse_mode": 4, "atten_mask": COMPRESSED, "pre": 1, "next": 0}, [3, 9]),
        ({"atten_mask": torch.tensor([[True, False, False], [True, True, False]])}, [9, 12]),
    ],
)
def test_what_each_mask_hides(options, expected):
    """With equal scores, a query gives the mean of the values that it sees."""
    inputs = torch.zeros(1, 2, 1), torch.zeros(1, 3, 1), VALUES

    def spelt(ending):
        return {f"{k}_{ending}" if k in ("pre", "next") else k: v for k, v in options.items()}

    training = npu.npu_fusion_attention(*inputs, 1, "BSH", **spelt("tockens"))
    serving = npu.npu_fused_infer_attention_score(*inputs, **spelt("tokens"))
    assert training[0].flatten().tolist() == serving[0].flatten().tolist() == expected


def test_one_query_keeps_to_its_window_only_with_ropes():
    query, key = torch.zeros(1, 1, 1), torch.zeros(1, 3, 1)
    window = {"atten_mask": COMPRESSED, "sparse_mode": 4, "pre_tokens": 1}
    attend = functools.partial(npu.npu_fused_infer_attention_score, query, key, VALUES, **window)
    assert attend()[0].item() == 6
    assert attend(query_rope=query, key_rope=key)[0].item() == 9


def test_rows_after_the_sequences_that_take_part_give_zeros():
    zeros, values = torch.zeros(3, 1, 1), VALUES.view(3, 1, 1).clone().requires_grad_()
    ends = {"actual_seq_qlen": [2, 0], "actual_seq_kvlen": [2, 0]}
    out = npu.npu_fusion_attention(zeros, zeros, values, 1, "TND", **ends)[0]
    assert out.flatten().tolist() == [3, 3, 0]
    assert torch.autograd.grad(out.sum(), values)[0].flatten().tolist() == [1, 1, 0]


def test_the_scale_is_1_and_each_statistic_is_stored_eight_times():
    query, key = torch.ones(1, 1, 4), floats([[[0] * 4, [1] * 4]])
    _, largest, total, *_ = npu.npu_fusion_attention(query, key, key, 1, "BSH")
    assert largest.tolist() == [[[[4] * 8]]]
    assert total.flatten().tolist() == pytest.approx([1 + math.exp(-4)] * 8)


def test_the_product_does_not_broadcast_a_mask_over_queries():
    x, mask = floats([[[3], [5]]]), torch.tensor([[[[True, False]]]])
    with foothill.product("a2"), pytest.raises(foothill.AclError, match="a row for each query"):
        npu.npu_fusion_attention(x, x, x, 1, "BSH", atten_mask=mask)
    unlimited = npu.npu_fusion_attention(x, x, x, 1, "BSH", atten_mask=mask)
    assert unlimited[0].tolist() == [[[5], [5]]]


@pytest.mark.parametrize("product", ["950", "inference"])
def test_a_limit_of_a2_does_not_bind_the_other_products(product):
    zero = torch.zeros(1, 1, 1, dtype=float16)
    with foothill.product(product):
        out = npu.npu_fusion_attention(zero, zero, zero + 6, 1, "BSH", sink=zero[0, 0])[0]
    assert out.item() == 3


def test_key_lengths_are_cumulative_unless_there_is_a_block_table():
    query, values = torch.zeros(2, 1, 1), VALUES.view(3, 1, 1)
    packed = npu.npu_fusion_attention(
        query, 0 * values, values, 1, "TND", actual_seq_qlen=[1, 2], actual_seq_kvlen=[1, 3]
    )
    options = {"input_layout": "TND", "actual_seq_lengths": [1, 2]}
    unpaged = npu.npu_fused_infer_attention_score(
        query, 0 * values, values, **options, actual_seq_lengths_kv=[1, 3]
    )
    pages = {
        "block_table": ints([[0, 0], [1, 2]]),
        "block_size": 1,
        "actual_seq_lengths_kv": [1, 2],
    }
    paged = npu.npu_fused_infer_attention_score(query, 0 * values, values, **options, **pages)
    assert [outputs[0].flatten().tolist() for outputs in (packed, unpaged, paged)] == [[0, 9]] * 3


def test_the_gradient_uses_the_statistics_that_it_is_given():
    zero, one = torch.zeros(1, 1, 1), torch.ones(1, 1, 1)
    statistics = {
        "softmax_max": torch.full((1, 1, 1, 8), math.log(4)),
        "softmax_sum": torch.ones(1, 1, 1, 8),
    }
    gradients = npu.npu_fusion_attention_grad(
        zero, zero, one, one, 1, "BSH", **statistics, attention_in=one
    )
    assert gradients[2].item() == pytest.approx(1 / 4)


def test_the_default_cache_mode_stores_pieces_and_slot_minus_1_is_skipped():
    tokens = torch.arange(64, dtype=float16).view(2, 1, 32)
    keys, values = torch.zeros(2, 1, 2, 2, 16, dtype=float16)
    npu.npu_scatter_pa_kv_cache(tokens, tokens, keys, values, ints([-1, 0]))
    assert keys[0, :, :, 0].tolist() == [[32, 0], [48, 0]]
    assert npu.npu_scatter_nd_update_(
        torch.zeros(2), ints([[-1], [0]]), floats([7, 9])
    ).tolist() == [9, 0]


def test_an_nz_view_holds_element_d_of_token_s_at_head_piece_s_and_remainder():
    token, slot = torch.arange(64, dtype=float16).view(1, 2, 32), ints([1])
    keys, values = torch.zeros(2, 1, 2, 2, 2, 16, dtype=float16)
    npu.npu_scatter_pa_kv_cache(token, token, keys, values, slot)
    assert keys[0, :, :, 1, 3].tolist() == [[3, 19], [35, 51]]
    pages = {"block_table": ints([[0]]), "block_size": 2, "actual_seq_lengths_kv": [2]}
    query = torch.zeros(1, 1, 64, dtype=float16)
    out, _ = npu.npu_fused_infer_attention_score(query, keys, values, num_heads=2, **pages)
    assert out.flatten().tolist() == [number / 2 for number in range(64)]


def test_the_paged_calls_take_key_heads_first_and_lengths_that_are_not_cumulative():
    cache, table, lengths = VALUES.view(3, 1, 1, 1), ints([[0, 0], [1, 2]]), ints([1, 2])
    out = torch.empty(2, 2, 1)
    npu._npu_paged_attention(torch.zeros(2, 2, 1), cache, cache, 1, 2, 1.0, table, lengths, out)
    assert out.flatten().tolist() == [0, 0, 9, 9]
    query, out, mask = torch.zeros(3, 2, 1), torch.empty(3, 2, 1), torch.ones(128, 128).triu(1)
    npu._npu_flash_attention_qlens(
        query, cache, cache, table, mask, lengths, lengths, 1, 2, 1.0, out
    )
    assert out[:, 0, 0].tolist() == [0, 6, 9]


@pytest.mark.parametrize("rows", [1, 70])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_an_int8_product_is_exact_past_what_float32_holds(rows, is_transposed, isa):
    x, weight = torch.full((rows, 2100), 127, dtype=int8), torch.full((2100, 1030), 127, dtype=int8)
    weight[7, -1] = -128
    weight = weight.T.contiguous().T if is_transposed else weight
    sums = npu.npu_quant_matmul(x, weight, torch.ones(1), output_dtype=int32)
    assert sums.tolist() == [[2100 * 127**2] * 1029 + [2099 * 127**2 - 127 * 128]] * rows


@pytest.mark.parametrize("rows", [31, 33])
def test_an_int8_product_of_a_batch_and_a_large_weight(rows):
    x, weight = (torch.randint(-128, 128, (n, 2050), dtype=int8) for n in (rows, 2050))
    for laid_out in (weight, weight.T):
        sums = npu.npu_quant_matmul(x, laid_out, torch.ones(1), output_dtype=int32)
        assert torch.equal(sums.double(), x.double() @ laid_out.double())


def test_inductor_writes_a_cache_in_place():
    def write(cache, rows):
        return npu.npu_scatter_nd_update_(cache, ints([[3]], int64), rows)[3] * 2

    cache, rows, compiled = torch.zeros(1024, 64), torch.ones(1, 64), torch.compile(write)
    compiled(cache, rows)
    with torch.profiler.profile(profile_memory=True) as profile:
        assert compiled(cache, rows * 2).tolist() == [4] * 64
    assert max(event.cpu_memory_usage for event in profile.events()) < cache.nbytes
    assert cache.sum() == 128


def test_a_compiled_backward_obeys_its_limits(monkeypatch):
    monkeypatch.delenv("FOOTHILL_NPU_LIMITS", raising=False)
    rotate = torch.compile(npu.npu_rotary_mul, backend="aot_eager", fullgraph=True)
    x, table = torch.ones(33, 32, 2, 2), torch.ones(1, 1, 2, 2, requires_grad=True)
    with foothill.product("950"):
        rotate(x, table, table).sum().backward()
    with foothill.product("a2"):
        y = rotate(x, table, table)
        with pytest.raises(foothill.AclError, match="at most 1024"):
            y.sum().backward()


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float8_e4m3fnuz, torch.bool])
def test_a_cache_may_have_a_type_that_no_kernel_knows(dtype):
    token, caches = torch.ones(1, 1, 4).to(dtype), torch.zeros(2, 1, 2, 1, 4).to(dtype)
    FUNCTIONS["_npu_reshape_and_cache"](token, token, *caches, torch.tensor([1]))
    assert caches.to(torch.complex64).real.sum((1, 3, 4)).tolist() == [[0, 4], [0, 4]]


def test_a_head_too_wide_for_memory_is_refused():
    value = torch.ones(1, 1, 1, 1)
    with pytest.raises(MemoryError):
        FUNCTIONS["npu_fusion_attention"](*[value.expand(1, 1, 1, 2**62)] * 2, value, 1, "BNSD")
