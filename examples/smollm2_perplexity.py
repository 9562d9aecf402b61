"""SmolLM2 with every residual add and RMSNorm fused and quantised, and what that costs it.

Scales are calibrated on one passage, and perplexity is measured on another.
"""

import sys

import smollm2
import torch

import foothill

# Room for values larger than any that calibration saw.
HEADROOM = 2


def calibrate(model, tokens):
    """Each norm's largest output in each channel."""
    peaks = []
    hooks = [
        norm.register_forward_hook(lambda _, __, y: peaks.append(y.abs().amax((0, 1))))
        for norm in smollm2.norms_of(model)
    ]
    model(tokens)
    for hook in hooks:
        hook.remove()
    return peaks


def fuse(norm, peak, dtype):
    fused = foothill.torch.AddRmsNormQuant(peak.shape, norm.variance_epsilon, quant_dtype=dtype)
    fused.load_state_dict(norm.state_dict())
    fused.scale.copy_(HEADROOM * peak.clamp_min(1e-6) / smollm2.TARGETS[dtype])

    def add_and_norm(residual, update):
        codes, residual = fused(residual, update)
        # The matrix products stay in float32, so the codes are turned back into values.
        values = foothill.hifloat8.decode(codes) if dtype == "hifloat8" else codes.float()
        return values * fused.scale, residual

    return add_and_norm


def logits_with(steps, model, tokens):
    """The model's forward pass, with steps[i](residual, update) for each add and norm."""
    steps, update = iter(steps), model.model.embed_tokens(tokens)
    residual = torch.zeros_like(update)
    positions = model.model.rotary_emb(update, torch.arange(tokens.shape[1])[None])
    for layer in model.model.layers:
        hidden, residual = next(steps)(residual, update)
        update, _ = layer.self_attn(hidden, position_embeddings=positions, attention_mask=None)
        hidden, residual = next(steps)(residual, update)
        update = layer.mlp(hidden)
    return model.lm_head(next(steps)(residual, update)[0])


@torch.no_grad()
def main():
    model, tokenize = smollm2.load(torch.float32)
    norms, peaks = smollm2.norms_of(model), calibrate(model, tokenize(smollm2.DECLARATION))
    tokens = tokenize(smollm2.GETTYSBURG)
    logits = model(tokens).logits
    separate = [lambda a, b, norm=norm: (norm(a + b), a + b) for norm in norms]
    torch.testing.assert_close(logits_with(separate, model, tokens), logits)

    baseline, ratios = smollm2.perplexity(logits, tokens), []
    print(f"perplexity on {tokens.numel()} tokens\n{'unquantised':14} {baseline:.2f}")
    for dtype in smollm2.TARGETS:
        steps = [fuse(norm, peak, dtype) for norm, peak in zip(norms, peaks, strict=True)]
        result = smollm2.perplexity(logits_with(steps, model, tokens), tokens)
        print(f"{dtype:14} {result:.2f}")
        ratios.append(result / baseline)
    return 0 if all(ratio < 1.25 for ratio in ratios) else 1


if __name__ == "__main__":
    sys.exit(main())
