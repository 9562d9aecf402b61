"""The one exception, its two statuses, and the wording that messages share."""

from collections.abc import Iterable

MISSING = 161001
INVALID = 161002


class AclError(ValueError, RuntimeError):
    """A refused call. `code` is 161001 for a missing argument and 161002 for anything else.

    It is a RuntimeError too, because code written for torch_npu catches that. A subclass for those
    calls alone would not do: a compiled graph runs their kernels with no wrapper around them.
    """

    __module__ = "foothill"  # where users find it, for tracebacks

    def __init__(self, message: str, code: int = INVALID) -> None:
        # torch.compile cannot trace super().__init__, and would report that instead of the message.
        self.args = (message,)
        self.code = code


def require(**arguments: object) -> None:
    """Every entry point calls this first: a missing argument outranks any other fault."""
    for name, value in arguments.items():
        if value is None:
            raise AclError(f"{name} is missing; it is a required argument", MISSING)


# Two refusals depend on values, so the kernel and the reference each find them for themselves.
def long_prefix_message(n: int, length: int) -> str:
    return f"n holds {n}; it must not exceed a's length, {length}"


def zero_scale_message(name: str) -> str:
    return f"{name} holds a 0; a scale that divides must not be 0"


def listing(choices: Iterable[object], conjunction: str = "or") -> str:
    """'a, b or c', without repeats."""
    *most, last = dict.fromkeys(map(str, choices))
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def counted(count: int, noun: str) -> str:
    """'1 call', or '1,200 calls'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe(value: object) -> str:
    """A short value as it was written, and anything else by its type."""
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    if isinstance(value, str | int | float | type | None):
        return repr(value)[:60]
    return f"of type {type(value).__name__}"
