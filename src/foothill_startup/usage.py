"""Says so when a program ends without having used the device, as after a fall back to the CPU.

A program is the outermost Python and all that it starts. Each of those processes adds lines to one
log, which the outermost reads as it exits. The log is a file in memory that the others reach
through /proc, so a program that is killed leaves nothing behind.
"""

import atexit
import os
import sys

from foothill_startup import report

# The log's path, a space, and its name.
VARIABLE = "FOOTHILL_NPU_USAGE"

# What a process notes. One that has STARTED the device counts as a user until it says that it
# stayed IDLE, since launchers often kill their workers, which then say nothing more.
IMPORTED, STARTED, IDLE, USED, MISSING = "imported", "started", "idle", "used", "missing"

_UNUSED = "this program imported PyTorch, but never put a tensor on the npu device"
_MOST_NAMES = 12


def _log() -> str | None:
    """The log's path. Once its owner has gone, that path may lead to an unrelated file."""
    path, _, name = os.environ.get(VARIABLE, "").partition(" ")
    try:
        return path if os.readlink(path) == f"/memfd:{name} (deleted)" else None
    except OSError:
        return None


def note(event: str) -> None:
    if path := _log():
        try:
            with open(path, "a", encoding="utf-8", errors="replace") as log:
                log.write(f"{event}\n")
        except OSError:
            pass  # The owner has just exited.


_missing: set[str] = set()


def note_missing(name: str) -> None:
    """Notes a name or a submodule that was asked for in vain."""
    name = name.replace("torch_npu.npu.", "torch.npu.", 1)
    report.add(report.MISSING, name, {"name": name})
    if name not in _missing:
        _missing.add(name)
        note(f"{MISSING} {name}")


def _verdict(events: list[str]) -> str | None:
    if IMPORTED not in events or USED in events or events.count(STARTED) > events.count(IDLE):
        return None
    line = _UNUSED
    names = list(dict.fromkeys(e.partition(" ")[2] for e in events if e.startswith(MISSING)))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES:] = [f"and {len(names) - _MOST_NAMES} more"]
    return f"{line}; it asked for these, which are missing: {', '.join(names)}" if names else line


def _note_import() -> None:
    if "torch" in sys.modules:
        note(IMPORTED)


def _conclude(owner: int) -> None:
    if os.getpid() == owner and (path := _log()):
        with open(path, encoding="utf-8") as log:
            line = _verdict(log.read().splitlines())
        if line:
            report.add(report.WARNINGS, line, report.entry("unused device", _UNUSED, line))
            report.say(line)


def install() -> None:
    if _log() is None and hasattr(os, "memfd_create"):
        name = f"foothill-{os.urandom(8).hex()}"
        os.environ[VARIABLE] = f"/proc/{os.getpid()}/fd/{os.memfd_create(name)} {name}"
        atexit.register(_conclude, os.getpid())
    atexit.unregister(_note_import)
    atexit.register(_note_import)
