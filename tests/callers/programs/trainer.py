"""One step of Qwen3 and of Qwen3-MoE, on the CPU and then under a trainer's Ascend patches.

Its argument is the trainer. It prints the calls that each model made.
"""

import json
import sys

import torch
import transformers
from counting import CallCounter

SIZES = {
    "vocab_size": 100,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.1,
}
# With so many experts, some get no tokens.
EXPERTS = {"num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
TOKENS = torch.randint(100, (2, 7), generator=torch.Generator().manual_seed(0))


def build(name):
    torch.manual_seed(0)
    sizes = SIZES | (EXPERTS if "Moe" in name else {})
    config = getattr(transformers, f"{name}Config")(**sizes, architectures=[f"{name}ForCausalLM"])
    return transformers.AutoModelForCausalLM.from_config(config)


def step(model):
    tokens = TOKENS.to(model.device)
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    return {"loss": loss.cpu()} | {
        name: weight.grad.cpu() for name, weight in model.named_parameters()
    }


def llamafactory(name):
    from llamafactory.v1.plugins.model_plugins.kernels.interface import apply_default_kernels

    return apply_default_kernels(build(name).npu(), "auto")


def verl(name):
    from verl.models.transformers.npu_patch import apply_npu_patches

    apply_npu_patches()
    return build(name).npu()


def swift(name):
    import swift.model  # noqa: F401 (it patches when it sees a device)

    return build(name).npu()


expected, calls = {name: step(build(name)) for name in ("Qwen3", "Qwen3Moe")}, {}
for name in expected:
    model = globals()[sys.argv[1]](name)
    with CallCounter() as counter:
        actual = step(model)
    torch.testing.assert_close(actual, expected[name], rtol=0, atol=1e-5)
    worst = max((actual[key] - expected[name][key]).abs().max().item() for key in actual)
    print(f"{name} differs by at most {worst:.1e}", file=sys.stderr)
    calls[name] = counter.counts
print(json.dumps(calls))
