"""Work for the virtual npu device, each with the ways to do the same without it."""

from collections.abc import Callable
from functools import partial

from foothill.catalog.npu import calls, decoding, training
from foothill.catalog.npu.contest import Contest

WORKLOADS: dict[str, Callable[[], Contest]] = {
    "W8A8 decoding, SmolLM2-135M's shape, 4 sequences": decoding.contest,
    "training step, SmolLM2-135M's shape, LLaMA-Factory's kernels": training.smollm2,
    "training step, two-layer Qwen2 at width 512": partial(training.qwen2, 4096),
    "the same step with a vocabulary of 49152": partial(training.qwen2, 49152),
    "add of 16 elements": calls.add,
    "npu_dynamic_quant, 4x576": calls.dynamic_quant,
    "npu_quant_matmul, 1x4096 by 16 weights of 4096x4096 in turn": calls.cold_quant_matmul,
    **{
        f"npu_quant_matmul, {rows}x4096 by 4096x4096": partial(calls.quant_matmul, rows)
        for rows in (32, 512)
    },
    "npu_grouped_matmul, 4096 rows, 64 experts of 1024x512": calls.grouped_matmul,
    "paged decode, 8 sequences of 1024 keys in 640 blocks": calls.paged_decode,
    "npu_fusion_attention with backward, causal 1x8x2048x128": partial(
        calls.attention, (1, 8, 2048, 128), 8
    ),
    "the same, 4x9x256x64 with 3 key heads": partial(calls.attention, (4, 9, 256, 64), 3),
}
