"""foothill bench."""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import progress
from rich.console import Console

import foothill
from foothill.bench import measure as cpu_timer
from foothill.bench import npu, peers, vllm
from foothill.bench.job import Job
from foothill.bench.measure import Figures
from foothill.bench.suites import SUITES, jobs
from foothill.cli import options, output, plots
from foothill.cli.output import bandwidth, duration
from foothill.cli.plots import speeds
from foothill.core.errors import AclError
from foothill.golden import spelling

_ALL_SUITES = [*SUITES, npu.SUITE]
_COLUMNS = (
    *("time", "GB/s", "error"),
    *("fastest peer", "its error", "ratio", "vLLM", "of out="),
    *("of roofline", "of ordinary", "roofline GB/s", "memcpy GB/s", "beside"),
)
_LEGEND = """\
ratio: the fastest peer's time over foothill's; both allocate their outputs.
vLLM: its time over foothill's; both work in place or into ready outputs.
of out=: foothill's time with preallocated outputs, over its time with fresh ones.
roofline: a loop that moves the same bytes; against it, foothill's outputs are preallocated.
ordinary: that loop without streaming stores.
beside: foothill's time over that of a plainer call, both preallocated.
error: against float64. Codes that differ per million (ppm), the worst error in units of the
last place (ulp), or the worst error over the largest value."""


def _row(suite: str, job: Job, figures: Figures) -> dict[str, Any]:
    timed = [
        {"name": name, "seconds": seconds, "error": job.describe_error(verdict)}
        for name, seconds, verdict in figures.peers
    ]
    twin = None
    if job.workload.twin and figures.twin_seconds:
        ratio = figures.preallocated_seconds / figures.twin_seconds
        twin = {"name": job.workload.twin[0], "ratio": ratio}
    ordinary, fresh = figures.ordinary_roofline_seconds, figures.fresh_seconds
    race = figures.race and {
        "seconds": figures.race.seconds,
        "own_seconds": figures.race.own_seconds,
        "ratio": figures.race.seconds / figures.race.own_seconds,
        "error": job.describe_error(figures.race.verdict),
    }
    # The keys that say "floor" hold the roofline's figures. Released keys cannot be renamed.
    return {
        "suite": suite,
        "label": _label(suite, job),
        "bytes": figures.bytes_moved,
        "seconds": figures.seconds,
        "preallocated_seconds": figures.preallocated_seconds,
        "floor_seconds": figures.roofline_seconds,
        "memcpy_seconds": figures.memcpy_seconds,
        "share_of_floor": figures.roofline_seconds / figures.preallocated_seconds,
        "share_of_ordinary_floor": ordinary and ordinary / figures.preallocated_seconds,
        "share_of_preallocated": fresh and figures.preallocated_seconds / fresh,
        "error": job.describe_error(figures.verdict),
        "accurate": job.accepts(figures.verdict),
        "peers": timed,
        "ratio": figures.peers[0].seconds / figures.seconds if timed else None,
        "vllm": race,
        "beside": twin,
    }


def _label(suite: str, job: Job) -> str:
    return (
        job.workload.label
        if suite == job.record.name
        else f"{job.record.name} {job.workload.label}"
    )


def _cells(row: dict[str, Any]) -> list[str]:
    versus, size, twin = ["", "", ""], row["bytes"], row["beside"]
    for peer in row["peers"][:1]:
        versus = [
            f"{peer['name']} {duration(peer['seconds'])}",
            peer["error"],
            f"{row['ratio']:.1f}x",
        ]
    return [
        row["label"],
        duration(row["seconds"]),
        bandwidth(size, row["seconds"]),
        row["error"] if row["accurate"] else f"WRONG {row['error']}",
        *versus,
        f"{row['vllm']['ratio']:.2f}x" if row["vllm"] else "",
        f"{share:.0%}" if (share := row["share_of_preallocated"]) else "",
        f"{row['share_of_floor']:.0%}",
        f"{share:.0%}" if (share := row["share_of_ordinary_floor"]) else "",
        bandwidth(size, row["floor_seconds"]),
        bandwidth(size, row["memcpy_seconds"]),
        f"{twin['ratio']:.2f}x {twin['name']}" if twin else "",
    ]


def _show_npu(rows: Sequence[npu.Row]) -> None:
    table = output.table(npu.SUITE, "time", "fastest peer", "its time", "ratio")
    for label, seconds, peer, peer_seconds, is_accurate in rows:
        ratio = f"{peer_seconds / seconds:.2f}x{'' if is_accurate else ' WRONG'}"
        table.add_row(label, duration(seconds), peer, duration(peer_seconds), ratio)
    output.show(table)


def _timer(device: str) -> Any:
    if spelling.find("--device", device, ["cpu", "cuda"]) == "cpu":
        return cpu_timer
    try:
        from foothill.bench import gpu
    except ImportError as failure:
        raise AclError(f"--device is cuda, which needs PyTorch: {failure}") from None
    return gpu


def _workloads(suites: Sequence[str], match: str) -> Iterator[tuple[str, Job]]:
    """Each suite's first workload is its headline. Those come first, in case a run is cut short."""
    for part in (slice(1), slice(1, None)):
        for suite in suites:
            found = (job for job in jobs(suite) if match.lower() in _label(suite, job).lower())
            yield from ((suite, job) for job in itertools.islice(found, part.start, part.stop))


def _append(log: Path | None, *records: dict[str, Any]) -> None:
    if log:
        with log.open("a") as file:
            file.writelines(f"{json.dumps(record)}\n" for record in records)


def _progress_bar() -> progress.Progress:
    """Drawn only between workloads, since a thread that redrew it would disturb their times."""
    console = Console(stderr=True)
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}"
    return progress.Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )


def bench(
    suites: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(_ALL_SUITES)}. By default, all.")
    ] = None,
    match: Annotated[str, typer.Option(help="Only workloads whose label holds this text.")] = "",
    device: Annotated[str, typer.Option(help="cpu, or cuda for the Triton kernels.")] = "cpu",
    rounds: Annotated[int, typer.Option(min=1, help="Timed samples of each call.")] = 11,
    log: Annotated[
        Path | None,
        typer.Option(help="Append each row to this file, as JSON, once it is measured."),
    ] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Time the operators beside their peers and the memory roofline, and check their results."""
    with foothill.product(None):
        chosen = list(
            dict.fromkeys(spelling.find("the suite", s, _ALL_SUITES) for s in suites or _ALL_SUITES)
        )
        timer = _timer(device)
        on_npu = npu.labels(match) if npu.SUITE in chosen and timer is cpu_timer else []
        if not (total := sum(1 for _ in _workloads(chosen, match))) and not on_npu:
            raise AclError(f"--match is {match!r}; no workload's label holds that")
        if plot:
            plots.check(plot)
        machine = timer.machine()
        _append(log)  # a path that cannot be written fails now
        rows: list[dict[str, Any]] = []
        missing = peers.missing() + vllm.missing() if timer is cpu_timer else []
        with _progress_bar() as bar:
            task = bar.add_task("", total=total)
            for suite, job in _workloads(chosen, match):
                label = f"{job.record.name} {job.workload.label}"
                bar.update(task, completed=len(rows), description=label, refresh=True)
                figures = timer.measure(job, rounds)
                rows.append(_row(suite, job, figures))
                _append(log, {"machine": machine, **rows[-1]})
                missing += [peer for peer in figures.broken_peers if peer not in missing]
        rows.sort(key=lambda row: chosen.index(row["suite"]))
        npu_rows, left_out = npu.measure(on_npu, rounds)
        npu_records = [row._asdict() for row in npu_rows]
        _append(
            log, *({"machine": machine, "suite": npu.SUITE, **record} for record in npu_records)
        )
        missing += left_out

        if as_json:
            output.say_json(
                {
                    "machine": machine,
                    "workloads": rows,
                    "npu": npu_records,
                    "missing_peers": missing,
                }
            )
        else:
            output.say(machine, "")
            for suite, members in itertools.groupby(rows, lambda row: row["suite"]):
                table = output.table(suite, *_COLUMNS)
                for row in members:
                    table.add_row(*_cells(row))
                output.show(table)
            if npu_rows:
                _show_npu(npu_rows)
            output.say(
                *_LEGEND.splitlines() if rows else (),
                *(f"Missing peer: {peer}" for peer in missing),
            )
        if plot:
            speeds.save(machine, rows, plot)
    raise typer.Exit(0 if all(row["accurate"] for row in rows + npu_records) else 1)
