"""foothill bench."""

from typing import Annotated, Any

import typer

import foothill
from foothill import attributes
from foothill.bench import measure as cpu_timer
from foothill.bench import peers
from foothill.bench.measure import Figures
from foothill.bench.suites import SUITES
from foothill.bench.workloads import Workload
from foothill.cli import output
from foothill.cli.output import bandwidth, console, duration
from foothill.errors import AclError

_COLUMNS = (
    *("time", "GB/s", "error"),
    *("fastest peer", "its error", "ratio"),
    *("of floor", "floor GB/s", "memcpy GB/s"),
)
_LEGEND = """\
ratio: the fastest peer's time over foothill's; both allocate their outputs.
floor: a loop that moves the same bytes; against it, foothill's outputs are preallocated.
error: against float64. Codes that differ per million (ppm), the worst error in units of the
last place (ulp), or the worst error over the largest value."""


def _row(workload: Workload, figures: Figures) -> list[str]:
    size, error = figures.bytes_moved, workload.describe_error(figures.verdict)
    versus = ["missing", "", ""]
    if figures.peers:
        peer = figures.peers[0]
        versus = [
            f"{peer.name} {duration(peer.seconds)}",
            workload.describe_error(peer.verdict),
            f"{peer.seconds / figures.seconds:.1f}x",
        ]
    return [
        workload.label,
        duration(figures.seconds),
        bandwidth(size, figures.seconds),
        error if workload.accepts(figures.verdict) else f"WRONG {error}",
        *versus,
        f"{figures.floor_seconds / figures.preallocated_seconds:.0%}",
        bandwidth(size, figures.floor_seconds),
        bandwidth(size, figures.memcpy_seconds),
    ]


def _gpu_timer() -> Any:
    try:
        from foothill.bench import gpu
    except ImportError as failure:
        raise AclError(f"--device is cuda, which needs PyTorch: {failure}") from None
    return gpu


def bench(
    operators: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(SUITES)}. By default, all.")
    ] = None,
    match: Annotated[str, typer.Option(help="Only workloads whose label holds this text.")] = "",
    device: Annotated[str, typer.Option(help="cpu, or cuda for the Triton kernels.")] = "cpu",
    rounds: Annotated[int, typer.Option(min=1, help="Timed samples of each call.")] = 11,
) -> None:
    """Time the operators beside their peers and the memory floor, and check their results."""
    passed, missing = [], peers.missing() if device == "cpu" else []
    with output.refusals_exit(), foothill.product(None):
        chosen = [
            attributes.choice("the operator", name, list(SUITES)) for name in operators or SUITES
        ]
        timer: Any = cpu_timer
        if attributes.choice("--device", device, ["cpu", "cuda"]) == "cuda":
            timer = _gpu_timer()
        console.print(timer.machine(), end="\n\n")
        for operator in chosen:
            table = output.table(operator, *_COLUMNS)
            for workload in SUITES[operator]():
                if match.lower() in workload.label.lower():
                    with console.status(f"{operator} {workload.label}", refresh_per_second=1):
                        figures = timer.measure(workload, rounds)
                    table.add_row(*_row(workload, figures))
                    passed.append(workload.accepts(figures.verdict))
                    missing += figures.broken_peers
            if table.row_count:
                output.show(table)
        if not passed:
            raise AclError(f"--match is {match!r}; no workload's label holds that")
    console.print(_LEGEND, soft_wrap=True)
    for peer in dict.fromkeys(missing):
        console.print(f"Missing peer: {peer}", soft_wrap=True)
    raise typer.Exit(0 if all(passed) else 1)
