"""AddRmsNormQuant on a real model's activations, checked against float64.

A residual stream has outliers that random data lacks. Needs `pip install torch transformers`.
"""

import functools
import sys

import smollm2
import torch

import foothill
from foothill.catalog import RECORDS
from foothill.reference.accuracy import Verdict


def residual_adds(model, tokens):
    """(residual, layer output, norm weight, the model's own sum) for every add."""
    layers, norms = model.model.layers, smollm2.norms_of(model)
    residuals, outputs = [], []
    for norm in norms:
        norm.register_forward_pre_hook(lambda _, inputs: residuals.append(inputs[0]))
    for layer in layers:
        layer.self_attn.register_forward_hook(lambda _, __, result: outputs.append(result[0]))
        layer.mlp.register_forward_hook(lambda _, __, result: outputs.append(result))
    model.model(tokens)
    weights = [norm.weight for norm in norms[1:]]
    return list(zip(residuals[:-1], outputs, weights, residuals[1:], strict=True))


@torch.no_grad()
def main():
    model, tokenize = smollm2.load()
    tokens, epsilon = tokenize(smollm2.GETTYSBURG), model.config.rms_norm_eps
    adds = residual_adds(model, tokens)
    sizes = torch.stack([total.abs().float() for *_, total in adds])
    print(f"{len(adds)} residual adds on {tokens.numel()} tokens", end="; ")
    print(f"the largest activation is {sizes.max():.0f}, the median {sizes.median():.1f}")

    passed = True
    for dtype, target in smollm2.TARGETS.items():
        verdicts = []
        for x1, x2, gamma, total in adds:
            y = torch.nn.functional.rms_norm(total.float(), gamma.shape, gamma.float(), epsilon)
            arguments = x1, x2, gamma, y.abs().amax((0, 1)).clamp_min(1e-6) / target
            options = {"epsilon": epsilon, "dtype": dtype}
            results = foothill.add_rms_norm_quant(*arguments, **options)
            verdicts.append(RECORDS["add_rms_norm_quant"].accuracy(results, *arguments, **options))
            passed &= torch.equal(results[2], total)
        verdict = functools.reduce(Verdict.merged, verdicts)
        print(
            f"{dtype:14} {verdict.misrounded} of {verdict.elements} codes differ from float64's; "
            f"{verdict.outside} lie outside the stated accuracy"
        )
        passed &= verdict.passed and verdict.is_rarely_misrounded
    print("Passed, and every x equals the model's own sum." if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
