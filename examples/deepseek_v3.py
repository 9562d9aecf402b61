"""A two-layer DeepSeek-V3 in torch_npu calls, with a paged latent cache and W4A16 experts.

    foothill npu python examples/deepseek_v3.py
    foothill npu torchrun --nproc-per-node 2 examples/deepseek_v3.py

With several ranks, each has its own sequences and a share of the experts. The weights are random,
and transformers gets the same ones, dequantised.
"""

import os
import sys

import torch
import torch.distributed as dist
import torch_npu
from transformers import DeepseekV3Config, DeepseekV3ForCausalLM

CONFIG = DeepseekV3Config(
    vocab_size=500,
    hidden_size=256,
    intermediate_size=512,
    moe_intermediate_size=128,
    num_hidden_layers=2,
    first_k_dense_replace=0,
    num_attention_heads=4,
    num_key_value_heads=4,
    q_lora_rank=64,
    n_routed_experts=16,
    num_experts_per_tok=4,
    n_group=4,
    topk_group=2,
    initializer_range=0.06,
)
HEADS, EXPERTS = CONFIG.num_attention_heads, CONFIG.n_routed_experts
LATENT, ROPE, PLAIN = CONFIG.kv_lora_rank, CONFIG.qk_rope_head_dim, CONFIG.qk_nope_head_dim
SEQUENCES, PROMPT, LONGEST, BLOCK_SIZE = 2, 27, 48, 16
GROUP = 32  # so many rows of an expert's weight share a scale


def on_device(tensor):
    return tensor.to("npu", torch.float16).contiguous()


def linear(x, module):
    return x @ module.weight.T


def norm(x, module):
    return torch_npu.npu_rms_norm(x, module.weight, module.variance_epsilon)[0]


def in_four_bits(weights, mine):
    """Rounds (E, N, K) weights in place. Returns the chosen experts' codes, scales and offsets."""
    runs = weights.mT.unflatten(1, (-1, GROUP))
    lowest, highest = runs.aminmax(dim=2, keepdim=True)
    scales = ((highest - lowest) / 15).half().float()
    offsets = (lowest / scales + 8).round()
    codes = (runs / scales - offsets).round().clamp(-8, 7)
    runs.copy_((codes + offsets) * scales)
    packed = torch_npu.npu_convert_weight_to_int4pack(
        codes[mine].flatten(1, 2).int().contiguous().npu()
    )
    tables = {"antiquant_scale": scales, "antiquant_offset": offsets}
    return {"weight": [packed], **{name: [on_device(x[mine, :, 0])] for name, x in tables.items()}}


class Layer:
    def __init__(self, layer, experts, group):
        """`layer` is transformers' own, on the device, and serves only to hold weights."""
        self.layer, self.experts, self.group = layer, experts, group
        # The keys' and values' projections move to the other side, so only latents are cached.
        by_head = layer.self_attn.kv_b_proj.weight.view(HEADS, -1, LATENT)
        self.into_latent, self.out_of_latent = by_head[:, :PLAIN], by_head[:, PLAIN:].mT
        shape = SEQUENCES * LONGEST // BLOCK_SIZE, BLOCK_SIZE, 1
        self.caches = [on_device(torch.full((*shape, n), torch.nan)) for n in (ROPE, LATENT)]

    def attend(self, x, cos, sin, slots, options):
        a, tokens = self.layer.self_attn, len(x)
        query = linear(norm(linear(x, a.q_a_proj), a.q_a_layernorm), a.q_b_proj)
        plain, turned = query.view(tokens, HEADS, -1).split([PLAIN, ROPE], -1)
        turned = torch_npu.npu_interleave_rope(turned[:, :, None], cos, sin)[:, :, 0]
        ropes, latents, _, _ = torch_npu.npu_kv_rmsnorm_rope_cache(
            linear(x, a.kv_a_proj_with_mqa)[:, None, None],
            *(a.kv_a_layernorm.weight, cos, sin, slots, *self.caches),
            epsilon=a.kv_a_layernorm.variance_epsilon,
            cache_mode="PA",
        )
        out, _ = torch_npu.npu_fused_infer_attention_score_v2(
            torch_npu.npu_transpose_batchmatmul(plain, self.into_latent, perm_x1=[1, 0, 2]),
            *[latents.flatten(2)] * 2,
            query_rope=turned,
            key_rope=ropes.flatten(2),
            softmax_scale=a.scaling,
            **options,
        )
        out = torch_npu.npu_transpose_batchmatmul(out, self.out_of_latent)
        return linear(out.flatten(1), a.o_proj)

    def through_experts(self, rows, counts):
        groups = {"group_list": counts, "group_list_type": 1, "group_type": 0, "split_item": 2}
        (halves,) = torch_npu.npu_grouped_matmul([rows], **self.experts[0], **groups)
        return torch_npu.npu_grouped_matmul(
            [torch_npu.npu_swiglu(halves)], **self.experts[1], **groups
        )[0]

    def mix(self, x):
        gate, shared = self.layer.mlp.gate, self.layer.mlp.shared_experts
        weights, chosen, _ = torch_npu.npu_moe_gating_top_k(
            x.float() @ gate.weight.float().T,
            CONFIG.num_experts_per_tok,
            bias=gate.e_score_correction_bias.float(),
            k_group=CONFIG.topk_group,
            group_count=CONFIG.n_group,
            group_select_mode=1,
            norm_type=1,
            routed_scaling_factor=CONFIG.routed_scaling_factor,
        )
        halves = torch.cat([linear(x, shared.gate_proj), linear(x, shared.up_proj)], 1)
        common = linear(torch_npu.npu_swiglu(halves), shared.down_proj)
        if not self.group:
            rows, places, counts, _ = torch_npu.npu_moe_init_routing_v2(
                x,
                chosen,
                active_num=chosen.numel(),
                expert_num=EXPERTS,
                expert_tokens_num_type=1,
                expert_tokens_num_flag=True,
                active_expert_range=[0, EXPERTS],
                quant_mode=-1,
            )
            rows = self.through_experts(rows, counts)
            return common + torch_npu.npu_moe_token_unpermute(rows, places, weights.half())
        ranks = self.group, dist.get_world_size(), dist.get_rank(), EXPERTS
        rows, _, sources, counts, ends, _, _ = torch_npu.npu_moe_distribute_dispatch_v2(
            x, chosen, *ranks
        )
        rows = self.through_experts(rows, counts)
        return torch_npu.npu_moe_distribute_combine_v2(
            rows, chosen, sources, ends, weights, *ranks, shared_expert_x=common
        )


def logits_after(model, layers, table, tokens, start):
    """Takes each sequence's next tokens, of which the first has the position `start`."""
    count = tokens.shape[1]
    positions = torch.arange(start, start + count)
    slots = (
        (table[:, positions // BLOCK_SIZE] * BLOCK_SIZE + positions % BLOCK_SIZE).flatten().npu()
    )
    frequencies = CONFIG.rope_parameters["rope_theta"] ** -(torch.arange(0, ROPE, 2) / ROPE)
    angles = (positions[:, None] * frequencies).repeat(SEQUENCES, 2)[:, None, None]
    options = {
        "input_layout": "TND_NTD",
        "num_query_heads": HEADS,
        "num_key_value_heads": 1,
        "sparse_mode": 3,
        "atten_mask": torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1),
        "block_table": table.int().npu(),
        "block_size": BLOCK_SIZE,
        "actual_seq_qlen": [count * (index + 1) for index in range(SEQUENCES)],
        "actual_seq_kvlen": [start + count] * SEQUENCES,
    }
    cos, sin = on_device(angles.cos()), on_device(angles.sin())
    x = model.model.embed_tokens(tokens.flatten().npu())
    for layer in layers:
        x = x + layer.attend(norm(x, layer.layer.input_layernorm), cos, sin, slots, options)
        x = x + layer.mix(norm(x, layer.layer.post_attention_layernorm))
    return linear(norm(x, model.model.norm), model.lm_head).view(SEQUENCES, count, -1).cpu()


@torch.no_grad()
def main():
    rank, ranks, group = 0, int(os.environ.get("WORLD_SIZE", 1)), None
    if ranks > 1:
        rank = int(os.environ["RANK"])
        torch.npu.set_device(rank)
        dist.init_process_group(
            "hccl", sys.argv[1] if sys.argv[1:] else None, rank=rank, world_size=ranks
        )
        group = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    torch.manual_seed(0)
    model = DeepseekV3ForCausalLM(CONFIG).eval().half().float()
    mine, experts = slice(rank * EXPERTS // ranks, (rank + 1) * EXPERTS // ranks), []
    for mlp in (layer.mlp for layer in model.model.layers):
        mlp.gate.e_score_correction_bias.copy_(torch.randn(EXPERTS).div(20).half())
        experts.append(
            [in_four_bits(x, mine) for x in (mlp.experts.gate_up_proj, mlp.experts.down_proj)]
        )

    torch.manual_seed(rank)
    tokens = torch.randint(CONFIG.vocab_size, (SEQUENCES, LONGEST))
    expected = model(tokens).logits
    model.to("npu", torch.float16)
    layers = [Layer(*parts, group) for parts in zip(model.model.layers, experts, strict=True)]
    table = torch.randperm(SEQUENCES * LONGEST // BLOCK_SIZE).view(SEQUENCES, -1)
    steps = [(0, PROMPT), *((start, start + 1) for start in range(PROMPT, LONGEST))]
    logits = torch.cat([logits_after(model, layers, table, tokens[:, a:b], a) for a, b in steps], 1)
    if group:
        dist.destroy_process_group()

    errors = (logits - expected).norm(dim=-1) / expected.norm(dim=-1)
    # Rounding may tip a router that is nearly undecided, and that token then differs by more.
    close = (errors < 0.01).sum().item()
    print(f"rank {rank}: {close} of {errors.numel()} tokens' logits are within 1% of transformers'")
    print(f"rank {rank}: the median is {errors.median():.2%} off")
    return 0 if close >= 0.9 * errors.numel() else 1


if __name__ == "__main__":
    sys.exit(main())
