"""Writing a file that other processes may be reading, or writing too."""

import uuid
from collections.abc import Callable
from pathlib import Path


def replace(path: Path, make: Callable[[Path], object]) -> None:
    """Has `make` create a draft beside `path`, and renames it, so no reader finds half a file."""
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        make(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
