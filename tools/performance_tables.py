"""Prints the two large tables of the manual's performance page, from the benchmark's log.

foothill bench --rounds 5 --log bench.jsonl --plot docs/images/bench.png
python tools/performance_tables.py bench.jsonl
"""

import json
import sys
from pathlib import Path

from foothill.bench import npu
from foothill.bench.suites import SUITES
from foothill.catalog import RECORDS
from foothill.cli.output import bandwidth, duration

TIMES = "\N{MULTIPLICATION SIGN}"

DEVICE_HEADING = "| Work | Time | Fastest peer | Ratio |\n|---|--:|---|--:|"
WORKLOAD_HEADING = (
    "| Workload | Time | Error | Fastest peer | Ratio | vLLM | Of `out=` "
    "| Of roofline, of ordinary | Roofline, `memcpy` GB/s | Beside |\n"
    "|---|--:|--:|---|--:|--:|--:|--:|--:|--:|"
)


def device_cells(row):
    return [
        row["label"],
        duration(row["seconds"]),
        f"{row['peer']}: {duration(row['peer_seconds'])}",
        f"{row['peer_seconds'] / row['seconds']:.2f}{TIMES}",
    ]


def percentages(*shares):
    return ", ".join(f"{share:.0%}" for share in shares if share)


def workload_cells(row):
    vllm, beside = row["vllm"], row["beside"]
    return [
        f"{row['suite']} {row['label']}" if row["suite"] in RECORDS else row["label"],
        duration(row["seconds"]),
        row["error"],
        row["peers"][0]["name"] if row["peers"] else "",
        f"{row['ratio']:.1f}{TIMES}" if row["peers"] else "",
        f"{vllm['ratio']:.2f}{TIMES}" if vllm else "",
        percentages(row["share_of_preallocated"]),
        percentages(row["share_of_floor"], row["share_of_ordinary_floor"]),
        ", ".join(bandwidth(row["bytes"], row[key]) for key in ("floor_seconds", "memcpy_seconds")),
        f"{beside['ratio']:.2f}{TIMES} {beside['name']}" if beside else "",
    ]


def table(heading, rows):
    return "\n".join([heading, *(f"| {' | '.join(cells)} |" for cells in rows)]).replace(
        " us", " µs"
    )


if __name__ == "__main__":
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_text("utf-8").splitlines()]
    on_device = [row for row in rows if row["suite"] == npu.SUITE]
    workloads = [row for suite in SUITES for row in rows if row["suite"] == suite]
    print(table(DEVICE_HEADING, map(device_cells, on_device)), end="\n\n")
    print(table(WORKLOAD_HEADING, map(workload_cells, workloads)))
