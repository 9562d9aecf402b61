"""cubeMathType, by which a caller lets the matrix unit compute in less precision.

0 keeps the type, 1 allows float32 a lower precision, 2 asks for float16, and 3 for HF32. foothill
follows 2, and takes none of the liberty that 1 and 3 give.
"""

from torch import Tensor

from foothill.composite import rules

_FLOAT16 = 2


def check(cube_math_type: int) -> None:
    rules.between("cube_math_type", cube_math_type, 0, 3)


def rounded(operand: Tensor, cube_math_type: int) -> Tensor:
    """The values that the matrix unit gets, in the operand's own type."""
    return operand.half().to(operand.dtype) if cube_math_type == _FLOAT16 else operand
