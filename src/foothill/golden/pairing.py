"""Finds which tensors of two sources belong together, and compares them."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from foothill.core.errors import AclError, listing
from foothill.golden import estimates, files, spelling
from foothill.golden.cases import suite
from foothill.golden.comparison import Comparison, compare
from foothill.golden.files import Contents, Source, raw_files
from foothill.golden.files.archive import Archive
from foothill.golden.stored import FOREIGN_TYPES, Stored


@dataclass(frozen=True)
class Options:
    changes: dict[str, Any] = field(default_factory=dict)  # to the fields of each tolerance
    most_listed: int = 5
    types: dict[str, str] = field(default_factory=dict)
    checks_golden: bool = True
    needs_every_tensor: bool = False  # even from a sequence of one tensor and None


class BadGolden(AclError):
    """The fault lies with the expected values, so it says nothing about the kernel."""


@contextmanager
def blaming_the_golden() -> Iterator[None]:
    try:
        yield
    except AclError as refusal:
        raise BadGolden(str(refusal)) from None


def _changed(what: str) -> BadGolden:
    return BadGolden(f"{what}; make it again, or compare it as it is with --ignore-checksums")


def _likeliest_name(expected: Archive, result: Stored) -> str:
    for name in expected:
        with suppress(AclError):
            if expected[name].array.nbytes == result.array.nbytes:
                return name
    return next(iter(expected))


def _pairs(expected: Contents, actual: Contents, is_named: bool) -> list[tuple[str, str]]:
    wanted, held = expected.tensors, actual.tensors
    if len(wanted) == len(held) == 1 and not is_named:
        return list(zip(wanted, held, strict=True))
    if actual.is_single:
        (name,) = held
        if not (twin := wanted.find(name)):
            raise AclError(
                f"{wanted.path} holds {listing(wanted, 'and')}, and not {name}; say which to "
                f"compare, as in {_likeliest_name(wanted, held[name])}={held.path}"
            )
        return [(twin, name)]
    twins = {name: held.find(name) for name in wanted if wanted.find(name)}
    if lost := [name for name, twin in twins.items() if not twin]:
        raise AclError(
            f"{held.path} lacks {listing(lost, 'and')}, and holds {listing(held, 'and')}"
        )
    return [(name, twin) for name, twin in twins.items() if twin]


def _like(tensor: Stored, model: Stored) -> Stored:
    """Gives `tensor` the type and shape of `model`, if its own file does not record them."""
    are_bits = tensor.dtype in ("uint8", "uint16", "int16") and model.dtype in FOREIGN_TYPES
    is_open = are_bits or tensor.dtype in (None, model.dtype)
    if not (model.dtype and is_open and tensor.may_be(model.dtype)):
        return tensor
    knows_shape = tensor.is_dump and not model.is_dump
    return tensor.typed(model.dtype, model.array.shape if knows_shape else None)


def _refuse_unlike(name: str, expected: Stored, actual: Stored) -> None:
    one, other = expected.array.shape, actual.array.shape
    if (expected.dtype, one) != (actual.dtype, other):
        is_permuted = one != other and sorted(one) == sorted(other)
        raise AclError(
            f"{name} is {spelling.shape_text(one)} {expected.dtype} in {expected.origin}, and "
            f"{spelling.shape_text(other)} {actual.dtype} in {actual.origin}"
            + ("; is it transposed?" if is_permuted else "")
        )


def _with_best_tolerance(name: str, tensor: Stored, path: Path) -> Stored:
    """A dump that is named alone keeps the type and the tolerance that its folder records."""
    if path.is_dir():
        return suite.with_fresh_tolerance(name, tensor, path)
    if path.suffix != ".bin" or tensor.recorded_checksum is None:
        return tensor
    folder = path.parent
    whole = suite.with_fresh_tolerance(path.stem, raw_files.read_folder(folder)[path.stem], folder)
    if not whole.dtype or tensor.dtype not in (None, whole.dtype):
        return tensor
    return replace(tensor.typed(whole.dtype), tolerance=whole.tolerance, floors=whole.floors)


def _compare_pair(name: str, expected: Stored, actual: Stored, options: Options) -> Comparison:
    if options.checks_golden and expected.has_changed():
        raise _changed(
            f"{name} in {expected.origin} has changed since foothill wrote it, for its checksum "
            "differs from the record's"
        )
    for side in (expected, actual):
        if side.dtype not in (None, *spelling.TYPES):
            raise AclError(f"{name} in {side.origin} is {side.dtype}, which cannot be compared")
    actual = _like(actual, expected)
    expected = _like(expected, actual)
    dtype = expected.require_type(name)
    actual.require_type(name)
    _refuse_unlike(name, expected, actual)
    # If only `actual` is a golden file, use its recorded tolerance, which beats an estimate.
    is_swapped = bool(actual.tolerance and not expected.tolerance and actual.is_as_written())
    golden = actual if is_swapped else expected
    allowed = estimates.tolerance_of(name, golden, dtype).overridden(**options.changes)
    arrays = expected.array, actual.array
    try:
        result = compare(name, *arrays, dtype, allowed, options.most_listed, is_swapped)
    except AclError as refusal:
        raise BadGolden(f"{name} in {golden.origin} cannot be used: {refusal}") from None
    result.is_of_itself = Path(expected.origin).resolve() == Path(actual.origin).resolve()
    result.is_of_a_twin = not result.different and all(
        side.tolerance and side.is_as_written() for side in (expected, actual)
    )
    result.is_of_format_1 = golden.floors is not None
    result.is_recorded = golden.tolerance is not None
    result.has_open_bound = "steps" not in options.changes and estimates.has_open_bound(golden)
    return result


def _in_order(other: Contents, sequence: Archive) -> list[str]:
    """Tensors that were saved as a sequence take the other side's names, in its order.

    A None stands for one of those names, or for an output that the other side lacks too.
    """
    length = len(sequence) + sequence.nones
    if length == len(other.order) > len(sequence):
        return [other.order[place] for place in sequence.places()]
    if len(sequence) != len(other.order):
        raise AclError(
            f"{sequence.path} holds a sequence of {length}, and {other.tensors.path} holds "
            f"{listing(other.order, 'and')}; save those in that order, or a dict of named tensors"
        )
    return list(other.order)


def _read_both(expected: Source, actual: Source) -> tuple[Contents, Contents]:
    with blaming_the_golden():
        golden = files.read(expected)
    results = files.read(actual, functools.partial(_in_order, golden))
    if golden.tensors.places() and not results.tensors.places():
        golden = files.read(expected, functools.partial(_in_order, results))
    for side, other in [(golden, results), (results, golden)]:
        files.refuse_unread(side.tensors, other.tensors, side.tensors)
    return golden, results


def compare_sources(
    expected: Source, actual: Source, options: Options
) -> tuple[list[Comparison], list[str]]:
    """Also returns the names in `expected` that were not compared."""
    golden, results = _read_both(expected, actual)
    if len(results.tensors) == 1 and results.tensors.nones and not options.needs_every_tensor:
        results = results._replace(is_single=True)
    lost = [name for name in golden.tensors.recorded if name not in golden.tensors]
    if lost and options.checks_golden and not results.is_single:
        raise _changed(f"{expected.path} has lost {lost[0]}, which its record lists")
    files.give_types([golden.tensors, results.tensors], options.types)
    is_unnamed = golden.is_single and not expected.name
    pairs = _pairs(golden, results, not (is_unnamed or (results.is_single and not actual.name)))
    comparisons = []
    for name, twin in pairs:
        with blaming_the_golden():
            wanted = _with_best_tolerance(name, golden.tensors[name], expected.path)
        shown = twin if is_unnamed else name
        comparisons.append(_compare_pair(shown, wanted, results.tensors[twin], options))
    unread = [path.name for path in golden.tensors.unread_files if files.may_hold_tensors(path)]
    return comparisons, [name for name in golden.tensors if name not in dict(pairs)] + unread
