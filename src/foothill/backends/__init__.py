"""A back end turns checked specs into a launch: a function of the operands' addresses."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Takes an address for each input and then each output, with 0 for an absent one.
Launch: TypeAlias = Callable[..., None]


class Spans(NamedTuple):
    """Along one axis, target index i draws on the source indices from begin[i] up to end[i]."""

    begin: NDArray[np.int32]
    end: NDArray[np.int32]
