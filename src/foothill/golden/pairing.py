"""Finds which tensors of two sources belong together, and compares them."""

from dataclasses import dataclass, field, replace
from typing import Any

from foothill.errors import AclError, listing
from foothill.golden import files, spelling, tolerance
from foothill.golden.comparison import Comparison, compare
from foothill.golden.files import Contents, Source
from foothill.golden.stored import FOREIGN_TYPES, Stored


@dataclass(frozen=True)
class Options:
    changes: dict[str, Any] = field(default_factory=dict)  # to the fields of each tolerance
    most_listed: int = 5
    types: tuple[str, ...] = ()


def _pairs(expected: Contents, actual: Contents, sources: list[Source]) -> list[tuple[str, str]]:
    wanted, held = (files.by_key(each.tensors) for each in (expected, actual))
    is_named = all(
        s.name or not c.is_single for s, c in zip(sources, (expected, actual), strict=True)
    )
    if len(wanted) == len(held) == 1 and not is_named:
        return list(zip(wanted.values(), held.values(), strict=True))
    if actual.is_single:
        ((key, name),) = held.items()
        if key not in wanted:
            size = actual.tensors[name].array.nbytes
            likeliest = min(
                expected.tensors, key=lambda n: expected.tensors[n].array.nbytes != size
            )
            raise AclError(
                f"{sources[0].path} holds {listing(wanted.values(), 'and')}, and not {name}; say "
                f"which to compare, as in {likeliest}={sources[1].path}"
            )
        return [(wanted[key], name)]
    if lost := [name for key, name in wanted.items() if key not in held]:
        path, names = sources[1].path, listing(held.values(), "and")
        raise AclError(
            f"{path} lacks {listing(lost, 'and')}, and holds {names}; to compare one tensor, "
            f"name it, as in NAME={path}"
        )
    return [(name, held[key]) for key, name in wanted.items()]


def _like(tensor: Stored, model: Stored) -> Stored:
    """A side that cannot say its type or shape takes the other's."""
    are_bits = tensor.dtype in ("uint8", "uint16", "int16") and model.dtype in FOREIGN_TYPES
    is_open = are_bits or tensor.dtype in (None, model.dtype)
    if not (model.dtype and is_open and tensor.may_be(model.dtype)):
        return tensor
    knows_shape = tensor.is_dump and not model.is_dump
    return tensor.typed(model.dtype, model.array.shape if knows_shape else None)


def _compare_pair(name: str, expected: Stored, actual: Stored, options: Options) -> Comparison:
    for each in (expected, actual):
        if each.dtype not in (None, *spelling.TYPES):
            raise AclError(f"{name} in {each.origin} is {each.dtype}, which cannot be compared")
    actual = _like(actual, expected)
    expected = _like(expected, actual)
    dtype, other = expected.require_type(name), actual.require_type(name)
    if (dtype, expected.array.shape) != (other, actual.array.shape):
        wanted, got = (
            f"{spelling.shape_text(t.array.shape)} {t.dtype}" for t in (expected, actual)
        )
        raise AclError(f"{name} is {wanted} in {expected.origin}, and {got} in {actual.origin}")
    allowed = expected.tolerance or tolerance.estimated(spelling.key(name), expected.array, dtype)
    allowed = replace(allowed, **options.changes)
    return compare(name, expected.array, actual.array, dtype, allowed, options.most_listed)


def compare_sources(expected: Source, actual: Source, options: Options) -> list[Comparison]:
    one, other = files.read(expected), files.read(actual)
    files.give_types([one.tensors, other.tensors], options.types)
    return [
        _compare_pair(
            twin if one.is_single and not expected.name else name,
            one.tensors[name],
            other.tensors[twin],
            options,
        )
        for name, twin in _pairs(one, other, [expected, actual])
    ]
