"""Element types as a schema's `int` holds them. A torch.dtype arrives as PyTorch's number."""

from collections.abc import Sequence

import torch

from foothill.core.dtypes import (
    BFLOAT16,
    E4M3FN,
    E5M2,
    FLOAT16,
    FLOAT32,
    HIFLOAT8,
    INT8,
    INT32,
    UINT8,
)
from foothill.core.errors import AclError, describe, listing

# Attributes of the torch_npu module. Each is 256 plus the type's number in ACL.
TYPE_NUMBERS = {
    "float32": 256,
    "float16": 257,
    "int8": 258,
    "int32": 259,
    "uint8": 260,
    "int16": 262,
    "uint16": 263,
    "uint32": 264,
    "int64": 265,
    "uint64": 266,
    "float64": 267,
    "bool": 268,
    "bfloat16": 283,
    "int4": 285,
    "hifloat8": 290,
    "float8_e5m2": 291,
    "float8_e4m3fn": 292,
    "float8_e8m0fnu": 293,
    "float4_e2m1fn_x2": 296,
    "float4_e1m2fn_x2": 297,
}

INT4, FP4, E8M0 = "int4", "float4_e2m1fn_x2", "float8_e8m0fnu"

_IN_PYTORCH: dict[str, tuple[torch.dtype | int, ...]] = {
    INT8: (torch.int8, 1, torch.qint8, 12),
    UINT8: (torch.uint8, 0, torch.quint8, 13),
    INT32: (torch.int32, 3, torch.qint32, 14),
    INT4: (torch.quint4x2, 16),
    FP4: (45,),  # torch.float4_e2m1fn_x2, which PyTorch 2.7 lacks
    E8M0: (torch.float8_e8m0fnu, 44),
    HIFLOAT8: (),
    E5M2: (torch.float8_e5m2, 23),
    E4M3FN: (torch.float8_e4m3fn, 24),
    FLOAT16: (torch.float16, 5),
    BFLOAT16: (torch.bfloat16, 15),
    FLOAT32: (torch.float32, 6),
}

# Every way to name each type.
SPELLINGS = {name: (*ways, TYPE_NUMBERS[name]) for name, ways in _IN_PYTORCH.items()}


def read(name: str, value: object, accepted: Sequence[str]) -> str:
    """The name of the type that the argument `name` stands for."""
    is_a_type = isinstance(value, (int, torch.dtype))
    for dtype in accepted:
        if is_a_type and value in SPELLINGS[dtype]:
            return dtype
    choices = [f"{dtype} ({listing(SPELLINGS[dtype])})" for dtype in accepted]
    given = value if is_a_type else describe(value)
    raise AclError(f"{name} is {given}; it must name {listing(choices)}")


def described(value: object) -> str:
    """The name of the type that `value` stands for, if it stands for one."""
    return next((name for name, spellings in SPELLINGS.items() if value in spellings), repr(value))


def storage(dtype: str) -> torch.dtype:
    """The PyTorch type that holds a type's elements."""
    held_as: torch.dtype = getattr(
        torch, {HIFLOAT8: UINT8, INT4: INT32, FP4: UINT8}.get(dtype, dtype)
    )
    return held_as
