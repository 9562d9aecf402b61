"""A call that the device repeats without Python loses none of its checks."""

import threading

import pytest
import torch
import torch_npu
from repeating import warmed
from torch.fx.experimental.proxy_tensor import make_fx

import foothill
from foothill.core import violations
from foothill.ops.swiglu import swiglu_backward


def r(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="npu")


def integers(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device="npu")


def causal_mask():
    return torch.ones(2048, 2048, dtype=torch.int8, device="npu").triu(1)


def paged(query, cache, table, mask, length=20):
    return torch_npu.npu_fused_infer_attention_score(
        *(query, cache, cache),
        **{"atten_mask": mask, "sparse_mode": 3, "input_layout": "TND", "num_heads": 2},
        **{"block_table": table, "block_size": 16},
        actual_seq_lengths=[1],
        actual_seq_lengths_kv=[length],
    )[0]


def test_every_call_of_a_decoding_step_is_repeated():
    x, gamma, codes = r(4, 64), r(64).exp(), integers([[1] * 64] * 64, torch.int8)
    scales, slots, table = r(64, dtype=torch.float32), integers([0, 5, -1, 9]), integers([[1, 0]])
    cache, heads, rotations, mask = r(2, 16, 2, 32), x.view(4, 2, 32), r(16, 32), causal_mask()
    positions, other_cache, out = slots.abs(), cache.clone(), heads[:1].clone()
    lengths = torch.tensor([20], dtype=torch.int32)
    for call in [
        lambda: torch_npu.npu_add_rms_norm(x, x, gamma),
        lambda: torch_npu.npu_add_rms_norm_quant(x, x, gamma, gamma, None),
        lambda: torch_npu.npu_add_rms_norm_dynamic_quant(x, x, gamma, smooth_scale1=gamma),
        lambda: torch_npu.npu_dynamic_quant(x, smooth_scales=gamma),
        lambda: torch_npu.npu_quant_matmul(
            codes[:4], codes, scales, pertoken_scale=scales[:4], output_dtype=x.dtype
        ),
        lambda: torch_npu.npu_mrope(positions, x, x, rotations, 32),
        lambda: torch_npu.npu_scatter_pa_kv_cache(
            heads, heads, cache, other_cache, slots, cache_mode="Norm"
        ),
        lambda: paged(heads[:1], cache.flatten(2), table, mask),
        lambda: torch_npu._npu_paged_attention(
            heads[:1], cache, cache, 2, 2, 1.0, table, lengths, out
        ),
        lambda: torch_npu.npu_dequant_swiglu_quant(x, quant_scale=gamma[:32], quant_mode=1),
        lambda: torch_npu.npu_swiglu(x),
    ]:
        warmed(call)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda mask: mask[5].fill_(0),
        lambda mask: mask.data.view(torch.int64)[7, 100].zero_(),
        lambda mask: mask.copy_(mask.cpu().T),
        lambda mask: mask.untyped_storage().fill_(0),
        lambda mask: foothill.dynamic_quant(r(2048), out=(mask[9], None)),
        lambda mask: torch_npu.npu_scatter_nd_update_(mask, integers([[0, 9]]), mask.new_zeros(1)),
    ],
)
def test_a_mask_that_has_changed_is_checked_again(spoil, mode):
    with mode():
        mask, operands = causal_mask(), (r(1, 2, 32), r(2, 16, 64), integers([[1, 0]]))
        call = warmed(lambda: paged(*operands, mask))
        spoil(mask)
        for _ in range(3):
            with pytest.raises(foothill.AclError, match="not the compressed mask"):
                call()


def test_a_replay_that_writes_the_mask_and_another_mask_are_noticed():
    mask, operands = causal_mask(), (r(1, 2, 32), r(2, 16, 64), integers([[1, 0]]))
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        mask.mul_(0)
    call = warmed(lambda: paged(*operands, mask))
    with pytest.raises(foothill.AclError, match="not the compressed mask"):
        paged(*operands, torch.zeros_like(mask))
    graph.replay()
    with pytest.raises(foothill.AclError, match="not the compressed mask"):
        call()


def test_another_part_of_a_masks_memory_is_checked():
    masks = torch.stack([causal_mask(), 1 - causal_mask()])
    operands = r(1, 2, 32), r(2, 16, 64), integers([[1, 0]])
    warmed(lambda: paged(*operands, masks[0]))
    with pytest.raises(foothill.AclError, match="not the compressed mask"):
        paged(*operands, masks[1])


@pytest.mark.parametrize("key", ["CompositeExplicitAutograd", "Autograd"])
@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously")
def test_a_kernel_that_a_suite_registers_later_is_used(key):
    """Tracers keep such a kernel even once it is removed, so this call must be traced nowhere."""
    x, name = r(4, 64), "npu_dequant_swiglu_quant"
    call = warmed(lambda: getattr(torch_npu, name)(x, quant_mode=1)[0])
    library = torch.library.Library("npu", "IMPL")
    library.m.impl(name, key, lambda x, **_: (x.new_zeros(1), x.new_zeros(1)), False)
    try:
        assert call().shape == (1,)
    finally:
        library._destroy()
    assert call().shape == (4, 32)


def test_lengths_on_the_host_are_read_each_time():
    query, cache, table = r(1, 1, 32), r(2, 16, 1, 32), integers([[1, 0]])
    lengths, out = torch.tensor([20], dtype=torch.int32), torch.empty_like(query)
    arguments = query, cache, cache, 1, 1, 1.0, table, lengths, out
    call = warmed(lambda: torch_npu._npu_paged_attention(*arguments))
    lengths[0] = 1
    call()
    assert torch.equal(out[0], cache[1, 0])
    lengths[0] = 33
    with pytest.raises(foothill.AclError, match="context_lens holds 33"):
        call()


def test_a_limit_is_reported_each_time_and_a_product_is_obeyed(monkeypatch):
    x, logged = r(4, 8, dtype=torch.float32), []
    monkeypatch.setattr(foothill.core.limits, "log", lambda *facts: logged.append(facts))
    for mode in ("off", "warn"):
        monkeypatch.setenv("FOOTHILL_NPU_LIMITS", mode)
        for _ in range(3):
            torch_npu.npu_dynamic_quant(x)
    assert len(logged) == 3
    assert isinstance(logged[0][0], violations.Violation)

    monkeypatch.delenv("FOOTHILL_NPU_LIMITS")
    with foothill.product("950"):
        call = warmed(lambda: torch_npu.npu_dynamic_quant(x))
    with pytest.raises(foothill.AclError, match="Atlas A2"):
        call()
    monkeypatch.setenv("FOOTHILL_PRODUCT", "950")
    warmed(call)
    monkeypatch.setenv("FOOTHILL_PRODUCT", "a3")
    with pytest.raises(foothill.AclError, match="Atlas A3"):
        call()


def test_arguments_that_overlap_are_another_call():
    caches, slots = r(2, 1, 16, 1, 32), integers([1, 2])
    tokens = r(2, 1, 32)
    warmed(lambda: torch_npu._npu_reshape_and_cache(tokens, tokens, *caches, slots))
    before = caches.clone()
    inside = caches[0, 0, :2]
    torch_npu._npu_reshape_and_cache(inside, inside, *caches, slots)
    assert torch.equal(caches[:, 0, 1:3], before[0, 0, :2].expand(2, -1, -1, -1))


def test_a_write_is_seen_by_autograd_and_by_the_race_detector():
    tokens, slots, keys, values = r(2, 1, 32), integers([1, 2]), r(1, 16, 1, 32), r(1, 16, 1, 32)
    call = warmed(lambda: torch_npu._npu_reshape_and_cache(tokens, tokens, keys, values, slots))
    product = (r(1).requires_grad_() * keys).sum()
    call()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
    torch.npu.synchronize()
    with torch.npu.stream(torch.npu.Stream()):
        tokens.add_(1)
    with pytest.raises(foothill.AclError, match=r"(?s)race.*Then: _npu_reshape_and_cache reads"):
        call()


def test_tracers_the_profiler_graphs_and_autograd_see_it():
    x = r(4, 64)
    call = warmed(lambda: torch_npu.npu_swiglu(x))
    with torch.profiler.profile() as profile, torch.inference_mode():
        call()
    assert "npu::npu_swiglu" in [event.name for event in profile.events()]
    assert "npu_swiglu" in make_fx(lambda x: torch_npu.npu_swiglu(x))(x).code

    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        captured = call()
    x.add_(1)
    graph.replay()
    assert torch.equal(captured.cpu(), foothill.swiglu(x.cpu()))

    x.requires_grad_()
    (gradient,) = torch.autograd.grad(call(), x, captured)
    assert torch.equal(gradient.cpu(), swiglu_backward(captured.cpu(), x.detach().cpu()))


def test_its_results_are_charged_and_can_run_out_of_memory():
    x = r(1024, 1024)
    call = warmed(lambda: torch_npu.npu_dequant_swiglu_quant(x, quant_mode=1))
    torch.npu.reset_peak_memory_stats()
    before, (codes, scales) = torch.npu.memory_allocated(), call()
    assert torch.npu.max_memory_allocated() - before == codes.nbytes + scales.nbytes
    filler = torch.empty(torch.npu.mem_get_info()[0] - 1000, dtype=torch.uint8, device="npu")
    with pytest.raises(torch.OutOfMemoryError):
        call()
    del filler


def test_freed_memory_is_refused():
    x = r(4, 64)
    call = warmed(lambda: torch_npu.npu_swiglu(x))
    x.untyped_storage().resize_(64)
    with pytest.raises(foothill.AclError, match="has no memory"):
        call()


def test_threads_share_what_was_recorded():
    inputs, failures = [r(rows % 3 + 1, 64) for rows in range(6)], []

    def work(x):
        expected = foothill.swiglu(x.cpu())
        failures.extend(
            i for i in range(100) if not torch.equal(torch_npu.npu_swiglu(x).cpu(), expected)
        )

    threads = [threading.Thread(target=work, args=[x]) for x in inputs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures
