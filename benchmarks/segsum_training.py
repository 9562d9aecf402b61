"""Forward plus backward of exp_segsum under autograd, beside eager and compiled PyTorch."""

import torch

import foothill
from foothill.bench import measure, timing
from foothill.catalog.exp_segsum import mamba2_segsum
from foothill.cli import output

SHAPE = 1, 128, 8, 256


def main():
    torch.manual_seed(0)
    x, grad = (-0.1 * torch.rand(SHAPE)).requires_grad_(), torch.randn(*SHAPE, SHAPE[-1])
    functions = {
        "foothill": foothill.exp_segsum,
        "eager": mamba2_segsum,
        "compile": torch.compile(mamba2_segsum, fullgraph=True),
    }
    steps = {name: lambda f=f: torch.autograd.grad(f(x), x, grad) for name, f in functions.items()}
    torch.testing.assert_close(steps["foothill"](), steps["eager"](), rtol=1e-4, atol=1e-3)
    seconds = timing.medians(steps, rounds=11)
    print(measure.machine())
    for name, duration in seconds.items():
        print(f"{name:9} {output.duration(duration):>8}  {duration / seconds['foothill']:.1f}x")


if __name__ == "__main__":
    main()
