"""The records of the dynamic quantisations."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from foothill import reference
from foothill.catalog.add_rms_norm_quant import converter
from foothill.catalog.arrays import Lazy
from foothill.catalog.recipe import (
    EXACT_WIDTH,
    SMALL,
    Draws,
    Recipe,
    in_each_float,
    named,
    ties_of_codes,
    typed,
    with_special_values,
)
from foothill.catalog.record import Arguments, Golden, Peers, Race, Record
from foothill.catalog.row_ranges import FEW_ROUNDINGS, rstd_of
from foothill.catalog.summation import ROUNDING
from foothill.catalog.tolerance import EXACT, Range, Ranges, Tolerance
from foothill.catalog.workload import Workload, shape_label
from foothill.core.dtypes import BFLOAT16, FLOAT32, FLOAT64, INT8, LARGEST, QUANTIZED
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Shape
from foothill.ops.dynamic_quant import (
    AddRmsNormDynamicQuant,
    DynamicQuant,
    add_rms_norm_dynamic_quant,
    dynamic_quant,
)
from foothill.reference.accuracy import ROW_SLACK, Verdict, dtype_of, judge
from foothill.reference.pieces import lines_in_pieces, plain
from foothill.reference.rounding import Float64, values_of


def _verdict(results: Sequence[Array], exact: Sequence[Array], slacks: Sequence[Any]) -> Verdict:
    """The verdict on the codes. Other results' wrong elements are added to its `outside` count."""
    codes, *others = map(judge, results, map(values_of, exact), slacks)
    return codes._replace(outside=codes.outside + sum(verdict.outside for verdict in others))


def _accuracy(results: Sequence[Array], *args: Any, **arguments: Any) -> Verdict:
    """The formula fixes every rounding, so there is no slack."""
    return _verdict(results, reference.dynamic_quant(*args, **arguments, rounded=False), [0, 0])


def _added_terms(arguments: Arguments) -> Float64:
    """|beta * smooth_scales| for each column.

    The magnitudes of the terms of a value t, before it is quantised, add up to at most |t| plus
    twice this.
    """
    beta, smooth = arguments.get("beta"), arguments.get("smooth_scales")
    return np.abs(
        values_of(0.0 if beta is None else beta) * values_of(1.0 if smooth is None else smooth)
    )


def _slacks_after_a_norm(
    exact: Sequence[Array], dtype: str, share: Any, arguments: Arguments
) -> tuple[Float64, Float64]:
    """The slacks of the codes and scales. `share` is each row's error, relative to its terms."""
    q, scales, added = values_of(exact[0]), values_of(exact[1]), 2 * _added_terms(arguments)
    for_scales = share * (scales + added.max(initial=0) / LARGEST[dtype]) + 2.0**-149
    for_codes = np.expand_dims(share, -1) * added + np.abs(q) * 2 * for_scales[..., None]
    return for_codes / scales[..., None], for_scales


@standard_floats
def _accuracy_after_a_norm(results: Sequence[Array], **arguments: Any) -> Verdict:
    exact = reference.add_rms_norm_dynamic_quant(**arguments, rounded=False)
    slacks = _slacks_after_a_norm(exact, dtype_of(results[0]), ROW_SLACK, arguments)
    return _verdict(results, exact, [*slacks, 0])


def _ranges(name: str, arguments: Arguments) -> Iterator[Range]:
    """Half of a row's largest value is a tie in int8, which a reciprocal may tip either way.

    A scale such as 1 / (127 * (1 / largest)) is rounded three times, and the reference's once.
    """
    x = plain(arguments["x"])
    for place in lines_in_pieces(x.shape, -1):
        rows: Arguments = {"x": x[place]}
        q, scales = map(values_of, reference.dynamic_quant(**arguments | rows, rounded=False))
        if name == "y":
            yield Range.around(place, q, FEW_ROUNDINGS * np.abs(q))
        else:
            yield Range.around(place[:-1], scales, 4 * ROUNDING * scales + 2.0**-149)


def _tolerance(name: str, arguments: Arguments) -> Ranges:
    return Ranges(_ranges(name, arguments), cancels=False)


def _ranges_after_a_norm(name: str, arguments: Arguments) -> Iterator[Range]:
    x1, x2 = plain(arguments["x1"]), plain(arguments["x2"])
    # The reference knows every way to name the type, and its default.
    codes, _ = reference.dynamic_quant(np.zeros(1, FLOAT32), dtype=arguments.get("dtype"))
    for place in lines_in_pieces(x1.shape, -1):
        rows: Arguments = {"x1": x1[place], "x2": x2[place]}
        exact = reference.add_rms_norm_dynamic_quant(**arguments | rows, rounded=False)
        # Without beta, a row's error is in its scale too, and so cancels in its codes.
        cancels = name == "y" and arguments.get("beta") is None
        share = ROW_SLACK if cancels else rstd_of(exact[2], arguments).share[..., 0]
        for_codes, for_scales = _slacks_after_a_norm(exact, dtype_of(codes), share, arguments)
        if name == "y":
            yield Range.around(place, exact[0], for_codes)
        else:
            yield Range.around(place[:-1], exact[1], for_scales)


def _tolerance_after_a_norm(name: str, arguments: Arguments) -> Tolerance | Ranges:
    if name == "x":
        return EXACT
    cancels = name == "y" and arguments.get("beta") is not None
    return Ranges(_ranges_after_a_norm(name, arguments), cancels)


def _cases_for(draws: Draws, dtype: str, code_type: str, has_norm: bool) -> Iterator[Recipe]:
    def call(shape: Shape, *parameters: str, draws: Draws = draws, size: float = 8) -> Arguments:
        """Each row has a size of its own."""
        sizes = draws.uniform((*shape[:-1], 1), size / 16, size, FLOAT64)
        data = {
            name: draws.uniform(shape, -sizes, sizes, dtype)
            for name in (["x1", "x2"] if has_norm else ["x"])
        }
        rows = {
            name: draws.uniform(shape[-1:], 0.5, 1.5, dtype)
            for name in ["gamma"] * has_norm + list(parameters)
        }
        return {**data, **rows, "dtype": code_type} | ({"epsilon": 1e-6} if has_norm else {})

    shapes = {"aligned": (8, 256), "tails": (3, 11, 135), "wide": (2, 8199), "empty": (0, 64)}
    yield from (Recipe(name, call(shape)) for name, shape in shapes.items())
    yield Recipe("smoothed", call((5, 72), "smooth_scales", *["beta"] * has_norm))
    edges = call((12, 72))
    for name in ("x1", "x2") if has_norm else ("x",):
        edges[name][0], edges[name][1, -1] = 0, -100
    with_special_values(edges["x1" if has_norm else "x"][2:])
    yield Recipe("zeros-and-special-values", edges)
    if has_norm:
        yield Recipe("large-epsilon", call((3, 64)) | {"epsilon": 50.0})
        small_draws = draws.branch(f"small {dtype} {code_type}")
        yield Recipe("small-epsilon", call((3, 64), draws=small_draws, size=SMALL))
    # A row of 16-bit values has few quotients. Many smoothed rows come close to every tie.
    own_draws = draws.branch(dtype + code_type)
    yield Recipe("many-rows", call((131, 40), "smooth_scales", draws=own_draws))
    # The row's largest value is the type's, so its scale is 1. Rows of ones normalise to ones.
    largest, halves = LARGEST[code_type], ties_of_codes(code_type)
    row = typed(np.append(halves[np.abs(halves) < largest], largest), dtype)
    gamma, ones = np.resize(row, EXACT_WIDTH), np.ones((2, EXACT_WIDTH), row.dtype)
    normed = {"x1": ones, "x2": np.zeros_like(ones), "gamma": gamma, "epsilon": 0.0}
    arguments = normed if has_norm else {"x": np.stack([row, -row])}
    yield Recipe("ties", {**arguments, "dtype": code_type}, is_exact=True)


def _cases(has_norm: bool) -> Callable[[Draws], Iterator[Recipe]]:
    def of_type(draws: Draws, dtype: str) -> Iterator[Recipe]:
        for code_type in QUANTIZED:
            yield from named(
                code_type.removeprefix("float8_"), _cases_for(draws, dtype, code_type, has_norm)
            )

    return in_each_float(of_type)


def _peers(arguments: Arguments) -> Peers:
    first = next(iter(arguments.values()))
    convert = converter(arguments["dtype"], first.device)

    def quantised(t: Any, dtype: str) -> tuple[Any, Any]:
        scales = t.abs().amax(-1, keepdim=True) / LARGEST[dtype]
        return convert(t / scales), scales[..., 0]

    def alone(x: Any, dtype: str) -> tuple[Any, ...]:
        return quantised(x.float(), dtype)

    def after_a_norm(x1: Any, x2: Any, gamma: Any, dtype: str) -> tuple[Any, ...]:
        y = (x := x1 + x2).to(gamma.float().dtype, copy=True)
        y = y.mul_(y.square().mean(-1, keepdim=True).add_(1e-6).rsqrt_()).mul_(gamma)
        return *quantised(y, dtype), x

    return {"eager": after_a_norm if "gamma" in arguments else alone}


def _race(kernels: Any, arguments: Arguments) -> Race:
    x = arguments["x"]
    (codes, scales), out = (result.zero_() for result in dynamic_quant(x)), dynamic_quant(x)

    def vllm() -> Any:
        kernels.dynamic_scaled_int8_quant(codes, x, scales, None)
        return codes, scales

    return Race(vllm, lambda: dynamic_quant(x, out=out))


def _race_after_a_norm(kernels: Any, arguments: Arguments) -> Race:
    """Both write the sum over the residual."""
    x1, x2, gamma = arguments["x1"], arguments["x2"], arguments["gamma"]
    hidden, residual, own_residual = x1.clone(), x2.clone(), x2.clone()
    (codes, scales), out = (
        (result.zero_() for result in dynamic_quant(x1)),
        (*dynamic_quant(x1), own_residual),
    )

    def vllm() -> Any:
        kernels.fused_add_rms_norm(hidden, residual, gamma, 1e-6)
        kernels.dynamic_scaled_int8_quant(codes, hidden, scales, None)
        return codes, scales, residual

    return Race(vllm, lambda: add_rms_norm_dynamic_quant(x1, own_residual, gamma, out=out))


def _workload(has_norm: bool, shape: Shape) -> Workload:
    x, gamma = Lazy.normal(shape, BFLOAT16), Lazy.uniform(shape[-1:], 0.5, 1.5, BFLOAT16)
    arrays = (
        {"x1": x, "x2": Lazy.normal(shape, BFLOAT16, 1), "gamma": gamma} if has_norm else {"x": x}
    )
    return Workload(f"{shape_label(shape)} bfloat16 to int8", {**arrays, "dtype": INT8})


def _workloads(name: str, has_norm: bool) -> dict[str, Callable[[], list[Workload]]]:
    return {
        name: lambda: [_workload(has_norm, (rows, 4096)) for rows in (8192, 32, 1)],
        "layers": lambda: [_workload(has_norm, (2048, 4096))],
    }


RECORDS = [
    Record(
        dynamic_quant,
        DynamicQuant,
        reference=reference.dynamic_quant,
        accuracy=_accuracy,
        golden=Golden(_tolerance, _cases(has_norm=False)),
        workloads=_workloads("dynamic_quant", has_norm=False),
        peers=_peers,
        vllm=_race,
        error_unit="ppm",
    ),
    Record(
        add_rms_norm_dynamic_quant,
        AddRmsNormDynamicQuant,
        reference=reference.add_rms_norm_dynamic_quant,
        accuracy=_accuracy_after_a_norm,
        golden=Golden(_tolerance_after_a_norm, _cases(has_norm=True)),
        workloads=_workloads("add_rms_norm_dynamic_quant", has_norm=True),
        peers=_peers,
        vllm=_race_after_a_norm,
        error_unit="ppm",
    ),
]
