"""The faults that each of the wrong kernels can commit."""

from typing import NamedTuple

import wrong_kernels as kernels

# The kinds of fault that the manual says a suite catches.
KINDS = (
    TAIL := "a lost tail or tile",
    ROW := "one wrong row",
    ROUNDING := "a biased or repeated rounding",
    SCALE := "a slightly wrong scale or divisor",
    OVERFLOW := "a wrong answer to overflow",
    BOUNDARY := "a shifted boundary",
    IGNORED := "an ignored scale or attribute",
    TRANSPOSED := "a transposed result",
    UNWRITTEN := "nothing written",
    STALE := "a stale result",
)


class Fault(NamedTuple):
    name: str
    kind: str
    is_against_the_page: bool = True
    # The output types in which it changes nothing, or stays within the accuracy clause.
    harmless_in: tuple = ()


COMMON = [
    Fault("loses the tail", TAIL),
    Fault("repeats a row", ROW),
    Fault("transposes", TRANSPOSED),
    Fault("leaves zeros", UNWRITTEN),
    Fault("leaves fresh memory", UNWRITTEN),
    Fault("answers earlier inputs", STALE),
]
# A step of these types is less than right kernels differ by.
_WIDE = "float32", "float64"
TOO_LARGE = Fault("is 0.05% too large", SCALE)
LAST_ROW = Fault("is one code off in its last row", ROW, harmless_in=_WIDE)
SLIGHT = [
    TOO_LARGE,
    LAST_ROW,
    Fault("rounds with a bias", ROUNDING, False, harmless_in=_WIDE),
]
# Only a suite's exact cases show it. These kernels' float32 arithmetic rounds its own ties.
TIES = Fault("rounds ties the other way", ROUNDING, False, harmless_in=_WIDE)
_SLIGHT_IN_CODES = [
    fault._replace(is_against_the_page=False, harmless_in=()) for fault in [*SLIGHT, TIES]
]
_PADDED = Fault("divides by a padded width", SCALE)
_OF_EPSILON = [Fault("flushes 1e-6 to 0", IGNORED), Fault("takes 1e-5 for 1e-6", IGNORED)]
_ROUNDS_TWICE = Fault("rounds twice", ROUNDING, harmless_in=_WIDE)
_OF_NORMS = [
    TOO_LARGE,
    Fault("sums whole vectors", TAIL),
    Fault("stops one short", BOUNDARY),
    Fault("clamps", OVERFLOW),
    Fault("squares in float32", OVERFLOW),
]
_OF_FLOATS = [*COMMON, *SLIGHT, TIES, Fault("truncates", ROUNDING, harmless_in=("float32",))]
_OF_GATES = [
    *_OF_FLOATS,
    Fault("gates with the second half", TRANSPOSED),
    Fault("overflows in exp", OVERFLOW),
]
_OF_ROTATIONS = [*_OF_FLOATS, Fault("shifts sin", BOUNDARY), Fault("ignores mode", IGNORED)]
_OF_DYNAMIC_SCALES = [
    *COMMON,
    *_SLIGHT_IN_CODES,
    Fault("keeps its reciprocal in 16 bits", SCALE),
    Fault("truncates", ROUNDING),
    Fault("stops one short", BOUNDARY),
    Fault("ignores smooth_scales", IGNORED),
]
_PARAMETERS = "gamma", "scales1", "zero_points1", "scales2", "zero_points2", "epsilon", "div_mode"


def is_slight(fault):
    """Whether random data shows it, but only to a tight tolerance."""
    parts = "loses a tile", "loses a term", "skips the first row", LAST_ROW.name
    return fault.name in parts or (fault.kind in (ROUNDING, SCALE) and fault.name != TIES.name)


FAULTS = {
    kernels.add_rms_norm_quant: [
        *COMMON,
        Fault("truncates", ROUNDING),
        *_SLIGHT_IN_CODES,
        _PADDED,
        *_OF_EPSILON,
        Fault("wraps", OVERFLOW, is_against_the_page=False),
        Fault("shifts gamma", BOUNDARY),
        Fault("stops one short", BOUNDARY),
        *(Fault(f"ignores {name}", IGNORED) for name in _PARAMETERS),
    ],
    kernels.rms_norm: [
        *_OF_FLOATS,
        _PADDED,
        _ROUNDS_TWICE,
        Fault("squares in float32", OVERFLOW, harmless_in=("float16",)),
        Fault("shifts gamma", BOUNDARY),
        Fault("stops one short", BOUNDARY),
        Fault("ignores gamma", IGNORED),
        Fault("ignores epsilon", IGNORED),
        *_OF_EPSILON,
    ],
    kernels.rms_norm_backward: [
        *_OF_FLOATS,
        _PADDED,
        Fault("stops one short", BOUNDARY),
        Fault("skips the first row", BOUNDARY),
        Fault("ignores gamma", IGNORED),
    ],
    kernels.swiglu: [*_OF_GATES, _ROUNDS_TWICE],
    kernels.swiglu_backward: _OF_GATES,
    kernels.rotary: _OF_ROTATIONS,
    kernels.rotary_backward: _OF_ROTATIONS,
    kernels.dynamic_quant: _OF_DYNAMIC_SCALES,
    kernels.add_rms_norm_dynamic_quant: [
        *_OF_DYNAMIC_SCALES,
        _PADDED,
        *(Fault(f"ignores {name}", IGNORED) for name in ("gamma", "beta", "epsilon")),
        *_OF_EPSILON,
    ],
    kernels.upsample_nearest3d: [
        *COMMON,
        Fault("takes centres", BOUNDARY),
        Fault("ignores scales", IGNORED),
    ],
    kernels.upsample_nearest3d_backward: [
        *COMMON,
        Fault("truncates", ROUNDING, False, harmless_in=("float64",)),
        Fault("clamps", OVERFLOW, False, harmless_in=("float64",)),
        *SLIGHT,
        TIES,
        Fault("loses a term", TAIL),
        Fault("takes floor for ceil", BOUNDARY),
        Fault("ignores scales", IGNORED),
    ],
    kernels.exp_segsum: [
        *COMMON,
        Fault("truncates", ROUNDING, harmless_in=("float32",)),
        Fault("clamps", OVERFLOW),
        *SLIGHT,
        Fault("starts one early", BOUNDARY),
    ],
    kernels.exp_segsum_backward: [
        *COMMON,
        Fault("truncates", ROUNDING, False),
        Fault("clamps", OVERFLOW, False),
        *SLIGHT,
        TIES,
        Fault("loses a tile", TAIL),
        Fault("counts the diagonal", BOUNDARY),
        Fault("ignores gradSelf", IGNORED),
    ],
    kernels.normf: [*COMMON, *_OF_NORMS, Fault("ignores n", IGNORED)],
    kernels.norm: [
        *(f for f in COMMON if f.kind != TAIL),
        *_OF_NORMS,
        Fault("ignores axis", IGNORED),
    ],
}
