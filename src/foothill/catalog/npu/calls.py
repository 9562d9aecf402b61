"""Single calls on the virtual device."""

from functools import partial
from typing import Any

from foothill import ops
from foothill.catalog.npu.contest import Contest, library, seeded_torch


def add() -> Contest:
    torch = seeded_torch()
    x, y = (torch.arange(16.0, device=device) for device in ("npu", "cpu"))
    return Contest(partial(torch.add, x, x), {"CPU": partial(torch.add, y, y)})


def dynamic_quant() -> Contest:
    x = seeded_torch().randn(4, 576).bfloat16()
    own = partial(library("torch_npu").npu_dynamic_quant, x.npu())
    return Contest(own, {"the plain function": partial(ops.dynamic_quant.dynamic_quant, x)}, 0)


def attention(shape: tuple[int, int, int, int], key_heads: int) -> Contest:
    """In bfloat16. The peer takes the same values in float32, which is how foothill computes."""
    torch, (batch, heads, length, width) = seeded_torch(), shape
    counts = heads, key_heads, key_heads, heads
    data = [torch.randn(batch, count, length, width).bfloat16() for count in counts]
    mask = torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)

    def with_backward(forward: Any, *conversion: Any) -> Any:
        *inputs, gradient = (tensor.to(*conversion).requires_grad_() for tensor in data)
        return lambda: torch.autograd.grad(forward(*inputs), inputs, gradient)

    def fused(*inputs: Any) -> Any:
        options = {"atten_mask": mask, "scale": width**-0.5, "sparse_mode": 2}
        return library("torch_npu").npu_fusion_attention(*inputs, heads, "BNSD", **options)[0]

    peer = partial(
        torch.nn.functional.scaled_dot_product_attention, is_causal=True, enable_gqa=True
    )
    return Contest(
        with_backward(fused, "npu"), {"SDPA, float32": with_backward(peer, torch.float32)}
    )


def paged_decode() -> Contest:
    torch = seeded_torch()
    query = torch.randn(8, 32, 128).bfloat16()
    keys_and_values = torch.randn(2, 64, 128, 8, 128).bfloat16()
    table, out = torch.randperm(640)[:64], torch.empty_like(query, device="npu")
    caches = keys_and_values.new_zeros(2, 640, 128, 8, 128).index_copy_(1, table, keys_and_values)
    lengths = torch.full([8], 1024, dtype=torch.int32)
    rest = 8, 32, 128**-0.5, table.view(8, 8).int().npu(), lengths, out
    paged = partial(library("torch_npu")._npu_paged_attention, query.npu(), *caches.npu(), *rest)

    def in_order(dtype: Any) -> Any:
        """The four heads that share a key head stand as its queries, as is fastest in SDPA."""
        k, v = keys_and_values.view(2, 8, 1024, 8, 128).transpose(2, 3).contiguous().to(dtype)
        q = query.view(8, 8, 4, 128).to(dtype)
        return lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v).flatten(1, 2)

    peers = {f"SDPA, {name}": in_order(getattr(torch, name)) for name in ("bfloat16", "float32")}
    return Contest(lambda: paged() or out, peers)


def grouped_matmul() -> Contest:
    """In float32, where torch.mm is fast on every processor."""
    torch = seeded_torch()
    counts = torch.randint(64, (4096,)).bincount(minlength=64)
    x, weight, sizes = torch.randn(4096, 1024), torch.randn(64, 1024, 512), counts.tolist()
    options = {"group_list": counts.npu(), "group_list_type": 1, "group_type": 0, "split_item": 2}
    own = partial(library("torch_npu").npu_grouped_matmul, [x.npu()], [weight.npu()], **options)

    def loop() -> Any:
        y = x.new_empty(len(x), weight.shape[2])
        for rows, matrix, out in zip(x.split(sizes), weight, y.split(sizes), strict=True):
            torch.mm(rows, matrix, out=out)
        return [y]

    return Contest(own, {"torch.mm loop": loop})


def quant_matmul(rows: int, copies: int = 1) -> Contest:
    """It multiplies by each of so many copies of the weight in turn."""
    torch = seeded_torch()
    x, weight = (torch.randint(-128, 128, (n, 4096), dtype=torch.int8) for n in (rows, 4096))
    scale, row_scale, wide = torch.rand(4096), torch.rand(rows), weight.float()
    weights = [weight.npu() for _ in range(copies)]
    options = {"scale": scale.npu(), "pertoken_scale": row_scale.npu()}
    multiply = partial(
        library("torch_npu").npu_quant_matmul, x.npu(), output_dtype=torch.bfloat16, **options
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
    streamed = weights if copies > 1 else []
    return Contest(lambda: list(map(multiply, weights))[-1], peers, streamed=streamed)


def cold_quant_matmul() -> Contest:
    """Together the weights are larger than a processor's cache, as a model's are."""
    return quant_matmul(1, copies=16)
