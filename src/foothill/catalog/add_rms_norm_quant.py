"""AddRmsNormQuant's record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from foothill import hifloat8, reference
from foothill.catalog import add_rms_norm_quant_cases, row_ranges
from foothill.catalog.arrays import Lazy
from foothill.catalog.record import Arguments, Golden, Peers, Race, Record
from foothill.catalog.tolerance import EXACT, Ranges, Tolerance
from foothill.catalog.workload import Workload, as_views, shape_label, tenfold
from foothill.core import attributes, products
from foothill.core.dtypes import BFLOAT16, FLOAT16, HIFLOAT8, INT8, INT32, QUANTIZED
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Shape
from foothill.ops.add_rms_norm_quant import AddRmsNormQuant, add_rms_norm_quant, check_axis
from foothill.reference.accuracy import ROW_SLACK, Verdict, dtype_of, judge
from foothill.reference.rounding import ulp, values_of


def _stepwise_slack(dtype: str) -> float:
    """Replaces ROW_SLACK in stepwise mode, where each rounding to `dtype` may go either way."""
    return max(4 * float(ulp(np.ones(()), dtype)), ROW_SLACK)


@standard_floats
def _accuracy(
    results: Sequence[Array],
    x1: Array,
    x2: Array,
    gamma: Array,
    scales1: Array,
    zero_points1: Array = None,
    **options: Any,
) -> Verdict:
    """The verdict on the codes. Wrong elements of x are added to its `outside` count."""
    *qs, x = reference.add_rms_norm_quant(
        x1, x2, gamma, scales1, zero_points1, **options, rounded=False
    )
    verdict = Verdict(0, judge(results[2], values_of(x), 0).outside, 0, 0, 0, 0)
    beta = values_of(0.0 if options.get("beta") is None else options["beta"])
    pairs = (scales1, zero_points1), (options.get("scales2"), options.get("zero_points2"))
    is_stepwise = options.get("rounding") == "stepwise"
    slack = _stepwise_slack(dtype_of(x1)) if is_stepwise else ROW_SLACK
    for codes, q, (scales, zero_points) in zip(results[:2], qs, pairs, strict=True):
        if q is not None:
            exact, power = values_of(q), -1 if options.get("div_mode", True) else 1
            shift = beta * values_of(scales) ** power
            offset = values_of(0.0 if zero_points is None else zero_points)
            terms = np.abs(exact - shift - offset) + np.abs(shift) + np.abs(offset)
            verdict = verdict.merged(judge(codes, exact, slack * terms.reshape(exact.shape)))
    return verdict


def _tolerance(name: str, arguments: Arguments) -> Tolerance | Ranges:
    if name == "x":
        return EXACT
    cancels = any(arguments.get(added) is not None for added in ("beta", f"zero_points{name[1]}"))
    return Ranges(row_ranges.of_static_codes(name, arguments), cancels)


def _from_page(arguments: Arguments, spellings: Mapping[str, str]) -> None:
    if "axis" in arguments:
        axis = attributes.integer("axis", arguments.pop("axis"))
        check_axis(axis, np.ndim(arguments["x1"]), products.current())


def converter(dtype: str, device: Any) -> Callable[[Any], Any]:
    """Rounds float32 tensors to codes, for a peer."""
    import torch

    if dtype == INT8:
        return lambda q: q.round_().clamp_(-128, 127).to(torch.int8)
    if dtype == HIFLOAT8:
        # PyTorch lacks the type. A float32's top 16 bits decide its code, so a table does well.
        tops = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(torch.bfloat16)
        table = hifloat8.encode(tops.clamp(-32768, 32768)).to(device)
        return lambda q: table[q.view(torch.int32) >> 16]
    target = getattr(torch, dtype)
    largest = torch.finfo(target).max
    return lambda q: q.clamp_(-largest, largest).to(target)


def _peers(arguments: Arguments) -> Peers:
    convert = converter(arguments["dtype"], arguments["x1"].device)

    def in_steps(x1: Any, x2: Any, gamma: Any, scales1: Any, zero_points1: Any, dtype: str) -> Any:
        x = x1 + x2
        y = x.float()
        y = y.mul_(y.square().mean(-1, keepdim=True).add_(1e-6).rsqrt_()).mul_(gamma)
        return convert(y.div_(scales1).add_(zero_points1)), None, x

    return {"eager": in_steps}


def _race(kernels: Any, arguments: Arguments) -> Race | None:
    """Both write the sum over the residual. vLLM takes only one scale and one zero point."""
    import torch

    if arguments["dtype"] != INT8:
        return None
    x1, x2, gamma = arguments["x1"], arguments["x2"], arguments["gamma"]
    scale, zero_point = arguments["scales1"][:1], arguments["zero_points1"][:1]
    hidden, residual, codes = x1.clone(), x2.clone(), torch.empty_like(x1, dtype=torch.int8)
    own_residual = x2.clone()
    out = torch.empty_like(codes), None, own_residual

    def vllm() -> Any:
        kernels.fused_add_rms_norm(hidden, residual, gamma, 1e-6)
        kernels.static_scaled_int8_quant(codes, hidden, scale, zero_point)
        return codes, None, residual

    def own() -> Any:
        return add_rms_norm_quant(x1, own_residual, gamma, scale, zero_point, out=out)

    return Race(vllm, own, {"scales1": scale, "zero_points1": zero_point})


def _workload(shape: Shape, x_type: str = FLOAT16, dtype: str = INT8) -> Workload:
    row = shape[-1:]
    arguments = {
        "x1": Lazy.normal(shape, x_type, 1),
        "x2": Lazy.normal(shape, x_type, 2),
        "gamma": Lazy.uniform(row, 0.5, 1.5, x_type),
        "scales1": Lazy.uniform(row, 0.02, 0.04),
        "zero_points1": Lazy.uniform(row, -8, 8, INT32),
        "dtype": dtype,
    }
    label = f"{shape_label(shape)} {x_type} to {dtype.removeprefix('float8_')}"
    return Workload(label, arguments, has_wide_loads=shape[-1] % 16 == 0)


def _headline() -> Iterator[Workload]:
    for x_type in (FLOAT16, BFLOAT16):
        yield (to_int8 := _workload((8192, 4096), x_type))
        for dtype in QUANTIZED[1:]:
            yield _workload((8192, 4096), x_type, dtype).beside(INT8, to_int8)
    for rows in (512, 32, 1):
        for x_type in (FLOAT16, BFLOAT16):
            yield _workload((rows, 4096), x_type)


RECORDS = [
    Record(
        add_rms_norm_quant,
        AddRmsNormQuant,
        reference=reference.add_rms_norm_quant,
        accuracy=_accuracy,
        golden=Golden(
            _tolerance,
            add_rms_norm_quant_cases.cases,
            ("axis",),
            _from_page,
            add_rms_norm_quant_cases.for_either_round,
        ),
        workloads={
            "add_rms_norm_quant": _headline,
            "views": lambda: as_views(_workload((16, 512, 4096))),
            "shapes": lambda: [
                _workload((2**19, 64)),
                _workload((2**19, 40), BFLOAT16),
                _workload((1, 2**24)),
            ],
            "scaling": lambda: tenfold(lambda n: _workload((4096 * n, 4096))),
            # 2,048 tokens of a 7B language model.
            "layers": lambda: [_workload((2048, 4096), BFLOAT16, dtype) for dtype in QUANTIZED],
        },
        peers=_peers,
        vllm=_race,
        error_unit="ppm",
    )
]
