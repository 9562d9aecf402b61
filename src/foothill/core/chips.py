"""The chip that each product reports, through either door."""

from typing import NamedTuple


class Chip(NamedTuple):
    name: str
    soc_version: int
    has_bfloat16: bool = True


# By product. No source gives the others' names.
CHIPS = {
    "a2": Chip("Ascend910B3", 223),
    "a3": Chip("Ascend910_9391", 250),
    "950": Chip("Ascend950PR", 260),
    "inference": Chip("Ascend310P3", 202, has_bfloat16=False),
}
