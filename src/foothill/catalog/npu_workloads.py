"""Work for the virtual npu device, each with the ways to do the same without it.

A workload is made only in a process that has the device, and so has PyTorch.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

Timed: TypeAlias = Callable[[], Any]

# The call on the device, and its peers by name.
Contest: TypeAlias = tuple[Timed, dict[str, Timed]]


def _libraries() -> tuple[Any, Any]:
    torch = importlib.import_module("torch")
    torch.manual_seed(0)
    return torch, importlib.import_module("torch_npu")


def _on_both(make: Callable[[str], Timed]) -> Callable[[], Contest]:
    return lambda: (make("npu"), {"CPU": make("cpu")})


def _add(device: str) -> Timed:
    torch, _ = _libraries()
    x = torch.arange(16.0, device=device)
    return functools.partial(torch.add, x, x)


def _training_step(device: str, vocabulary: int = 4096) -> Timed:
    transformers: Any = importlib.import_module("transformers")
    config = transformers.Qwen2Config(
        vocab_size=vocabulary,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=2,
    )
    torch, _ = _libraries()
    model = transformers.Qwen2ForCausalLM(config).to(device)
    tokens = torch.randint(config.vocab_size, (4, 128)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step() -> Any:
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        return loss

    return step


def _attention() -> Contest:
    torch, torch_npu = _libraries()
    data = torch.randn(4, 1, 16, 2048, 128).bfloat16()
    mask = torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)

    def with_backward(device: str, forward: Callable[..., Any]) -> Timed:
        *inputs, gradient = (tensor.to(device).requires_grad_() for tensor in data)
        return lambda: torch.autograd.grad(forward(*inputs), inputs, gradient)

    def fused(*inputs: Any) -> Any:
        options = {"atten_mask": mask, "scale": 128**-0.5, "sparse_mode": 2}
        return torch_npu.npu_fusion_attention(*inputs, 16, "BNSD", **options)[0]

    peer = functools.partial(torch.nn.functional.scaled_dot_product_attention, is_causal=True)
    return with_backward("npu", fused), {"SDPA": with_backward("cpu", peer)}


def _grouped_matmul() -> Contest:
    """In float32, where torch.mm is fast on every processor."""
    torch, torch_npu = _libraries()
    counts = torch.randint(64, (4096,)).bincount(minlength=64)
    x, weight, sizes = torch.randn(4096, 1024), torch.randn(64, 1024, 512), counts.tolist()
    options = {"group_list": counts.npu(), "group_list_type": 1, "group_type": 0, "split_item": 2}
    own = functools.partial(torch_npu.npu_grouped_matmul, [x.npu()], [weight.npu()], **options)

    def loop() -> Any:
        y = x.new_empty(len(x), weight.shape[2])
        for rows, matrix, out in zip(x.split(sizes), weight, y.split(sizes), strict=True):
            torch.mm(rows, matrix, out=out)
        return [y]

    return own, {"torch.mm loop": loop}


def _quant_matmul(rows: int) -> Contest:
    torch, torch_npu = _libraries()
    x, weight = (torch.randint(-128, 128, (n, 4096), dtype=torch.int8) for n in (rows, 4096))
    scale, row_scale, wide = torch.rand(4096), torch.rand(rows), weight.float()
    options = {"pertoken_scale": row_scale.npu(), "output_dtype": torch.bfloat16}
    own = functools.partial(
        torch_npu.npu_quant_matmul, x.npu(), weight.npu(), scale.npu(), **options
    )

    def scaled(sums: Any) -> Any:
        return (sums * scale * row_scale[:, None]).bfloat16()

    def in_float32() -> Any:
        """It keeps a float32 copy of the weight. Sums of 1,024 products are exact."""
        parts = zip(x.float().split(1024, 1), wide.split(1024), strict=True)
        return scaled(sum((a @ b).int() for a, b in parts))

    peers = {"float32 matmul": in_float32}
    if torch.cpu._is_vnni_supported():  # without it, this is inexact, or a hundred times slower
        peers["torch._int_mm"] = lambda: scaled(torch._int_mm(x, weight))
    return own, peers


def _paged_decode() -> Contest:
    torch, torch_npu = _libraries()
    query, (keys, values) = (
        torch.randn(8, 32, 128).bfloat16(),
        torch.randn(2, 64, 128, 8, 128).bfloat16(),
    )
    query, lengths = query.npu(), torch.full([8], 1024, dtype=torch.int32)

    def in_a_cache(blocks: int) -> Timed:
        table, out = torch.randperm(blocks)[:64], torch.empty_like(query)
        caches = [
            cache.new_zeros(blocks, *cache.shape[1:]).index_copy_(0, table, cache).npu()
            for cache in (keys, values)
        ]
        rest = 8, 32, 128**-0.5, table.view(8, 8).int().npu(), lengths, out
        return lambda: torch_npu._npu_paged_attention(query, *caches, *rest) or out

    return in_a_cache(640), {"a tenth of the cache": in_a_cache(64)}


WORKLOADS: dict[str, Callable[[], Contest]] = {
    "add of 16 elements": _on_both(_add),
    "training step, two-layer Qwen2 at width 512": _on_both(_training_step),
    "the same step with a vocabulary of 49152": _on_both(
        functools.partial(_training_step, vocabulary=49152)
    ),
    "npu_fusion_attention with backward, causal 1x16x2048x128": _attention,
    "npu_grouped_matmul, 4096 rows, 64 experts of 1024x512": _grouped_matmul,
    **{
        f"npu_quant_matmul, {rows}x4096 by 4096x4096": functools.partial(_quant_matmul, rows)
        for rows in (1, 32, 512)
    },
    "paged decode, 8 sequences of 1024 keys in 640 blocks": _paged_decode,
}
