"""Training steps on the virtual device, beside the same steps on the CPU."""

import os
import subprocess
import sys
from types import MethodType
from typing import Any

import foothill_startup
from foothill.catalog.npu.contest import Contest, Timed, library, seeded_torch


def smollm2_model() -> Any:
    """SmolLM2-135M's shape, with random weights."""
    transformers = library("transformers")
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    seeded_torch()
    return transformers.LlamaForCausalLM(config)


def _step(model: Any, sequences: int) -> Timed:
    torch = seeded_torch()
    tokens = torch.randint(model.config.vocab_size, (sequences, 128)).to(model.device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step() -> Any:
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        return loss

    return step


def qwen2(vocabulary: int) -> Contest:
    transformers = library("transformers")
    config = transformers.Qwen2Config(
        vocab_size=vocabulary,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=2,
    )

    def step_on(device: str) -> Timed:
        seeded_torch()
        return _step(transformers.Qwen2ForCausalLM(config).to(device), 4)

    return Contest(step_on("npu"), {"CPU": step_on("cpu")})


def _use_ascend_kernels(model: Any) -> None:
    """Makes the three replacements that LLaMA-Factory makes on a device."""
    torch, torch_npu = library("torch"), library("torch_npu")
    llama = sys.modules[type(model).__module__]

    def norm(self: Any, x: Any) -> Any:
        return torch_npu.npu_rms_norm(x, self.weight, self.variance_epsilon)[0]

    def mlp(self: Any, x: Any) -> Any:
        halves = torch.cat([self.gate_proj(x), self.up_proj(x)], -1)
        return self.down_proj(torch_npu.npu_swiglu(halves))

    def rotate(query: Any, key: Any, cos: Any, sin: Any) -> Any:
        return [torch_npu.npu_rotary_mul(x, cos[:, None], sin[:, None]) for x in (query, key)]

    vars(llama)["apply_rotary_pos_emb"] = rotate
    for module in model.modules():
        if forward := {llama.LlamaRMSNorm: norm, llama.LlamaMLP: mlp}.get(type(module)):
            module.forward = MethodType(forward, module)


def _without_the_device() -> dict[str, str]:
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    path = os.pathsep.join(folder for folder in folders if folder != foothill_startup.SITE)
    kept = {name: value for name, value in os.environ.items() if name != foothill_startup.VARIABLE}
    return kept | {"PYTHONPATH": path}


def smollm2() -> Contest:
    """The stock model trains in a process that has no device, and so none of its costs."""
    torch, model = library("torch"), smollm2_model().npu()
    _use_ascend_kernels(model)
    stock = subprocess.Popen(
        [sys.executable, "-c", f"import {__name__} as module; module.step_at_each_line()"],
        env=_without_the_device(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def peer() -> Any:
        assert stock.stdout
        print(file=stock.stdin, flush=True)
        return torch.tensor(float(stock.stdout.readline()))

    return Contest(_step(model, 1), {"the stock model, with no device": peer})


def step_at_each_line() -> None:
    step = _step(smollm2_model(), 1)
    assert not hasattr(library("torch"), "npu")
    for _ in sys.stdin:
        print(step().item(), flush=True)
