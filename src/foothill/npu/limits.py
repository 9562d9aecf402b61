"""Limits: what an Ascend product refuses, although foothill could compute it.

FOOTHILL_NPU_LIMITS says what happens to a call that meets one. `refuse` raises, `off` computes,
and `warn` computes. It prints each limit when it is first met, and counts them all at exit.
"""

import functools
import linecache
import multiprocessing.util
import os
import sys
import textwrap
import threading
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple

from foothill.core import products
from foothill.core.errors import AclError, describe, listing
from foothill.core.products import Product

MODES = ("refuse", "warn", "off")

# The product that npu tensors obey when none is chosen.
DEVICE_PRODUCT = "a2"

# Every limit whose module has been imported, in the order of declaration.
ALL: list["Limit"] = []

# True while a torch_npu call runs a kernel operator, whose limits it reports under its own name.
caller_reports = ContextVar("caller_reports", default=False)


@dataclass(frozen=True, eq=False)
class Limit:
    """One thing that some products refuse. Creating it adds it to `ALL`.

    Args:
        subject: the call or operator that it binds, such as "npu_swiglu".
        text: what is needed, as a clause with no full stop: "self must have 1 to 8 dimensions".
        source: who says so: a document, or a public report such as "sglang#14159".
        products: the names of the products that have the limit.
    """

    subject: str
    text: str
    source: str
    products: tuple[str, ...] = ("a2", "a3")

    def __post_init__(self) -> None:
        ALL.append(self)


class Place(NamedTuple):
    """A line of the program."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}:{self.line} in {self.function}"


def mode() -> str:
    """One of `MODES`."""
    value = os.environ.get("FOOTHILL_NPU_LIMITS") or MODES[0]
    if (name := value.strip().lower()) not in MODES:
        raise AclError(f"FOOTHILL_NPU_LIMITS is {describe(value)}; it must be {listing(MODES)}")
    return name


def product_in_force(on_device: bool) -> Product | None:
    """The chosen product. If there is none, npu tensors obey a2 and host tensors obey nothing."""
    return products.current() or (products.PRODUCTS[DEVICE_PRODUCT] if on_device else None)


def meet(limit: Limit, detail: str, on_device: bool, place: Place | None = None) -> None:
    """Call this when a call goes past `limit`. It raises, or returns so that the call computes.

    Args:
        limit: the limit that was passed.
        detail: what this call had, such as "self has 9 dimensions". It may be empty.
        on_device: whether the call's tensors are npu tensors.
        place: the line to report, if it is not the one that is running.
    """
    product = product_in_force(on_device)
    if product is None or product.name not in limit.products or (action := mode()) == "off":
        return
    if action == "warn":
        _note(limit, product, detail, place or caller())
        return
    raise AclError(
        f"{_explained(limit, product, detail)}. To compute it anyway, use `foothill npu --limits "
        "warn` or FOOTHILL_NPU_LIMITS=warn"
    )


def _explained(limit: Limit, product: Product, detail: str) -> str:
    return (
        f"{limit.subject}: {detail}{'; ' if detail else ''}on {product.title}, {limit.text} "
        f"(source: {limit.source})"
    )


@dataclass
class _Meetings:
    """How often each place has met one limit, and what its first call had."""

    counts: Counter[Place | None] = field(default_factory=Counter)
    details: dict[Place | None, str] = field(default_factory=dict)


_met: dict[tuple[Limit, Product], _Meetings] = {}
_lock = threading.Lock()

# Frames in these packages lie between a program's own line and the limit.
_LIBRARIES = ("foothill", "torch", "torch_npu", "contextlib", "threading")
_NO_PLACE = "a backward pass, or another thread of PyTorch's"
_PLACES_IN_FULL = 5
_WIDTH = 100


def caller() -> Place | None:
    """The innermost line of the program itself. A backward pass's thread may have none."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package, code = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code
        is_generated = code.co_filename.startswith("<eval_with_key>")  # a traced graph
        if package not in _LIBRARIES and not is_generated:
            return Place(code.co_filename, frame.f_lineno, code.co_name)
        frame = frame.f_back
    return None


def _note(limit: Limit, product: Product, detail: str, place: Place | None) -> None:
    with _lock:
        _report_at_exit(os.getpid())
        is_new = (limit, product) not in _met
        meetings = _met.setdefault((limit, product), _Meetings())
        meetings.details.setdefault(place, detail)
        meetings.counts[place] += 1
    # At once, since a signal may end the process before it can report.
    if is_new:
        line = f"foothill: {place or _NO_PLACE}: {_explained(limit, product, detail)}"
        print(line, file=sys.stderr, flush=True)


@functools.cache
def _report_at_exit(process: int) -> None:
    """Registers once in each process. atexit would miss multiprocessing's forked children."""
    multiprocessing.util.Finalize(None, lambda: sys.stderr.write(report()), exitpriority=0)


def _start_afresh() -> None:
    """A forked child reports only its own calls."""
    global _lock
    _lock = threading.Lock()
    _met.clear()


os.register_at_fork(after_in_child=_start_afresh)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _place_lines(place: Place | None, count: int, detail: str) -> list[str]:
    code = linecache.getline(place.file, place.line).strip() if place else ""
    lines = [f"{place or _NO_PLACE} ({_counted(count, 'call')})"]
    return lines + [f"    {each}" for each in (code, detail and f"-> {detail}") if each]


def _section(number: int, limit: Limit, meetings: _Meetings) -> str:
    label = f"{number}. "
    indent = " " * len(label)
    heading = f"{label}{limit.subject}: {limit.text}"
    lines = [f"Source: {limit.source}", ""]
    for rank, (place, count) in enumerate(meetings.counts.most_common()):
        described = _place_lines(place, count, meetings.details[place])
        lines += described if rank < _PLACES_IN_FULL else described[:1]
    body = textwrap.indent("\n".join(lines), indent)
    return f"{textwrap.fill(heading, _WIDTH, subsequent_indent=indent)}\n{body}\n"


def report() -> str:
    """What `warn` has met so far in this process, in the order of meeting. Empty for nothing."""
    with _lock:
        if not _met:
            return ""
        titles = listing([product.title for _, product in _met], "and")
        calls = sum(meetings.counts.total() for meetings in _met.values())
        sections = [
            _section(number, limit, meetings)
            for number, ((limit, _), meetings) in enumerate(_met.items(), 1)
        ]
    who = f"rank {os.environ['RANK']}" if "RANK" in os.environ else "this process"
    heading = (
        f"foothill: {who} met {_counted(len(sections), 'limit')} of {titles}, in "
        f"{_counted(calls, 'call')}.\nThey were computed here, but a device would refuse them.\n"
    )
    return "\n" + "\n".join([heading, *sections])
