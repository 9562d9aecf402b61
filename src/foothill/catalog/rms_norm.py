"""RMSNorm's record."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from foothill import reference
from foothill.catalog import row_ranges
from foothill.catalog.arrays import Lazy
from foothill.catalog.recipe import (
    EXACT_WIDTH,
    SMALL,
    Draws,
    Recipe,
    in_each_float,
    tie_factors,
    typed,
    with_special_values,
)
from foothill.catalog.record import Arguments, Golden, Race, Record
from foothill.catalog.tolerance import Ranges
from foothill.catalog.workload import Workload, shape_label
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32
from foothill.core.tensor import Array, Shape
from foothill.ops.rms_norm import RmsNorm, rms_norm
from foothill.reference.accuracy import ROW_SLACK, Verdict, judge
from foothill.reference.rounding import values_of


def within_row_slack(results: Sequence[Array], exact: Sequence[Array], gamma: Array) -> Verdict:
    """The verdict on y. Wrong elements of rstd are added to its `outside` count."""
    y, rstd = map(values_of, exact)
    verdict = judge(results[0], y, ROW_SLACK * np.abs(y) + row_ranges.underflow(values_of(gamma)))
    if results[1] is None:  # a peer returns no rstd
        return verdict
    return verdict._replace(
        outside=verdict.outside + judge(results[1], rstd, ROW_SLACK * rstd).outside
    )


def _accuracy(results: Sequence[Array], x: Array, gamma: Array, **options: Any) -> Verdict:
    return within_row_slack(results, reference.rms_norm(x, gamma, **options, rounded=False), gamma)


def _tolerance(name: str, arguments: Arguments) -> Ranges:
    return Ranges(row_ranges.of_rms_norm(name, arguments), cancels=False)


def _cases(draws: Draws, dtype: str) -> Iterator[Recipe]:
    def call(
        shape: Shape,
        row_rank: int = 1,
        size: float = 2,
        epsilon: float = 1e-6,
        draws: Draws = draws,
    ) -> Arguments:
        x, gamma = (
            draws.uniform(shape, -size, size, dtype),
            draws.uniform(shape[-row_rank:], 0.5, 1.5, dtype),
        )
        return {"x": x, "gamma": gamma, "epsilon": epsilon}

    for name, shape in {
        "aligned": (8, 256),
        "tails": (33, 135),
        "wide": (2, 8199),
        "empty": (0, 64),
    }.items():
        yield Recipe(name, call(shape))
    yield Recipe("two-axes", call((3, 4, 40), 2))
    yield Recipe("large-epsilon", call((3, 64), epsilon=0.5))
    yield Recipe("small-epsilon", call((3, 64), size=SMALL, draws=draws.branch(dtype)))
    yield Recipe("large-squares", call((3, 2048), size=256 if dtype == FLOAT16 else 2.0**80))
    special = call((6, 72))
    with_special_values(special["x"])
    yield Recipe("special-values", special)
    # Rows of ones normalise to ones, so y is gamma, rounded.
    gamma = np.append(draws.uniform((70,), -4, 4, FLOAT32), typed([3.4e38, -3.4e38], FLOAT32))
    gamma, ones = np.resize(gamma, EXACT_WIDTH), typed(np.ones((2, EXACT_WIDTH)), dtype)
    yield Recipe("rounding", {"x": ones, "gamma": gamma, "epsilon": 0.0}, is_exact=True)
    halves = typed(1.5 * values_of(tie_factors((EXACT_WIDTH,), dtype)), FLOAT32)
    yield Recipe("ties", {"x": ones, "gamma": halves, "epsilon": 0.0}, is_exact=True)


def _functional(x: Any, gamma: Any) -> tuple[Any, None]:
    import torch

    return torch.nn.functional.rms_norm(x, gamma.shape, gamma, 1e-6), None


def _race(kernels: Any, arguments: Arguments) -> Race:
    x, gamma = arguments["x"], arguments["gamma"]
    y, out = x.clone(), rms_norm(x, gamma)
    return Race(
        lambda: (y, kernels.rms_norm(y, x, gamma, 1e-6)), lambda: rms_norm(x, gamma, out=out)
    )


def _workload(shape: Shape) -> Workload:
    x, gamma = Lazy.normal(shape, BFLOAT16), Lazy.uniform(shape[-1:], 0.5, 1.5, BFLOAT16)
    return Workload(f"{shape_label(shape)} bfloat16", {"x": x, "gamma": gamma})


RECORDS = [
    Record(
        rms_norm,
        RmsNorm,
        reference=reference.rms_norm,
        accuracy=_accuracy,
        golden=Golden(_tolerance, in_each_float(_cases)),
        workloads={
            "rms_norm": lambda: [_workload((8192, 4096))],
            "layers": lambda: [_workload((2048, 4096))],
        },
        peers=lambda _: {"eager": _functional},
        vllm=_race,
        error_unit="ulp",
    ),
]
