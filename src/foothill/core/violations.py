"""The log that FOOTHILL_NPU_LIMITS=warn keeps.

Each limit is printed when it is first violated, and each fault when it is first found at a line.
All are counted when the process exits.
"""

import functools
import linecache
import os
import sys
import textwrap
import threading
from collections import Counter
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple

from foothill.core.errors import counted, listing


class Violation(NamedTuple):
    """Of one limit, by one call or operator, on one product."""

    subject: str
    text: str
    source: str
    product: str  # its title

    def explained(self, detail: str) -> str:
        return (
            f"{self.subject}: {detail}{'; ' if detail else ''}on {self.product}, {self.text} "
            f"(source: {self.source})"
        )


class Fault(NamedTuple):
    """A kind of mistake that a device shows only on some runs, such as a missing wait."""

    title: str
    cure: str
    is_certain: bool = True  # if not, it is only ever printed, since a right program may do this

    def explained(self, facts: str) -> str:
        """`facts` has a line for the tensor, and one for each of the two accesses."""
        return f"{self.title}\n{textwrap.indent(facts, '  ')}\n  Cure: {self.cure}."


class Place(NamedTuple):
    """A line of the program."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}:{self.line} in {self.function}"


@dataclass
class _Tally:
    """How often each place has violated one limit, and what its first call had."""

    counts: Counter[Place | None] = field(default_factory=Counter)
    details: dict[Place | None, str] = field(default_factory=dict)


_tallies: dict[Violation, _Tally] = {}
# The first message of each, and how often it has been found.
_faults: dict[tuple[Fault, tuple[str, ...]], tuple[str, int]] = {}
_lock = threading.Lock()

# Frames in these packages lie between a program's own line and the limit.
LIBRARIES = ("foothill", "torch", "torch_npu", "triton", "contextlib", "copy", "threading")
TRACED_GRAPH = "<eval_with_key>"  # how the file name of its code begins
_WRAPPER = ":codegen("  # in the file names of the wrappers that PyTorch writes for such a graph
_NO_PLACE = "a backward pass, or another thread of PyTorch's"
_PLACES_IN_FULL = 5
_WIDTH = 100


def caller() -> Place | None:
    """The innermost line of the program itself. A backward pass's thread may have none."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package, code = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code
        is_generated = code.co_filename.startswith(TRACED_GRAPH) or _WRAPPER in code.co_filename
        if package not in LIBRARIES and not is_generated:
            return Place(code.co_filename, frame.f_lineno, code.co_name)
        frame = frame.f_back
    return None


def log(violation: Violation, detail: str, place: Place | None) -> None:
    with _lock:
        _report_at_exit(os.getpid())
        is_new = violation not in _tallies
        tally = _tallies.setdefault(violation, _Tally())
        tally.details.setdefault(place, detail)
        tally.counts[place] += 1
    # At once, since a signal may end the process before it can report.
    if is_new:
        line = f"foothill: {place or _NO_PLACE}: {violation.explained(detail)}"
        print(line, file=sys.stderr, flush=True)


def lines_in(facts: list[str]) -> tuple[str, ...]:
    """A fault is one for each pair of lines, however many shapes and streams they are run with."""
    return tuple(fact.rpartition(" at ")[2] for fact in facts if " at " in fact)


def log_fault(fault: Fault, facts: list[str]) -> None:
    key = fault, lines_in(facts)
    with _lock:
        if fault.is_certain:
            _report_at_exit(os.getpid())
        is_new = key not in _faults
        message, count = _faults.get(key, (fault.explained("\n".join(facts)), 0))
        _faults[key] = message, count + 1
    if is_new:
        print(f"foothill: {message}", file=sys.stderr, flush=True)


@functools.cache
def _report_at_exit(process: int) -> None:
    """Registers once in each process. atexit would miss multiprocessing's forked children."""
    import multiprocessing.util  # only now, since it is slow to import

    multiprocessing.util.Finalize(None, lambda: sys.stderr.write(report()), exitpriority=0)


def _start_afresh() -> None:
    """A forked child reports only its own calls."""
    global _lock
    _lock = threading.Lock()
    _tallies.clear()
    _faults.clear()


os.register_at_fork(after_in_child=_start_afresh)


def _place_lines(place: Place | None, count: int, detail: str) -> list[str]:
    code = linecache.getline(place.file, place.line).strip() if place else ""
    lines = [f"{place or _NO_PLACE} ({counted(count, 'call')})"]
    return lines + [f"    {text}" for text in (code, detail and f"-> {detail}") if text]


def _section(number: int, violation: Violation, tally: _Tally) -> str:
    label = f"{number}. "
    indent = " " * len(label)
    heading = f"{label}{violation.subject}: {violation.text}"
    lines = [f"Source: {violation.source}", ""]
    for rank, (place, count) in enumerate(tally.counts.most_common()):
        described = _place_lines(place, count, tally.details[place])
        lines += described if rank < _PLACES_IN_FULL else described[:1]
    body = textwrap.indent("\n".join(lines), indent)
    return f"{textwrap.fill(heading, _WIDTH, subsequent_indent=indent)}\n{body}\n"


def report() -> str:
    """All that this process has logged, in order. It is empty if nothing has been."""
    who = f"rank {os.environ['RANK']}" if "RANK" in os.environ else "this process"
    return _report_of_limits(who) + _report_of_faults(who)


def _report_of_faults(who: str) -> str:
    with _lock:
        found = [entry for (fault, _), entry in _faults.items() if fault.is_certain]
    sections = [
        f"{number}. ({counted(count, 'time')}) {message}\n"
        for number, (message, count) in enumerate(found, 1)
    ]
    heading = f"foothill: {who} has {counted(len(found), 'fault')} that a device may show.\n"
    return "\n" + "\n".join([heading, *sections]) if found else ""


def _report_of_limits(who: str) -> str:
    with _lock:
        if not _tallies:
            return ""
        titles = listing([violation.product for violation in _tallies], "and")
        calls = sum(tally.counts.total() for tally in _tallies.values())
        sections = [
            _section(number, violation, tally)
            for number, (violation, tally) in enumerate(_tallies.items(), 1)
        ]
    heading = (
        f"foothill: {who} violated {counted(len(sections), 'limit')} of {titles}, in "
        f"{counted(calls, 'call')}.\nThey were computed here, but a device would refuse them.\n"
    )
    return "\n" + "\n".join([heading, *sections])
