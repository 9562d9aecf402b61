"""`make run`: every operator at the size of a real model's layer, checked and timed."""

from collections.abc import Iterator

import typer

import foothill
from foothill.bench import timing, workloads
from foothill.bench.measure import machine, streams
from foothill.bench.workloads import Workload
from foothill.cli import output
from foothill.core.dtypes import BFLOAT16, FLOAT32, QUANTIZED


def _layers() -> Iterator[Workload]:
    # 2,048 tokens of a 7B language model.
    for dtype in QUANTIZED:
        yield workloads.quant((2048, 4096), BFLOAT16, dtype)
    # A video decoder doubles 128 channels of 8 frames.
    small, large = (8, 64, 64), (16, 128, 128)
    yield workloads.upsample("upsample_nearest3d", (1, 128, *small), large, BFLOAT16, "NCDHW")
    yield workloads.upsample(
        "upsample_nearest3d_backward", (1, 128, *large), small, BFLOAT16, "NCDHW"
    )
    # Mamba-2 130M: 24 heads, and 2,048 tokens in chunks of 256.
    yield workloads.segsum((1, 24, 8, 256), FLOAT32)
    yield workloads.segsum_backward((1, 24, 8, 256), FLOAT32)
    # The norm of a 4096 x 4096 weight, and of each of its rows.
    yield workloads.normf(24)
    yield workloads.norm((4096, 4096))


def demo() -> None:
    table, passed = output.table("operator", "input", "time", "GB/s", "error", "check"), True
    with foothill.product(None):
        output.say(f"foothill {foothill.__version__} on {machine()}", "")
        for workload in _layers():
            call = workload.bound()
            verdict = workload.verdict(result := call())
            (seconds,) = timing.medians({0: call}, rounds=7).values()
            size = sum(stream.size for side in streams(workload, result) for stream in side)
            table.add_row(
                workload.operator,
                workload.label,
                output.duration(seconds),
                output.bandwidth(size, seconds),
                workload.describe_error(verdict),
                "ok" if workload.accepts(verdict) else "WRONG",
            )
            passed &= workload.accepts(verdict)
    output.show(table)
    output.say("Errors are against the float64 reference; ppm counts codes that differ.")
    raise typer.Exit(0 if passed else 1)


if __name__ == "__main__":
    with output.failures_exit():
        typer.run(demo)
