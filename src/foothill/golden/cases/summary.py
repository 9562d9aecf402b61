"""A suite's grades in words, and as JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from foothill.golden import report
from foothill.golden.cases.grading import Grades, Outcome

_ON_THE_PAGE, _ON_A_READING = "differing from the page", "differing on a reading of it"
_DIFFERING, _UNREADABLE, _MISSING = "differing", "unreadable", "missing"


def _kind_of_failure(outcome: Outcome) -> str:
    if not outcome.tensors:
        return _UNREADABLE if outcome.error else _MISSING
    if not outcome.case.has_page:
        return _DIFFERING
    return _ON_A_READING if outcome.case.readings else _ON_THE_PAGE


def _failure_lines(outcome: Outcome) -> Iterator[str]:
    case, tensors, error = outcome
    if not tensors:
        yield f"{case.name}: {error or 'no results'}"
        return
    yield case.name
    if case.has_page:
        yield from (f"  rests on a reading: {reading}" for reading in case.readings)
    yield from (
        f"  {line}" for tensor in tensors if not tensor.matches for line in report.lines(tensor)
    )


def lines(grades: Grades) -> Iterator[str]:
    """Each case that fails, and then one line for the whole suite."""
    failures = [outcome for outcome in grades.outcomes if not outcome.matches]
    total = len(grades.outcomes)
    for outcome in failures:
        yield from _failure_lines(outcome)
    if any(tensor.has_open_bound for outcome in grades.outcomes for tensor in outcome.tensors):
        yield f"warning: {report.OPEN_BOUND}"
    counts = Counter(map(_kind_of_failure, failures))
    kinds = _DIFFERING, _ON_THE_PAGE, _ON_A_READING, _UNREADABLE, _MISSING
    verdict = "have the same golden values" if grades.no_results else "match"
    parts = [f"{total - len(failures)} of {total} cases {verdict}"]
    parts += [f"{counts[kind]} {kind}" for kind in kinds if counts[kind]]
    if grades.skipped:
        parts.append(f"{grades.skipped} more skipped for resting on a reading")
    if grades.no_results:
        parts.append("no results were read, since both folders hold only golden values")
    yield "; ".join(parts)


def as_data(grades: Grades) -> dict[str, Any]:
    cases = [
        {
            "name": outcome.case.name,
            "readings": outcome.case.readings,
            "missing": outcome.is_missing,
            "error": outcome.error and str(outcome.error),
            "match": outcome.matches and not grades.no_results,
            "tensors": list(map(report.as_data, outcome.tensors)),
        }
        for outcome in grades.outcomes
    ]
    about = {"results_read": not grades.no_results, "skipped": grades.skipped}
    return {"match": grades.matches, **about, "cases": cases}
