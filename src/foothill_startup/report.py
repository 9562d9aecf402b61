"""The file that `foothill npu --report` writes. docs/reference/report.md describes its format.

The command replaces foothill's process, so nobody is left to gather results at the end. Instead,
each process adds an entry as soon as it has one. The file is whole at every moment, and a process
that is killed loses nothing.
"""

import contextlib
import fcntl
import os
import sys
from collections.abc import Hashable, Iterator, Mapping

FORMAT = 1
FINDINGS, WARNINGS, MISSING = SECTIONS = "findings", "warnings", "missing"

# When the run started, a space, and the report's path.
VARIABLE = "FOOTHILL_NPU_REPORT"
# A file in which pytest keeps the running test's name. Unlike a variable, that stays true for a
# worker which outlives the test that started it.
TEST_VARIABLE = "FOOTHILL_NPU_TEST_FILE"

# Read now, since a test may clear the environment.
_started, _, _path = os.environ.get(VARIABLE, "").partition(" ")
test_file = os.environ.get(TEST_VARIABLE)

_open = open  # A test may mock the builtin.

_END_OF_SECTION = "\n ]"
_added: set[Hashable] = set()


def is_on() -> bool:
    return bool(_path)


def _heading(started: str) -> str:
    return f'{{\n "format": {FORMAT},\n "started": "{started}",'


def _opening(section: str) -> str:
    return f'\n "{section}": ['


def empty(started: str) -> str:
    sections = ",".join(_opening(section) + _END_OF_SECTION for section in SECTIONS)
    return f"{_heading(started)}{sections}\n}}\n"


def _with_line(text: str, section: str, line: str) -> str:
    """Each entry is a line, so that adding one to thousands needs no parsing."""
    start = text.index(_opening(section)) + len(_opening(section))
    end = text.index(_END_OF_SECTION, start)
    if line in text[start:end]:
        return text
    return f"{text[:end]}{',' if end > start else ''}\n  {line}{text[end:]}"


@contextlib.contextmanager
def _locked_text() -> Iterator[str]:
    while True:
        with _open(_path, "r+", encoding="ascii", errors="replace") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                # The lock's last holder may have replaced the file that was opened.
                if os.path.samestat(os.fstat(file.fileno()), os.stat(_path)):
                    yield file.read()
                    return
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # A child forked meanwhile would keep it.


def _write(section: str, line: str) -> None:
    folder, name = os.path.split(_path)
    draft = os.path.join(folder, f".{name}.draft")
    with _locked_text() as text:
        if not (text.startswith(_heading(_started)) and text.endswith(f"{_END_OF_SECTION}\n}}\n")):
            raise OSError(0, "another run or program has overwritten it")
        try:
            with _open(draft, "w", encoding="ascii", errors="replace") as file:
                file.write(_with_line(text, section, line))
            os.replace(draft, _path)
        except OSError:
            os.unlink(_path)  # Without this entry, it might pass for a clean run's.
            raise


def _running_test() -> str | None:
    if test_file:
        with contextlib.suppress(OSError), _open(test_file, "rb") as file:
            return os.fsdecode(file.read()) or None
    # pytest may run without its plugins. Its own variable ends with the phase, such as " (call)".
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0] or None


def say(line: str) -> None:
    """As Python exits, a test runner may have closed sys.stderr."""
    if sys.__stderr__ and not sys.__stderr__.closed:
        print(f"foothill: {line}", file=sys.__stderr__, flush=True)


def entry(
    kind: str,
    title: str,
    message: str,
    place: Mapping[str, object] | None = None,
    raised: bool = False,
) -> dict[str, object]:
    """A finding, or a warning."""
    return {"kind": kind, "title": title, "message": message, "place": place, "raised": raised}


def add(section: str, key: Hashable, fields: Mapping[str, object]) -> None:
    """Of the entries with one key, a process adds the first in each test."""
    if not is_on():
        return
    test, rank = _running_test(), os.environ.get("RANK", "")
    if (identity := (section, key, test, rank)) in _added:
        return
    import json  # only now, since every Python imports this module as it starts

    origin = {"test": test, "rank": int(rank) if rank.isdecimal() else None}
    try:
        _write(section, json.dumps({**fields, **origin}))
    except OSError as failure:
        say(f"cannot add to the report {_path} ({failure.strerror})")
    _added.add(identity)
