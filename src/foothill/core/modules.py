"""Where a declaration was written. The manual and the generated code group them by that."""

import inspect


def declaring_module(package: str) -> str:
    """The name, within `package`, of its innermost module that is running. Empty if none is."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") != package:
        frame = frame.f_back
    return str(frame.f_globals["__name__"]).rpartition(".")[2] if frame else ""
