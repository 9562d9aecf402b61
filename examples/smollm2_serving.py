"""SmolLM2 served in W8A8 on the virtual device, beside the bfloat16 model in transformers.

    foothill npu python examples/smollm2_serving.py

Scales are calibrated on one passage, and perplexity is measured on another.
"""

import sys
import time

import smollm2
import torch
from paged_llama import Batch, FloatLayer, Int8Layer, weights_of
from transformers import AutoTokenizer

PROMPTS = [
    "The capital of France is",
    "To make a good cup of tea, first",
    "The foothills lie between the plain and the mountains, and in the spring they are",
    "Once",
]
NEW_TOKENS = 16


def calibrate(model, tokens):
    """The largest value in each input channel of each matrix."""
    peaks = {}
    hooks = [
        module.register_forward_pre_hook(lambda m, x: peaks.update({m: x[0].abs().amax((0, 1))}))
        for layer in model.model.layers
        for _, module in weights_of(layer).values()
    ]
    model(tokens)
    for hook in hooks:
        hook.remove()
    return peaks


def logits_through_the_cache(model, layers, tokens):
    """Beside a second sequence, and in two parts, so that the second reads cached keys."""
    batch = Batch(model, layers, 2, len(tokens))
    parts = [
        batch.extend([part, tokens[:3]], only_last=False)[:-3] for part in tokens.tensor_split([37])
    ]
    return torch.cat(parts)


def generate(model, layers, prompts):
    """Greedy. Returns the new tokens, and how many came in a second."""
    batch = Batch(model, layers, len(prompts), max(map(len, prompts)) + NEW_TOKENS)
    start, chosen = time.perf_counter(), [prompts]
    for _ in range(NEW_TOKENS):
        chosen.append(batch.extend(chosen[-1]).argmax(1, keepdim=True))
    tokens = torch.cat(chosen[1:], 1)
    return tokens, tokens.numel() / (time.perf_counter() - start)


def generate_in_transformers(model, tokenizer):
    inputs = tokenizer(PROMPTS, return_tensors="pt", padding=True, padding_side="left")
    start = time.perf_counter()
    model.generate(**inputs, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS, do_sample=False)
    return len(PROMPTS) * NEW_TOKENS / (time.perf_counter() - start)


@torch.no_grad()
def main():
    (exact, tokenize), (usual, _) = smollm2.load(torch.float32), smollm2.load(torch.bfloat16)
    tokenizer, tokens = AutoTokenizer.from_pretrained(smollm2.MODEL), tokenize(smollm2.GETTYSBURG)
    peaks = calibrate(exact, tokenize(smollm2.DECLARATION))
    plain = [FloatLayer(layer) for layer in exact.model.layers]
    quantised = [Int8Layer(layer, peaks) for layer in exact.model.layers]

    truth = exact(tokens).logits[0]
    logits = {
        "transformers, bfloat16": usual(tokens).logits[0].float(),
        "torch_npu, bfloat16": logits_through_the_cache(exact, plain, tokens[0]),
        "torch_npu, W8A8": logits_through_the_cache(exact, quantised, tokens[0]),
    }
    errors = [((output - truth).norm() / truth.norm()).item() for output in logits.values()]
    perplexities = [smollm2.perplexity(output[None], tokens) for output in logits.values()]
    for name, perplexity, error in zip(logits, perplexities, errors, strict=True):
        print(f"{name:23} perplexity {perplexity:.2f}; logits {error:.1%} from float32's")

    continuations, rate = generate(exact, quantised, [tokenize(prompt)[0] for prompt in PROMPTS])
    for prompt, continuation in zip(PROMPTS, continuations, strict=True):
        print(repr(prompt + tokenizer.decode(continuation)))
    usual_rate = generate_in_transformers(usual, tokenizer)
    print(f"tokens a second: {rate:.1f} in W8A8, and {usual_rate:.1f} in transformers")
    return 0 if errors[1] < 1.5 * errors[0] and perplexities[2] < 1.1 * perplexities[0] else 1


if __name__ == "__main__":
    sys.exit(main())
