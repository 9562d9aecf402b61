"""What people type: names in any style, types, shapes and attribute values."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from foothill.catalog import RECORDS
from foothill.core import dtypes
from foothill.core.errors import AclError, listing
from foothill.core.tensor import Shape

_MOST_NAMED = 5


def _letters(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).lower()


_PAGE_NAMES = {
    _letters(page_name): _letters(name)
    for record in RECORDS.values()
    for name, page_name in record.operator.page_names.items()
    if name.isidentifier()
}


def key(name: str) -> str:
    """The same for an operator's or an argument's Python name and its name on a page."""
    letters = _letters(name).removeprefix("aclnn").removesuffix("optional")
    return _PAGE_NAMES.get(letters, letters)


def some_of(names: Sequence[str]) -> str:
    """The first few, for a line of a report."""
    more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
    return listing([*names[:_MOST_NAMED], *more], "and")


def find(what: str, name: str, choices: Iterable[str]) -> str:
    known = {key(choice): choice for choice in choices}
    if key(name) not in known:
        raise AclError(f"{what} is {name!r}; it must be {listing(known.values())}")
    return known[key(name)]


TYPES = tuple(name for name in dtypes.SIZES if name not in (dtypes.NUMBER, dtypes.INT4_PAIRS))

_NICKNAMES = {
    dtypes.FLOAT16: "fp16 f16 half",
    dtypes.BFLOAT16: "bf16",
    dtypes.FLOAT32: "fp32 f32 float",
    dtypes.FLOAT64: "fp64 f64 double",
    dtypes.HIFLOAT8: "hif8",
    dtypes.E5M2: "e5m2 fp8e5m2 f8e5m2",
    dtypes.E4M3FN: "e4m3fn e4m3 fp8e4m3fn fp8e4m3 f8e4m3 float8e4m3",
    **{name: name[0] + name.lstrip("uint") for name in dtypes.INTEGERS},
}
_TYPE_NAMES = {
    _letters(alias): name for name in TYPES for alias in (name, *_NICKNAMES.get(name, "").split())
}


def known_type(text: str) -> str | None:
    """`fp16`, `half`, `ACL_FLOAT16` and `torch.float16` are one type."""
    return _TYPE_NAMES.get(re.sub(r"^(acl|torch\.|np\.|numpy\.)", "", _letters(text)))


def type_name(what: str, text: str) -> str:
    if not (name := known_type(text)):
        raise AclError(f"{what} is {text!r}; it must be {listing(TYPES)}")
    return name


def _entries(text: str) -> list[str]:
    inside = text.strip().strip("()[]").strip().removesuffix(",")
    return re.split(r"\s*[,xX*\N{MULTIPLICATION SIGN}]\s*|\s+", inside)


def shape(what: str, text: str) -> Shape:
    entries = [] if text.strip().lower() == "scalar" else _entries(text)
    if not all(re.fullmatch("[0-9]{1,19}", entry) for entry in entries):
        raise AclError(f"{what} is {text!r}; it must be sizes such as 64x4096")
    return tuple(map(int, entries))


def shape_text(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes)) or "scalar"


def _scalar(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    return {"true": True, "false": False, "none": None}.get(text.strip().lower(), text.strip())


def value(text: str) -> Any:
    """A number, a truth value, a list of numbers such as 4x8x8 or 2,2,2.5, or else a word."""
    entries = list(map(_scalar, _entries(text)))
    is_list = len(entries) > 1 or text.strip().startswith(("[", "("))
    return entries if is_list and str not in map(type, entries) else _scalar(text)


def assignment(option: str, text: str) -> tuple[str, str]:
    name, equals, rest = text.partition("=")
    if not (name.strip() and equals and rest.strip()):
        raise AclError(f"{option} is {text!r}; it must have the form NAME=VALUE")
    return name.strip(), rest
