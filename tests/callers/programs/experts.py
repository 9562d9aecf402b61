"""A W8A8 expert layer through sglang's own MoE files, beside the same layer in float32."""

import importlib.util
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch
import torch_npu
from counting import CallCounter

# The rest of sglang needs a whole serving stack, and these files do not use it on one rank.
FOLDER = Path(importlib.util.find_spec("sglang").origin).parent / "srt/hardware_backend/npu/moe"
for name in ("distributed.communication_op", "layers.activation", "runtime_context"):
    sys.modules[f"sglang.srt.{name}"] = MagicMock()
routing, matmul, activation, finalize = (
    SimpleNamespace(**runpy.run_path(FOLDER / f"{name}.py"))
    for name in ("init_routing", "matmul", "activation", "finalize_routing")
)

TOKENS, WIDTH, INNER, EXPERTS, CHOICES = 33, 256, 128, 8, 2
torch.manual_seed(0)
x, logits = torch.randn(TOKENS, WIDTH).bfloat16(), torch.randn(TOKENS, EXPERTS)
logits[:, 3] = -100  # an expert with no tokens
up, down = torch.randn(EXPERTS, WIDTH, 2 * INNER) / 16, torch.randn(EXPERTS, INNER, WIDTH) / 11

shares, ids = logits.softmax(-1).topk(CHOICES)
gate, other = torch.einsum("th,tkhi->tki", x.float(), up[ids]).chunk(2, -1)
expected = torch.einsum(
    "tk,tki,tkih->th", shares, torch.nn.functional.silu(gate) * other, down[ids]
)


def product(codes, row_scales, counts, weight):
    scales = (weight.abs().amax(1) / 127).bfloat16()
    quantised = (weight / scales[:, None]).round().clamp(-127, 127).to(torch.int8)
    layer = SimpleNamespace(w_weight=torch_npu.npu_format_cast(quantised.npu(), 29))
    scaling = {"scale": [scales.npu()], "per_token_scale": [row_scales]}
    return matmul.GroupedMatmul().forward(
        layer, "w", codes, counts, torch.bfloat16, 1, True, **scaling
    )


with CallCounter() as counter:
    shares, ids, _ = torch_npu.npu_moe_gating_top_k_softmax(logits.npu(), k=CHOICES)
    router = routing.NPUMoEInitRouting_v2(quant_mode=1)
    codes, rows, counts, scales = router._init_routing(x.npu(), ids, EXPERTS, CHOICES)
    codes, scales = activation.NPUSwigluQuant()._apply_activation(
        product(codes, scales, counts, up)
    )
    outputs = product(codes, scales, counts, down)
    for last in (finalize.NPUFinalizeRouting(drop_pad_mode=2), finalize.NPUMoETokenUnpermute()):
        actual = last._finalize_routing(outputs, shares, rows, ids).cpu()
        error = (actual - expected).norm() / expected.norm()
        print(f"{type(last).__name__} is {error:.2%} from float32", file=sys.stderr)
        assert error < 0.03
print(json.dumps(counter.counts))
