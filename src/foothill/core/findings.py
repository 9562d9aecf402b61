"""Describes violated limits and faults for `foothill npu --report`, whether raised or logged."""

from foothill.core.violations import Fault, Place, Violation, caller, lines_in
from foothill_startup import report


def add_violation(violation: Violation, detail: str, place: Place | None, raised: bool) -> None:
    if report.is_on():
        place = place or caller()
        title = f"{violation.subject}: {violation.text}"
        entry = report.entry("limit", title, violation.explained(detail), _fields(place), raised)
        report.add(report.FINDINGS, (violation, place, raised), entry)


def add_fault(fault: Fault, facts: list[str], raised: bool) -> None:
    if report.is_on():
        place, message = caller(), fault.explained("\n".join(facts))
        entry = report.entry("fault", fault.title, message, _fields(place), raised)
        section = report.FINDINGS if fault.is_certain else report.WARNINGS
        report.add(section, (fault, lines_in(facts), place, raised), entry)


def _fields(place: Place | None) -> dict[str, object] | None:
    return place._asdict() if place else None
