"""The benchmark's suites, from the records. They are lazy, so little data exists at once."""

from collections.abc import Iterator

from foothill.bench.job import Job
from foothill.catalog import RECORDS

_ACROSS_OPERATORS = "views", "shapes", "scaling"

SUITES = [
    *(name for name, record in RECORDS.items() if name in record.workloads),
    *_ACROSS_OPERATORS,
]


def jobs(suite: str) -> Iterator[Job]:
    for record in RECORDS.values():
        if suite in record.workloads:
            yield from (Job(record, workload) for workload in record.workloads[suite]())
