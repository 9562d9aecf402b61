"""A Llama decoder written in torch_npu calls, as vllm-ascend and sglang write theirs.

Sequences are packed one after another, and their keys and values lie in a paged cache.
"""

import itertools
from typing import NamedTuple

import torch
import torch_npu

BLOCK_SIZE = 16
# Room for values larger than any that calibration saw.
HEADROOM = 1.5


def on_device(tensor, dtype=torch.bfloat16):
    return tensor.detach().to("npu", dtype).contiguous()


def weights_of(layer):
    """A transformers layer's four matrices, each (inputs, outputs), and what each one reads."""
    attention, mlp = layer.self_attn, layer.mlp
    groups = {
        "qkv": [attention.q_proj, attention.k_proj, attention.v_proj],
        "o": [attention.o_proj],
        "gate_up": [mlp.gate_proj, mlp.up_proj],
        "down": [mlp.down_proj],
    }
    return {
        n: (torch.cat([linear.weight for linear in g]).T.float(), g[0]) for n, g in groups.items()
    }


class FloatLayer:
    """Each method takes activations, and returns their product with one matrix."""

    def __init__(self, layer):
        norms = layer.input_layernorm, layer.post_attention_layernorm
        self.gammas, self.epsilon = (
            [on_device(norm.weight) for norm in norms],
            norms[0].variance_epsilon,
        )
        self.weights = {
            name: self.prepare(name, *parts) for name, parts in weights_of(layer).items()
        }

    def prepare(self, name, weight, module):
        return on_device(weight)

    def multiply(self, name, x):
        return torch_npu.npu_grouped_matmul([x], [self.weights[name]], group_type=-1)[0]

    def qkv(self, update, residual):
        x, _, residual = torch_npu.npu_add_rms_norm(update, residual, self.gammas[0], self.epsilon)
        return self.multiply("qkv", x), residual

    def o(self, x):
        return self.multiply("o", x)

    def gate_up(self, update, residual):
        x, _, residual = torch_npu.npu_add_rms_norm(update, residual, self.gammas[1], self.epsilon)
        return self.multiply("gate_up", x), residual

    def down(self, x):
        return self.multiply("down", torch_npu.npu_swiglu(x))


class Int8Weight(NamedTuple):
    codes: torch.Tensor
    scales: torch.Tensor  # of each output
    input_factors: torch.Tensor  # what each input must be multiplied by, or for qkv divided by


class Int8Layer(FloatLayer):
    """W8A8. The input of qkv has scales that were fixed in calibration, and the others find theirs.

    A few channels are far larger than the rest. As in SmoothQuant, each channel is shrunk by a
    factor that its row of the weight takes on, so that the two share the difficulty.
    """

    def __init__(self, layer, peaks):
        self.peaks = peaks
        super().__init__(layer)
        self.zero_points = torch.zeros_like(self.gammas[0])

    def prepare(self, name, weight, module):
        peak = self.peaks[module].clamp_min(1e-3)
        divisors = (peak / weight.abs().amax(1)).sqrt()
        if name == "qkv":
            factors = divisors = (divisors * HEADROOM * (peak / divisors).max() / 127).bfloat16()
        else:
            factors = (1 / divisors).bfloat16()
            divisors = 1 / factors.float()
        weight = weight * divisors[:, None]
        scales = weight.abs().amax(0) / 127
        codes = torch_npu.npu_format_cast(on_device((weight / scales).round(), torch.int8), 29)
        return Int8Weight(codes, on_device(scales, torch.float32), on_device(factors))

    def multiply(self, name, codes, row_scales=None):
        weight, scales, _ = self.weights[name]
        return torch_npu.npu_quant_matmul(
            codes, weight, scales, pertoken_scale=row_scales, output_dtype=torch.bfloat16
        )

    def qkv(self, update, residual):
        scaling = self.weights["qkv"].input_factors, self.zero_points
        codes, _, residual = torch_npu.npu_add_rms_norm_quant(
            update, residual, self.gammas[0], *scaling, epsilon=self.epsilon
        )
        return self.multiply("qkv", codes), residual

    def o(self, x):
        factors = self.weights["o"].input_factors
        return self.multiply("o", *torch_npu.npu_dynamic_quant(x, smooth_scales=factors))

    def gate_up(self, update, residual):
        factors = self.weights["gate_up"].input_factors
        codes, _, residual, scales, _ = torch_npu.npu_add_rms_norm_dynamic_quant(
            update, residual, self.gammas[1], smooth_scale1=factors, epsilon=self.epsilon
        )
        return self.multiply("gate_up", codes, scales), residual

    def down(self, x):
        factors = self.weights["down"].input_factors
        gated = torch_npu.npu_dequant_swiglu_quant(
            x, quant_scale=factors, activate_left=True, quant_mode=1
        )
        return self.multiply("down", *gated)


class Batch:
    """Sequences that are being served, each with room for `longest` tokens."""

    def __init__(self, model, layers, count, longest):
        config, blocks = model.config, -(-longest // BLOCK_SIZE)
        self.layers, self.config, self.lengths = layers, config, [0] * count
        self.embedding = on_device(model.model.embed_tokens.weight)
        self.gamma = on_device(model.model.norm.weight)
        self.head = on_device(model.lm_head.weight, torch.float32)
        angles = torch.arange(longest)[:, None] * model.model.rotary_emb.inv_freq.float()
        self.rotations = on_device(torch.cat([angles.cos(), angles.sin()], 1))
        self.mask = torch.ones(2048, 2048, dtype=torch.int8, device="npu").triu(1)
        # Blocks are handed out in no order, and hold garbage until they are written.
        self.table = torch.randperm(count * blocks, dtype=torch.int32).view(count, blocks)
        shape = (
            len(layers),
            2,
            count * blocks,
            BLOCK_SIZE,
            config.num_key_value_heads,
            config.head_dim,
        )
        self.caches = torch.full(shape, torch.nan, dtype=torch.bfloat16, device="npu")

    def extend(self, sequences, only_last=True):
        """Takes more tokens for each sequence. Returns the logits after its last, or after each."""
        counts = list(map(len, sequences))
        starts, self.lengths = (
            self.lengths,
            [a + b for a, b in zip(self.lengths, counts, strict=True)],
        )
        positions = torch.cat(list(map(torch.arange, starts, self.lengths)))
        owners = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
        slots = self.table[owners, positions // BLOCK_SIZE] * BLOCK_SIZE + positions % BLOCK_SIZE
        ends = list(itertools.accumulate(counts))
        places = positions.npu(), slots.npu(), self.table.npu(), ends

        update = self.embedding[torch.cat(list(sequences)).npu()]
        residual = torch.zeros_like(update)
        for layer, caches in zip(self.layers, self.caches, strict=True):
            qkv, residual = layer.qkv(update, residual)
            gate_up, residual = layer.gate_up(layer.o(self.attend(qkv, caches, *places)), residual)
            update = layer.down(gate_up)
        hidden, _, _ = torch_npu.npu_add_rms_norm(
            update, residual, self.gamma, self.config.rms_norm_eps
        )
        rows = hidden[[end - 1 for end in ends]] if only_last else hidden
        return (rows.float() @ self.head.T).cpu()

    def attend(self, qkv, caches, positions, slots, table, ends):
        config = self.config
        heads, kv_heads, width = (
            config.num_attention_heads,
            config.num_key_value_heads,
            config.head_dim,
        )
        query, key, value = qkv.split([heads * width, kv_heads * width, kv_heads * width], 1)
        query, key = torch_npu.npu_mrope(positions, query, key, self.rotations, width)
        query, key, value = (
            projection.unflatten(1, (-1, width)).contiguous() for projection in (query, key, value)
        )
        torch_npu.npu_scatter_pa_kv_cache(key, value, *caches, slots, cache_mode="Norm")
        out, _ = torch_npu.npu_fused_infer_attention_score(
            query,
            *caches.flatten(3),
            atten_mask=self.mask,
            sparse_mode=3,
            input_layout="TND",
            block_table=table,
            block_size=BLOCK_SIZE,
            actual_seq_lengths=ends,
            actual_seq_lengths_kv=self.lengths,
            num_heads=heads,
            num_key_value_heads=kv_heads,
            scale=width**-0.5,
        )
        return out.flatten(1)
