"""The packages that sglang imports beside torch_npu, against formulas in float64 on the CPU."""

import math
from types import SimpleNamespace

import pytest
import torch
import torchair
import torchair.ge_concrete_graph.ge_converter.experimental.patch_for_hcom_allreduce
from sgl_kernel_npu import kvcacheio
from sgl_kernel_npu.attention import sinks_attention
from sgl_kernel_npu.mem_cache.allocator import alloc_extend_kernel
from sgl_kernel_npu.norm.add_rmsnorm_bias import add_gemma_rms_norm, add_rmsnorm_bias
from sgl_kernel_npu.norm.fused_rope_qk_mqa import fused_rope_qk_mqa
from sgl_kernel_npu.norm.fused_split_qk_norm import fused_split_qk_norm
from sgl_kernel_npu.norm.l1_norm import l1_norm
from sgl_kernel_npu.norm.split_qkv_rmsnorm_rope import split_qkv_rmsnorm_rope
from torch.testing import assert_close
from torchair.configs.compiler_config import CompilerConfig

TOKENS, WIDTH = 5, 16
EPS = 0.25  # large enough to be missed

every_type = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
every_style = pytest.mark.parametrize("is_neox_style", [True, False])
every_rotated_width = pytest.mark.parametrize("rotated", [WIDTH, 6])


def normal(dtype, *shape):
    return torch.randn(shape).to("npu", dtype)


def exact(tensor):
    return tensor.cpu().double()


def replayed(function, *args, **kwargs):
    """The results of a graph, so that a kernel which reads a value on the host fails."""
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        results = function(*args, **kwargs)
    graph.replay()
    return results


def assert_rounded_once(results, truths, dtype):
    for result, truth in zip(results, truths, strict=True):
        assert result.dtype == dtype
        assert result.is_contiguous()
        assert_close(exact(result), truth, rtol=torch.finfo(dtype).eps / 2, atol=1e-6)


def normed(x, weight, bias=None):
    y = torch.nn.functional.rms_norm(x, weight.shape, exact(weight), EPS)
    return y if bias is None else y + exact(bias)


def turned(x, cos, sin, is_neox_style):
    """Multiplies each pair, as a complex number. cos and sin are (tokens, pairs)."""
    y, pairs = x.clone(), cos.shape[1]
    for j, turn in enumerate(torch.complex(exact(cos), exact(sin)).T):
        real, imaginary = (j, j + pairs) if is_neox_style else (2 * j, 2 * j + 1)
        product = torch.complex(x[..., real], x[..., imaginary]) * turn[:, None]
        y[..., real], y[..., imaginary] = product.real, product.imag
    return y


@every_type
@every_style
@every_rotated_width
@pytest.mark.parametrize("parts", [(), ("weight",), ("weight", "bias")], ids=str)
def test_split_qkv_rmsnorm_rope(dtype, is_neox_style, rotated, parts):
    qkv = normal(dtype, TOKENS, 7 * WIDTH)
    cos, sin = normal(dtype, 2, TOKENS, rotated // 2)
    norms = {f"{side}_{part}": normal(dtype, WIDTH) for side in "qk" for part in parts}
    tables = [table.repeat(1, 2)[:, None, None] for table in (sin, cos)]
    options = {"eps": EPS if parts else None, "is_neox_style": is_neox_style, **norms}
    results = replayed(split_qkv_rmsnorm_rope, qkv, *tables, 3 * WIDTH, 2 * WIDTH, WIDTH, **options)

    q, k, v = exact(qkv).view(TOKENS, 7, WIDTH).tensor_split([3, 5], 1)
    if parts:
        q = normed(q, norms["q_weight"], norms.get("q_bias"))
        k = normed(k, norms["k_weight"], norms.get("k_bias"))
    truths = turned(q, cos, sin, is_neox_style), turned(k, cos, sin, is_neox_style), v
    assert_rounded_once(results, [truth.flatten(1) for truth in truths], dtype)


@every_type
@every_style
@every_rotated_width
def test_fused_rope_qk_mqa(dtype, is_neox_style, rotated):
    q, k = normal(dtype, TOKENS, 4, 2 * WIDTH)[..., WIDTH:].split([3, 1], 1)
    cos, sin = normal(torch.float32, 2, TOKENS, rotated // 2)
    results = replayed(fused_rope_qk_mqa, q, k, torch.cat([cos, sin], 1), rotated, is_neox_style)
    assert_rounded_once(results, [turned(exact(x), cos, sin, is_neox_style) for x in (q, k)], dtype)


@every_type
def test_fused_split_qk_norm(dtype):
    x = normal(dtype, TOKENS, 8 + 12 + 4)
    q_norm = SimpleNamespace(weight=normal(dtype, 8))
    kv_norm = SimpleNamespace(weight=normal(dtype, 12), bias=normal(dtype, 12))
    results = replayed(fused_split_qk_norm, x, q_norm, kv_norm, 8, 12, 4, eps=EPS)
    q, kv, rope = exact(x)[:, :8], exact(x)[:, None, 8:20], exact(x)[:, None, 20:]
    truths = normed(q, q_norm.weight), normed(kv, kv_norm.weight, kv_norm.bias), rope
    assert_rounded_once(results, truths, dtype)


@every_type
def test_the_norms_that_add_a_residual(dtype):
    (x, residual), (weight, bias) = normal(dtype, 2, TOKENS, WIDTH), normal(dtype, 2, WIDTH)
    total = exact(x) + exact(residual)
    results = replayed(add_rmsnorm_bias, x, residual, weight, bias, EPS)
    assert_rounded_once(results, [normed(total, weight, bias), total], dtype)
    results = replayed(add_gemma_rms_norm, x, weight, residual, EPS)
    assert_rounded_once(results, [normed(total, 1 + exact(weight)), total], dtype)


@every_type
def test_l1_norm(dtype):
    x = normal(dtype, TOKENS, 3).abs()
    truth = torch.nn.functional.normalize(exact(x), p=1)
    assert_rounded_once([replayed(l1_norm, x)], [truth], dtype)


def allocate(free_pages, tokens):
    """In pages of 4: a new request, one that stopped within a page, and one that filled a page."""
    prefix_lens, seq_lens, last_loc = torch.tensor([[0, 2, 4], [5, 7, 5], [-1, 41, 83]]).npu()
    free_pages, out = torch.tensor(free_pages).npu(), torch.empty(tokens, dtype=torch.int64).npu()
    alloc_extend_kernel[(3,)](prefix_lens, seq_lens, last_loc, free_pages, out, 4, 4, 16)
    return out.tolist()


def test_alloc_extend_kernel():
    assert allocate([7, 2, 9, 1, 5], 11) == [28, 29, 30, 31, 8, 42, 43, 36, 37, 38, 4]
    with pytest.raises(ValueError, match="3 free pages are too few"):
        allocate([7, 2, 9], 11)
    with pytest.raises(ValueError, match=r"out must be \[11\], and is \[12\]"):
        allocate([7, 2, 9, 1], 12)


@pytest.mark.parametrize("vocabulary", [40, 64, 70])
def test_apply_token_bitmask(vocabulary):
    words = [[0b101, -(2**31)], [-1, 0b10]]
    allowed = [{0, 2, 63}, {*range(32), 33}]
    logits = torch.ones(2, vocabulary, device="npu")
    torch.ops.npu.apply_token_bitmask(logits, torch.tensor(words, dtype=torch.int32).npu())
    assert logits.tolist() == [
        [1 if token in row or token >= 64 else -math.inf for token in range(vocabulary)]
        for row in allowed
    ]


def test_wrong_arguments_are_named():
    x, table, weight = (torch.ones(shape).npu() for shape in [(2, 12), (2, 1, 1, 4), (4,)])
    for call, message in [
        (lambda: split_qkv_rmsnorm_rope(x, table, table, 8, 4, 4), r"qkv must be \[any, 16\]"),
        (lambda: split_qkv_rmsnorm_rope(x, table[:1], table[:1], 4, 4, 4), r"sin must be \[2, "),
        (lambda: split_qkv_rmsnorm_rope(x, table, table, 4, 4, 2), "cannot rotate 4 of a head's 2"),
        (lambda: split_qkv_rmsnorm_rope(x, table, table, 4, 4, 4, q_weight=weight), "needs eps"),
        (lambda: fused_rope_qk_mqa(x, x, x, 12, True), r"q must be \[any, any, any\]"),
        (lambda: add_gemma_rms_norm(x, weight[:1], x, EPS), r"weight must be \[12\]"),
        (lambda: add_gemma_rms_norm(x, x[0], x[:1], EPS), r"residual must be \[2, 12\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (kvcacheio, "transfer_kv_dim_exchange"),
        (sinks_attention, "attention_sinks_triton"),
        (sinks_attention, "attention_sinks_prefill_triton"),
    ],
)
def test_a_kernel_that_only_imports_says_so(module, name):
    with pytest.raises(NotImplementedError, match=f"does not provide {name},"):
        getattr(module, name)(torch.ones(1))


def test_torchair_compiles():
    config = CompilerConfig()
    config.mode, config.debug.run_eagerly = "reduce-overhead", True
    backend = torchair.get_npu_backend(compiler_config=config)
    compiled = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend=backend)
    assert compiled(torch.ones(2, device="npu")).tolist() == [2, 2]


def test_torchair_refuses_what_it_lacks():
    with pytest.raises(ValueError, match="and is 'fastest'"):
        torchair.get_npu_backend(compiler_config=CompilerConfig(mode="fastest"))
    with pytest.raises(AttributeError, match="graph_dump"):
        CompilerConfig().debug.graph_dump = True
    with pytest.raises(AttributeError, match=r"does not provide torchair\.dynamo_export"):
        _ = torchair.dynamo_export
