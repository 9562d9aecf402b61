"""What `run` is given but does not use. Each such thing is refused, or else named."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from foothill.core import dtypes
from foothill.core.errors import AclError, listing
from foothill.golden import files, spelling
from foothill.golden.files import Contents, Source
from foothill.golden.files.archive import Archive
from foothill.golden.operators import GoldenOperator
from foothill.golden.stored import Stored, Tensors


def _names_inside(path: Path) -> list[str]:
    if path.is_file() and path.suffix.lower() in files.ARCHIVE_SUFFIXES:
        with suppress(AclError):
            return list(files.read(Source(None, path)).tensors)
    return []


def _refuse_hidden_arguments(
    operator: GoldenOperator, archive: Archive, given: Collection[str]
) -> None:
    """An argument that is in a place where nothing reads it would make the golden file wrong.

    `given` has the names that are read from somewhere.
    """
    lacking = set(map(spelling.key, operator.arguments())) - set(map(spelling.key, given))
    files.refuse_unread(archive, [*lacking, *filter(operator.is_argument, archive)], given)
    for path in archive.unread_files:
        if held := [name for name in _names_inside(path) if spelling.key(name) in lacking]:
            raise AclError(f"{path} holds {held[0]}, but is not read with its folder; name it too")
    for name in archive.unread_metadata:
        if spelling.key(name) in lacking:
            raise AclError(
                f"{archive.path} has {name} in its metadata, which is not read; "
                f"give it as --set {name}=VALUE"
            )


def _refuse_if_unused(
    operator: GoldenOperator, contents: Contents, set_names: Collection[str]
) -> None:
    """Outputs among the inputs are ignored only in a dump of a whole call, with its arguments."""
    archive = contents.tensors
    if all(map(operator.is_output, archive)):
        raise AclError(
            f"{archive.path} gives only {listing(archive, 'and')}, which {operator.name} computes; "
            f"it takes {listing(operator.arguments(), 'and')}"
        )
    if contents.is_single and (twice := next(filter(None, map(archive.find, set_names)), None)):
        raise AclError(f"{twice} is given twice, in {archive.path} and with --set")


def refuse_ignored(
    operator: GoldenOperator, inputs: Sequence[Contents], set_names: Collection[str]
) -> None:
    archives = [contents.tensors for contents in inputs]
    given = [*set_names, *(name for archive in archives for name in archive)]
    named = {archive.path.resolve() for archive in archives}
    for contents, archive in zip(inputs, archives, strict=True):
        archive.unread_files = [p for p in archive.unread_files if p.resolve() not in named]
        _refuse_hidden_arguments(operator, archive, given)
        _refuse_if_unused(operator, contents, set_names)


def refuse_misnamed(
    operator: GoldenOperator, archive: Archive, given: Collection[str], results: Tensors
) -> None:
    """An output's name may be short for an argument's, as `scales` is for `smooth_scales`."""
    for name, result in results.items():
        longer = [a for a in operator.arguments() if a.endswith(f"_{name}") and a not in given]
        if longer and (held := archive.find(name)) and not _could_be(archive[held], result):
            raise AclError(
                f"{held} in {archive.path} has an output's name, but not its shape, "
                f"{spelling.shape_text(result.array.shape)}; if it is {longer[0]}, name it so"
            )


def _could_be(tensor: Stored, result: Stored) -> bool:
    if tensor.is_dump and not tensor.dtype:
        return tensor.array.size == result.array.size * dtypes.SIZES[str(result.dtype)]
    return tensor.array.size == result.array.size


def notes(operator: GoldenOperator, archives: Sequence[Archive]) -> Iterator[str]:
    for archive in archives:
        if outputs := list(filter(operator.is_output, archive)):
            yield f"passed over the outputs in {archive.path}: {', '.join(outputs)}"
        if names := [path.name for path in archive.unread_files]:
            shown = spelling.some_of(names)
            yield f"passed over {shown} in {archive.path}, since {files.FOLDER_RULE}"
