"""Decoding through the torch_npu calls, as in examples/paged_llama.py, and in transformers.

The weights are random, so no scale needs calibrating. Each step is one token longer than the last.
"""

import copy
import itertools
from typing import Any

from foothill.catalog.npu.contest import Contest, Timed, library, seeded_torch
from foothill.catalog.npu.training import smollm2_model

SEQUENCES, PROMPT, LONGEST, BLOCK_SIZE = 4, 32, 512, 16
HEADS, KEY_HEADS, WIDTH = 9, 3, 64


class _Layer:
    def __init__(self, layer: Any) -> None:
        torch, attention, mlp = library("torch"), layer.self_attn, layer.mlp

        def in_int8(*linears: Any) -> tuple[Any, Any]:
            weight = torch.cat([linear.weight for linear in linears]).T.contiguous()
            scales = weight.abs().amax(0) / 127
            return (weight / scales).round().to("npu", torch.int8), scales.npu()

        self.qkv = in_int8(attention.q_proj, attention.k_proj, attention.v_proj)
        self.gate_up = in_int8(mlp.gate_proj, mlp.up_proj)
        self.o, self.down = in_int8(attention.o_proj), in_int8(mlp.down_proj)
        norms = layer.input_layernorm, layer.post_attention_layernorm
        self.gammas = [norm.weight.to("npu", torch.bfloat16) for norm in norms]
        shape = 2, SEQUENCES * LONGEST // BLOCK_SIZE, BLOCK_SIZE, KEY_HEADS, WIDTH
        self.caches = torch.zeros(shape, dtype=torch.bfloat16, device="npu")


def _through_torch_npu(model: Any) -> Any:
    torch, calls = library("torch"), library("torch_npu")
    layers = [_Layer(layer) for layer in model.model.layers]
    embedding = model.lm_head.weight.npu()
    gamma = model.model.norm.weight.to("npu", torch.bfloat16)
    angles = torch.arange(LONGEST)[:, None] * model.model.rotary_emb.inv_freq
    rotations = torch.cat([angles.cos(), angles.sin()], 1).to("npu", torch.bfloat16)
    table = torch.arange(SEQUENCES * LONGEST // BLOCK_SIZE).view(SEQUENCES, -1)
    options = {
        "atten_mask": torch.ones(2048, 2048, dtype=torch.int8, device="npu").triu(1),
        "block_table": table.to("npu", torch.int32),
        **{"sparse_mode": 3, "input_layout": "TND", "block_size": BLOCK_SIZE},
        **{"num_heads": HEADS, "num_key_value_heads": KEY_HEADS, "scale": WIDTH**-0.5},
    }

    def multiply(weight: Any, codes: Any, scales: Any) -> Any:
        return calls.npu_quant_matmul(
            codes, *weight, pertoken_scale=scales, output_dtype=gamma.dtype
        )

    def after_a_norm(weight: Any, update: Any, residual: Any, gamma: Any) -> Any:
        codes, _, residual, scales, _ = calls.npu_add_rms_norm_dynamic_quant(
            update, residual, gamma
        )
        return multiply(weight, codes, scales), residual

    def extend(tokens: Any, start: int) -> Any:
        count = tokens.shape[1]
        places = torch.arange(start, start + count).repeat(SEQUENCES, 1)
        positions = places.flatten().npu()
        slots = (places + LONGEST * torch.arange(SEQUENCES)[:, None]).flatten().npu()
        lengths = {
            "actual_seq_lengths": list(range(count, count * SEQUENCES + 1, count)),
            "actual_seq_lengths_kv": [start + count] * SEQUENCES,
        }
        update = embedding[tokens.flatten().npu()].bfloat16()
        residual = torch.zeros_like(update)
        for layer in layers:
            qkv, residual = after_a_norm(layer.qkv, update, residual, layer.gammas[0])
            q, k, v = qkv.split([HEADS * WIDTH, KEY_HEADS * WIDTH, KEY_HEADS * WIDTH], 1)
            q, k = calls.npu_mrope(positions, q, k, rotations, WIDTH)
            q, k, v = (x.unflatten(1, (-1, WIDTH)).contiguous() for x in (q, k, v))
            calls.npu_scatter_pa_kv_cache(k, v, *layer.caches, slots, cache_mode="Norm")
            caches = layer.caches.flatten(3)
            out, _ = calls.npu_fused_infer_attention_score(q, *caches, **lengths, **options)
            update = multiply(layer.o, *calls.npu_dynamic_quant(out.flatten(1)))
            halves, residual = after_a_norm(layer.gate_up, update, residual, layer.gammas[1])
            gated = calls.npu_dequant_swiglu_quant(halves, activate_left=True, quant_mode=1)
            update = multiply(layer.down, *gated)
        hidden = calls.npu_add_rms_norm(update, residual, gamma)[0][count - 1 :: count]
        return (hidden.float() @ embedding.T).cpu()

    return extend


def _in_transformers(model: Any) -> Any:
    cache = library("transformers").DynamicCache()

    def extend(tokens: Any, start: int) -> Any:
        if cache.get_seq_length() > start:
            cache.crop(start)
        # By position, since releases of transformers differ on the cache's name.
        return model(tokens, None, None, cache).logits[:, -1].float()

    return extend


def contest() -> Contest:
    model, torch = smollm2_model().eval(), seeded_torch()
    torch.set_grad_enabled(False)
    tokens = torch.randint(model.config.vocab_size, (SEQUENCES, LONGEST))

    def steps(extend: Any) -> Timed:
        extend(tokens[:, :PROMPT], 0)
        starts = itertools.cycle(range(PROMPT, LONGEST))
        return lambda: extend(tokens[:, (start := next(starts)), None], start)

    peers = {
        f"transformers, {name}": steps(
            _in_transformers(copy.deepcopy(model).to(getattr(torch, name)))
        )
        for name in ("bfloat16", "float32")
    }
    # Eight bits leave the logits about a twentieth off. A wrong step leaves them unrelated.
    return Contest(steps(_through_torch_npu(model)), peers, tolerance=0.15)
