"""The named tensors of a file or a folder, and the record that goes with them."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from foothill.core.errors import AclError, listing
from foothill.golden import spelling, stored
from foothill.golden.files import safely
from foothill.golden.stored import Stored

Reader: TypeAlias = Callable[[], Stored]

# With a number after it, this is np.savez's name for an array that was given none.
UNNAMED = "arr_"


class Archive(Mapping[str, Stored]):
    """A tensor is read each time that it is asked for, so one that is not wanted does no harm."""

    def __init__(self, path: Path, readers: Mapping[str, Reader], nones: int = 0) -> None:
        self.path, self._readers = path, dict(readers)
        self.nones = nones  # of a sequence: how many of its places hold None
        self.recorded: list[str] = []  # the names that the record lists, held or not
        self.is_annotated = False  # whether someone has edited the record, or added to it
        self.unread_files: list[Path] = []  # of a folder: those that are not among its tensors
        self.unread_metadata: list[str] = []  # of a file: the keys that someone else has added
        self._spellings: dict[str, list[str]] = {}
        for name in self._readers:
            self._spellings.setdefault(spelling.key(name), []).append(name)

    def __getitem__(self, name: str) -> Stored:
        reader = self._readers[name]
        with safely.reading(self.path):
            return reader()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def find(self, name: str) -> str | None:
        """How this archive spells the name."""
        found = self._spellings.get(spelling.key(name), [])
        if len(found) > 1:
            raise AclError(f"{self.path} holds {listing(found, 'and')}, which name the same tensor")
        return found[0] if found else None

    def places(self) -> list[int]:
        """If its tensors were saved with no names, the place of each in their sequence."""
        found = [re.fullmatch(UNNAMED + r"(\d+)", name) for name in self]
        return [int(match[1]) for match in found if match] if all(found) else []

    def renamed(self, names: Sequence[str]) -> "Archive":
        return Archive(self.path, dict(zip(names, self._readers.values(), strict=True)), self.nones)

    def amend(self, name: str, change: Callable[[Stored], Stored]) -> None:
        reader = self._readers[name]
        self._readers[name] = lambda: change(reader())


def with_record(
    path: Path,
    readers: Mapping[str, Reader],
    text: str | bytes | None,
    place: Path | str,
    fetch: Callable[[Any], bytes] = stored.from_base64,
) -> Archive:
    """`text` is the record, if there is one, and `place` names it in messages."""
    if text is None:
        return Archive(path, readers)
    with safely.reading(place):
        content = stored.read_record(text)
        entries, attributes = dict(content["tensors"]), dict(content.get("attributes", {}))

    if twice := sorted(attributes.keys() & readers.keys()):
        raise AclError(f"{twice[0]} is given twice, as a tensor and as an attribute in {place}")

    def attribute(name: str) -> Stored:
        with safely.reading(place):
            return stored.of_array(np.asarray(attributes[name]), str(place))

    def described(name: str, tensor: Stored) -> Stored:
        with safely.reading(place):
            return stored.recorded(tensor, entries[name], place, content["format"], fetch)

    archive = Archive(path, {**readers, **{n: functools.partial(attribute, n) for n in attributes}})
    archive.recorded = list(entries)
    with suppress(ValueError):  # a NaN among hand-written attributes
        archive.is_annotated = not stored.is_unedited(text)
    for name in entries.keys() & readers.keys():
        archive.amend(name, functools.partial(described, name))
    return archive
