"""How far a result may be from a golden one."""

import base64
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.core.errors import AclError
from foothill.reference import accuracy
from foothill.reference.rounding import Float64, from_type

# A zip comment holds 64 kB, which is room for this many absolute tolerances.
MOST_FLOORS = 2**14

# A floor is stored as the top 16 bits of a float64, rounded up.
_DROPPED_BITS = np.uint64(48)

# No two values of an 8-bit type are further apart.
_ALL_STEPS = 255


@dataclass(frozen=True)
class Tolerance:
    """An element passes if it is within `steps` of its type, or within `floor`.

    The fields after `rate` only narrow those two, so a reader may pass over them.
    """

    steps: int = 0
    floor: float = 0
    rate: float = 1  # the share of elements that may differ at all
    # Lower floors, in base64, each for an equally long run of the elements.
    floors: str = ""
    # If not 0, `floors` covers only this many elements, and then repeats.
    period: int = 0
    # If not 0, an integer may be off by 1, plus its floor, plus this share of its magnitude.
    relative: float = 0

    def __post_init__(self) -> None:
        for name, count in {"steps": self.steps, "period": self.period}.items():
            if not (isinstance(count, int) and 0 <= count < 2**63):
                raise AclError(f"{name} is {count}; it must be from 0 to 2^63 - 1")
        for name, bound in {"floor": self.floor, "relative": self.relative}.items():
            if not 0 <= bound < math.inf:
                raise AclError(f"{name} is {bound}; it must be finite, and 0 or more")
        if not 0 <= self.rate <= 1:
            raise AclError(f"rate is {self.rate}; it must be from 0 to 1")
        if len(base64.b64decode(self.floors, validate=True)) % 2:
            raise AclError("the recorded floors are cut short")

    def overridden(self, **given: Any) -> "Tolerance":
        """A `steps` or `floor` that the user gives holds for every element alike."""
        uniform: dict[str, Any] = {"floors": "", "period": 0} if "floor" in given else {}
        return replace(self, **given, **uniform, relative=0 if "steps" in given else self.relative)

    def floors_at(self, places: NDArray[Any], size: int) -> NDArray[Any] | float:
        if not self.floors:
            return self.floor
        tops = np.frombuffer(base64.b64decode(self.floors), "<u2").astype(np.uint64)
        floors, covered = (tops << _DROPPED_BITS).view(np.float64), self.period or size
        run = -(-covered // floors.size)
        return np.asarray(np.minimum(floors[places % covered // run], self.floor))

    def steps_at(self, expected: Float64, floors: NDArray[Any] | float) -> NDArray[Any] | int:
        if not self.relative:
            return self.steps
        return np.asarray(np.minimum(1 + floors + self.relative * np.abs(expected), self.steps))

    def is_open(self, dtype: str) -> bool:
        """Whether any value of the type would pass for any other."""
        return dtypes.SIZES[dtype] == 1 and self.steps >= _ALL_STEPS and not self.relative

    def summary(self) -> dict[str, Any]:
        return {"steps": self.steps, "floor": self.floor, "rate": self.rate}


EXACT = Tolerance()


def with_floors(
    tolerance: Tolerance, bounds: Iterable[Float64], count: int, most: int = MOST_FLOORS
) -> Tolerance:
    """Gives each of `count` elements its own floor, so that a large one hides no fault in a small.

    `bounds` holds them in row-major order, in pieces. Past `most`, neighbours share their largest.
    """
    run, first = max(-(-count // most), 1), 0
    floors = np.zeros(-(-count // run))
    for piece in bounds:
        finite = np.where(np.isfinite(piece), piece, 0).reshape(-1)
        np.maximum.at(floors, np.arange(first, first + finite.size) // run, finite)
        first += finite.size
    if not floors.any():
        return tolerance
    tops = ((floors.view(np.uint64) + np.uint64(2**48 - 1)) >> _DROPPED_BITS).astype("<u2")
    packed = base64.b64encode(tops.tobytes()).decode()
    return replace(tolerance, floor=float(floors.max()), floors=packed)


def estimated(name: str, array: NDArray[Any], dtype: str) -> Tolerance:
    """For a file that records none. Without the inputs, its median size stands for the terms'."""
    if name == "x" or (dtype not in (*dtypes.FLOATS, dtypes.FLOAT64, *dtypes.QUANTIZED)):
        return EXACT
    sizes = np.abs(from_type(array.reshape(-1)[:: array.size // 2**20 | 1], dtype))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    slack = accuracy.ROW_SLACK * (2**-29 if dtype == dtypes.FLOAT64 else 1)
    floor = float(np.median(slack * sizes)) if sizes.size else 0
    return Tolerance(1, floor, accuracy.MISROUNDED_RATE if dtype in dtypes.QUANTIZED else 1)
