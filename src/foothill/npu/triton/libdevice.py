"""triton.language.extra.cann.libdevice: mathematical functions, in float64 and rounded once."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl

from foothill.npu.triton.values import Array, array_of, constant, tensor_of

_AS_IN_NUMPY = """
    sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt hypot
    floor ceil trunc rint fmod copysign isnan isinf signbit
"""
_FORMULAS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{
        f"fast_{name}f": getattr(np, name)
        for name in ("sin", "cos", "tan", "tanh", "exp", "log", "log2", "log10")
    },
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "nearbyint": np.rint,
    "pow": np.power,
    "reciprocal": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
    "round": lambda x: np.trunc(x) + np.trunc(2 * np.modf(x)[0]),  # halves go away from zero
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def _function(name: str) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        operands = tuple(map(constant, operands))
        types = [operand.dtype for operand in operands if isinstance(operand, tl.tensor)]
        floats = [dtype for dtype in types or [tl.float32] if dtype.is_floating()]
        if not floats:
            raise TypeError(f"{name} takes floating-point values, but has {types[0]}")
        arrays = [array_of(operand).astype(np.float64) for operand in operands]
        result = np.asarray(_FORMULAS[name](*arrays))
        widest = max(floats, key=lambda dtype: dtype.primitive_bitwidth)
        return tensor_of(result, tl.int1 if result.dtype == np.bool_ else widest)

    compute.__name__ = name
    return compute


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _FORMULAS:
        raise AttributeError(f"foothill's triton.language.extra.cann.libdevice has no {name!r}")
    return _function(name)
