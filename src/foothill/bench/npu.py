"""Times work on the virtual npu device, beside the same work on the CPU.

The device cannot be turned off again, so this module runs itself in a process that has it.
"""

import functools
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from foothill.bench import timing
from foothill.core.errors import AclError
from foothill.npu.device import activation

SUITE = "npu"


class Row(NamedTuple):
    label: str
    seconds: float
    cpu_seconds: float
    accurate: bool  # whether the two gave the same result


def _add(device: str) -> Callable[[], Any]:
    import torch

    x = torch.arange(16.0, device=device)
    return functools.partial(torch.add, x, x)


def _training_step(device: str) -> Callable[[], Any]:
    import torch
    import transformers

    config: Any = transformers.Qwen2Config.from_dict(
        {
            "vocab_size": 4096,
            "hidden_size": 512,
            "intermediate_size": 1408,
            "num_hidden_layers": 2,
            "num_attention_heads": 8,
            "num_key_value_heads": 2,
        }
    )
    torch.manual_seed(0)
    library: Any = transformers
    model = library.Qwen2ForCausalLM(config).to(device)
    tokens = torch.randint(config.vocab_size, (4, 128)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step() -> Any:
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        return loss

    return step


def _attention(device: str) -> Callable[[], Any]:
    """On the CPU, the peer is scaled_dot_product_attention."""
    import torch

    torch.manual_seed(0)
    *inputs, gradient = torch.randn(4, 1, 16, 2048, 128).to(device, torch.bfloat16)
    q, k, v = (each.requires_grad_() for each in inputs)
    if device == "cpu":
        forward = functools.partial(
            torch.nn.functional.scaled_dot_product_attention, q, k, v, is_causal=True
        )
        return lambda: torch.autograd.grad(forward(), inputs, gradient)
    mask = torch.ones(2048, 2048, dtype=torch.bool, device=device).triu(1)
    attend = functools.partial(
        sys.modules["torch_npu"].npu_fusion_attention,
        *(q, k, v, 16, "BNSD"),
        atten_mask=mask,
        scale=128**-0.5,
        sparse_mode=2,
    )
    return lambda: torch.autograd.grad(attend()[0], inputs, gradient)


_START = "import torch, and a cached start"
_CALLS = {
    "add of 16 elements": _add,
    "training step, two-layer Qwen2 at width 512": _training_step,
    "npu_fusion_attention with backward, causal [1, 16, 2048, 128]": _attention,
}


def labels(match: str) -> list[str]:
    return [label for label in (*_CALLS, _START) if match.lower() in label.lower()]


def _time_calls(label: str, rounds: int) -> Row:
    import torch

    calls = {device: _CALLS[label](device) for device in ("npu", "cpu")}
    try:
        torch.testing.assert_close(calls["npu"](), calls["cpu"](), check_device=False)
        is_accurate = True
    except AssertionError:
        is_accurate = False
    seconds = timing.medians(calls, rounds)
    return Row(label, seconds["npu"], seconds["cpu"], is_accurate)


def _python(environment: dict[str, str], *arguments: str) -> Any:
    """What a fresh interpreter prints last, as JSON."""
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise AclError(done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


_STARTER = """
import json, time
start = time.perf_counter()
import torch
middle = time.perf_counter()
import torch_npu
print(json.dumps([time.perf_counter() - start, middle - start, torch.npu.is_available()]))
"""


def _time_start(environment: dict[str, str], rounds: int) -> Row:
    in_two_steps = environment | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    runs = [_python(in_two_steps, "-c", _STARTER) for _ in range(min(rounds, 3))]
    whole, torch_alone, available = zip(*runs, strict=True)
    return Row(_START, statistics.median(whole), statistics.median(torch_alone), all(available))


def measure(chosen: Sequence[str], rounds: int) -> tuple[list[Row], list[str]]:
    """Returns the rows, and a line for each workload that could not run."""
    rows, missing = [], []
    for label in chosen:
        try:
            environment = activation.variables({"product": "a2", "memory": "64G"})
            if label == _START:
                rows.append(_time_start(environment, rounds))
            else:
                rows.append(Row(*_python(environment, "-m", __name__, label, str(rounds))))
        except AclError as failure:
            missing.append(f"{SUITE} {label} ({failure})")
    return rows, missing


if __name__ == "__main__":
    print(json.dumps(_time_calls(sys.argv[1], int(sys.argv[2]))))
