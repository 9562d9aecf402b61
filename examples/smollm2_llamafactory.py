"""SmolLM2 fine-tuned through LLaMA-Factory's Ascend kernels, beside the stock model on the CPU.

pip install --no-deps llamafactory==0.9.5
foothill npu python examples/smollm2_llamafactory.py
"""

import statistics
import sys

import smollm2
import torch
from llamafactory.v1.plugins.model_plugins.kernels.interface import apply_default_kernels
from training import Trainer

STEPS, TOKENS = 8, 128


def loss_of(model, tokens):
    tokens = tokens.to(model.device)
    return model(tokens, labels=tokens).loss


def main():
    (model, tokenize), (patched, _) = (smollm2.load(torch.float32) for _ in range(2))
    tokens = tokenize(smollm2.DECLARATION + smollm2.GETTYSBURG)
    stock, ascend = (
        Trainer(model.train(), loss_of, 1e-3),
        Trainer(patched.train().npu(), loss_of, 1e-3),
    )

    # LLaMA-Factory patches transformers itself, so the stock model must train first.
    for trainer in (stock, ascend):
        if trainer is ascend:
            apply_default_kernels(patched, "auto")
        for step in range(STEPS):
            trainer.step(tokens[:, 16 * step :][:, :TOKENS])
    with torch.profiler.profile() as profile, torch.inference_mode():  # autograd would count twice
        loss_of(patched, tokens[:, :8])
    calls = {
        event.key: event.count for event in profile.key_averages() if event.key.startswith("npu::")
    }

    print(f"torch_npu calls in a forward pass: {calls}")
    for name, trainer in {"stock, CPU": stock, "Ascend kernels, npu": ascend}.items():
        losses = " ".join(f"{loss:.4f}" for loss in trainer.losses)
        print(f"{name:20} {statistics.median(trainer.seconds):.2f} s a step; losses {losses}")
    follows = torch.tensor(ascend.losses).allclose(torch.tensor(stock.losses), rtol=1e-4)
    return 0 if follows and len(calls) == 3 and ascend.losses[-1] < ascend.losses[0] else 1


if __name__ == "__main__":
    sys.exit(main())
