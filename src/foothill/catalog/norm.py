"""The records of normf and norm."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from foothill import reference
from foothill.catalog.arrays import Lazy
from foothill.catalog.recipe import Draws, Recipe, typed, with_special_values, without_a_page
from foothill.catalog.record import Arguments, Golden, Peers, Record
from foothill.catalog.tolerance import Tolerance
from foothill.catalog.workload import Workload, as_views, shape_label, tenfold
from foothill.core import dtypes
from foothill.core.dtypes import FLOAT32, FLOAT64
from foothill.core.tensor import Array, Shape
from foothill.ops.norm import Norm, Normf, norm, normf
from foothill.reference.accuracy import Verdict, judge
from foothill.reference.pieces import plain
from foothill.reference.rounding import ulp, values_of

_ONE_ULP = "the result is within 1 ulp, which a plain float32 sum is not"


def _judge_norm(result: Array, exact: Array) -> Verdict:
    # Half an ulp before the rounding makes one after it.
    return judge(result, values_of(exact), ulp(values_of(exact), dtypes.FLOAT32) / 2)


def _normf_accuracy(result: Array, n: Any, a: Array) -> Verdict:
    return _judge_norm(result, reference.normf(n, a, rounded=False))


def _norm_accuracy(result: Array, a: Array, axis: int = -1) -> Verdict:
    return _judge_norm(result, reference.norm(a, axis, rounded=False))


def _normf_cases(draws: Draws) -> Iterator[Recipe]:
    def whole(values: Any) -> dict[str, Any]:
        return {"a": typed(values, FLOAT32), "n": len(values)}

    for name, length in {"single": 1, "aligned": 256, "tails": 1031, "long": 100_003}.items():
        yield Recipe(
            name, whole(draws.uniform((length,), -1, 1, FLOAT32)), (_ONE_ULP,) * (length > 1)
        )
    yield Recipe("prefix", {**whole([3, -4, np.nan]), "n": 2})
    yield Recipe("no-length", {**whole([-3, 4]), "n": 0})
    lengths = np.arange(1, 131, dtype=np.int32)
    yield Recipe(
        "many-lengths", {"a": draws.uniform((130,), -1, 1, FLOAT32), "n": lengths}, (_ONE_ULP,)
    )
    yield Recipe("large-squares", whole([3e30, -4e30, 1]))
    yield Recipe("small-squares", whole([3e-30, -4e-30]), ("squares that underflow still count",))
    yield Recipe("overflow", whole([3e38, -3e38]))
    yield Recipe("nan", whole([1, np.nan, 2]))
    yield Recipe("infinity-beside-nan", whole([1, np.nan, -np.inf]))

    # Float32 adds these squares exactly in any order, so the page alone settles the result.
    sizes, signs = draws.branch("integers").uniform((2, 1031), 0, 1, FLOAT64)
    integers = whole(np.floor(4 + 5 * sizes) * np.where(signs < 0.5, -1, 1))
    yield Recipe("integers", integers)
    yield Recipe("integers-many-lengths", {**integers, "n": 7 * lengths.reshape(5, 26)})


def _norm_cases(draws: Draws) -> Iterator[Recipe]:
    def recipes() -> Iterator[Recipe]:
        for name, shape, axis in [
            ("rows", (5, 1031), -1),
            ("columns", (67, 9), 0),
            ("empty", (3, 0), -1),
        ]:
            yield Recipe(name, {"a": draws.uniform(shape, -1, 1, FLOAT32), "axis": axis})
        yield Recipe("large-squares", {"a": draws.uniform((3, 17), -1e30, 1e30, FLOAT32)})
        yield Recipe(
            "special-values", {"a": with_special_values(draws.uniform((6, 17), -1, 1, FLOAT32))}
        )
        yield Recipe("middle-axis", {"a": draws.uniform((3, 21, 5), -1, 1, FLOAT32), "axis": 1})
        yield Recipe("overflow", {"a": typed([[3e38, -3e38], [3e38, 0]], FLOAT32)})

    return without_a_page(recipes())


def _vector_norm(a: Any, axis: int | None) -> Any:
    import torch

    return torch.linalg.vector_norm(a, dim=axis)


def _blas_peers(arguments: Arguments) -> Peers:
    array = plain(arguments["a"])
    peers: Peers = {"NumPy": lambda n, a: np.linalg.norm(array)}
    if find_spec("scipy"):
        from scipy.linalg.blas import snrm2

        peers["snrm2"] = lambda n, a: snrm2(array)
    return peers


def _normf_workload(power: int, times: int = 1) -> Workload:
    n, label = times * 2**power, f"{times}x2^{power} float32".removeprefix("1x")
    return Workload(label, {"n": n, "a": Lazy.normal((n,))})


def _norm_workload(shape: Shape) -> Workload:
    label = f"{shape_label(shape)} float32"
    return Workload(label, {"a": Lazy.normal(shape)}, has_wide_loads=shape[-1] % 16 == 0)


def _one_step(name: str, arguments: Arguments) -> Tolerance:
    """The squares are added in float64, so no order of addition moves the result further."""
    return Tolerance(1)


# For `make run`: the norm of a 4096 x 4096 weight, and of each of its rows.
RECORDS = [
    Record(
        normf,
        Normf,
        reference=reference.normf,
        accuracy=_normf_accuracy,
        golden=Golden(_one_step, _normf_cases),
        workloads={
            "normf": lambda: map(_normf_workload, (20, 26)),
            "scaling": lambda: tenfold(lambda n: _normf_workload(25, n)),
            "layers": lambda: [_normf_workload(24)],
        },
        peers=lambda _: {"PyTorch": lambda n, a: _vector_norm(a, None)},
        array_peers=_blas_peers,
        error_unit="ulp",
    ),
    Record(
        norm,
        Norm,
        reference=reference.norm,
        accuracy=_norm_accuracy,
        golden=Golden(_one_step, _norm_cases),
        workloads={
            "views": lambda: as_views(_norm_workload((16, 1024, 4096))),
            "shapes": lambda: [_norm_workload((2**22, 8))],
            "layers": lambda: [_norm_workload((4096, 4096))],
        },
        peers=lambda _: {"PyTorch": lambda a: _vector_norm(a, -1)},
        error_unit="ulp",
    ),
]
