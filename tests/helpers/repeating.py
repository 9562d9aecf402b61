"""Tells whether the device repeats a torch_npu call without Python."""

import sys


def enters_python(call):
    """Whether the call reaches the door's Python kernel."""
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        call()
    finally:
        sys.setprofile(None)
    return any(file.endswith("overload.py") for file in files)


def warmed(call):
    """The first call may check a mask, and the second is recorded."""
    call(), call()
    assert not enters_python(call)
    return call
