"""The device's options. They live in the environment, so that child processes inherit them."""

import functools
import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from foothill.core import limits
from foothill.core.chips import CHIPS, Chip
from foothill.core.errors import AclError, describe, listing

MOST_DEVICES = 64  # kMaxDevices in guard.h


VARIABLES = {
    "product": "FOOTHILL_PRODUCT",
    "devices": "FOOTHILL_NPU_DEVICES",
    "memory": "FOOTHILL_NPU_MEMORY",
    "limits": "FOOTHILL_NPU_LIMITS",
}


class Options(NamedTuple):
    product: str
    devices: int
    memory: int  # of each device, in bytes
    limits: str


def _one_of(choices: tuple[str, ...], text: str, source: str) -> str:
    if (name := text.strip().lower()) not in choices:
        raise AclError(
            f"{source} is {describe(text)}; on the npu device it must be {listing(choices)}"
        )
    return name


def _count(text: str, source: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text.strip()) or not 1 <= int(text) <= MOST_DEVICES:
        raise AclError(
            f"{source} is {describe(text)}; it must be a whole number from 1 to {MOST_DEVICES}"
        )
    return int(text)


def _size(text: str, source: str) -> int:
    found = re.fullmatch(
        r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([KMGT])(?:I?B)?|B)?", text.strip().upper()
    )
    size = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if not 0 < size < 2**62:
        raise AclError(f"{source} is {describe(text)}; it must be a size such as 64G or 512M")
    return size


def read(given: Mapping[str, object] | None = None, prefix: str = "") -> Options:
    """Checks the options. One that is absent from `given`, or None, comes from the environment.

    Args:
        given: values by the names in `VARIABLES`.
        prefix: what a message puts before such a name, such as "--".
    """

    def text_and_source(name: str, default: str) -> tuple[str, str]:
        if given and given.get(name) is not None:
            return str(given[name]), prefix + name
        return os.environ.get(VARIABLES[name]) or default, VARIABLES[name]

    return Options(
        _one_of(tuple(CHIPS), *text_and_source("product", "a2")),
        _count(*text_and_source("devices", "8")),
        _size(*text_and_source("memory", "64G")),
        _one_of(limits.MODES, *text_and_source("limits", "refuse")),
    )


def visible_count(devices: int) -> int:
    """How many ASCEND_RT_VISIBLE_DEVICES leaves. It ends at an unknown or repeated index."""
    text = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if text is None:
        return devices
    entries = [entry.strip() for entry in text.split(",") if entry.strip()]
    if not all(re.fullmatch(r"-?[0-9]{1,9}", entry) for entry in entries):
        raise AclError(
            f"ASCEND_RT_VISIBLE_DEVICES is {describe(text)}; it must list indices, such as 0,1"
        )
    visible: set[int] = set()
    for index in map(int, entries):
        if index >= devices:
            _report_unknown_device(text, index, devices, len(visible))
        if index in visible or not 0 <= index < devices:
            break
        visible.add(index)
    return len(visible)


@functools.cache
def _report_unknown_device(text: str, index: int, devices: int, left: int) -> None:
    """With no device left, a program that asks `is_available()` would pass on the CPU."""
    message = (
        f"ASCEND_RT_VISIBLE_DEVICES is {describe(text)}, but there is no device {index}, which "
        f"leaves {left or 'none'} of {devices} visible; `foothill npu --devices` sets their number"
    )
    if not left:
        raise AclError(f"{message}, and -1 hides them all")
    print(f"foothill: {message}", file=sys.stderr)


def chip() -> Chip:
    """The chip of the product in force."""
    product = limits.product_in_force(on_device=True)
    assert product is not None
    return CHIPS[_one_of(tuple(CHIPS), product.name, "the product")]
