"""`make run`: every operator at the size of a real model's layer, checked and timed."""

import typer

import foothill
from foothill.bench import timing
from foothill.bench.measure import machine, spans
from foothill.bench.suites import jobs
from foothill.cli import output


def demo() -> None:
    table, passed = output.table("operator", "input", "time", "GB/s", "error", "check"), True
    with foothill.product(None):
        output.say(f"foothill {foothill.__version__} on {machine()}", "")
        for job in jobs("layers"):
            call = job.bound()
            verdict = job.verdict(result := call())
            (seconds,) = timing.medians({0: call}, rounds=7).values()
            size = sum(span.size for side in spans(job, result) for span in side)
            table.add_row(
                job.record.name,
                job.workload.label,
                output.duration(seconds),
                output.bandwidth(size, seconds),
                job.describe_error(verdict),
                "ok" if job.accepts(verdict) else "WRONG",
            )
            passed &= job.accepts(verdict)
    output.show(table)
    output.say("Errors are against the float64 reference; ppm counts codes that differ.")
    raise typer.Exit(0 if passed else 1)


if __name__ == "__main__":
    with output.failures_exit():
        typer.run(demo)
