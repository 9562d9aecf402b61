"""Samples, refusals and formulas for normf and norm."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from foothill.catalog.arrays import normal, uniform
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT64, INT64
from kernel_records.record import Refusal, Samples, extend


def _normf_samples() -> Samples:
    yield "one length", {"a": normal(200_003), "n": 200_003}
    yield "prefixes", {"a": normal(200_003), "n": uniform((7, 11), -5, 200_003, INT64)}


def _small_normfs(n: int) -> Samples:
    yield "one length", {"a": normal(3 * n), "n": 3 * n - 4}
    yield "prefixes", {"a": normal(3 * n), "n": np.arange(2 * n).reshape(2, n) // 2 * 2}


def _norm_samples() -> Samples:
    yield "narrow rows", {"a": normal((3, 70, 7))}
    yield "rows", {"a": normal((3, 70, 1031))}
    yield "columns", {"a": normal((3, 1031, 70)), "axis": 1}
    yield "long", {"a": normal((2, 200_003))}


def _small_norms(n: int) -> Samples:
    yield "middle axis", {"a": normal((n - 1, n + 512, n)), "axis": 1}
    yield "one line", {"a": normal(n), "axis": 0}


def _normf_refusals() -> Iterator[Refusal]:
    a = normal(3)
    yield Refusal({"n": 4, "a": a}, ["n is 4", "3"])
    yield Refusal({"n": np.array([1, 4]), "a": a}, ["n holds 4", "3"], reads_values=True)
    yield Refusal({"n": np.array([2**64 - 1], np.uint64), "a": a}, ["n holds"], reads_values=True)
    yield Refusal({"n": 0, "a": normal(0)}, ["a is empty"])
    yield Refusal({"n": 1, "a": normal(3, FLOAT16)}, ["a is float16", "float32"])
    yield Refusal({"n": 1, "a": normal(3, FLOAT64)}, ["a is float64"])
    yield Refusal({"n": 1, "a": normal((3, 1))}, ["a has 2 dimensions"])
    yield Refusal({"n": 1, "a": [1, [2]]}, ["a is not a regular list"])
    yield Refusal({"n": 1, "a": ["1"]}, ["a is not a regular list"])
    yield Refusal({"n": 1.0, "a": a}, ["n is 1.0", "integer"])
    yield Refusal({"n": True, "a": a}, ["n is True"])
    yield Refusal({"n": normal(2), "a": a}, ["n is float32"])
    yield Refusal({"n": 1, "a": a}, ["does not support", "product 350"], product="a2")


def _norm_refusals() -> Iterator[Refusal]:
    yield Refusal({"a": normal((2, 2)), "axis": 2}, ["axis is 2", "-2 to 1"])
    yield Refusal({"a": normal((2, 2)), "axis": 0.5}, ["axis is 0.5"])
    yield Refusal({"a": normal(2, BFLOAT16)}, ["a is bfloat16"])
    yield Refusal({"a": normal(())}, ["a has 0 dimensions"])


def _normf_formula(n: Any, a: Any) -> Any:
    import torch

    lengths = torch.as_tensor(n)
    norms = [a[: max(int(length), 1)].norm() for length in lengths.reshape(-1)]
    return torch.stack(norms).reshape(lengths.shape)


RECORDS = [
    extend(
        "normf",
        samples=_normf_samples,
        small_samples=_small_normfs,
        refusals=_normf_refusals,
        formula=_normf_formula,
    ),
    extend(
        "norm",
        samples=_norm_samples,
        small_samples=_small_norms,
        refusals=_norm_refusals,
        formula=lambda a, axis=-1: a.norm(dim=axis),
    ),
]
