"""The records of nearest-neighbour upsampling and of UpsampleNearest3dBackward."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from foothill import reference
from foothill.catalog import upsample_nearest3d_cases
from foothill.catalog.arrays import Lazy
from foothill.catalog.record import Arguments, Golden, Record
from foothill.catalog.summation import sum_slack
from foothill.catalog.tolerance import EXACT, Range, Ranges
from foothill.catalog.workload import Workload, as_views, shape_label, tenfold
from foothill.core import attributes, dtypes
from foothill.core.dtypes import BFLOAT16, FLOAT32, FLOAT64
from foothill.core.errors import AclError
from foothill.core.tensor import Array, Shape
from foothill.ops.upsample_nearest3d import (
    LAYOUTS,
    Scales,
    Sizes,
    UpsampleNearest3d,
    UpsampleNearest3dBackward,
    check_scale,
    upsample_nearest3d,
    upsample_nearest3d_backward,
)
from foothill.reference.accuracy import Verdict, dtype_of, judge
from foothill.reference.pieces import plain
from foothill.reference.rounding import values_of
from foothill.reference.upsample_nearest3d import boxes

_AXIS_SCALES = "scales_d", "scales_h", "scales_w"


def _upsample_slack(terms: Any, dtype: str) -> Any:
    """A sum's slack, as a share of its terms' magnitudes.

    For float64 it is doubled, since the reference then rounds as often as a kernel does.
    """
    return terms * (2**-52 if dtype == dtypes.FLOAT64 else 2**-24)


def _forward_accuracy(result: Array, *args: Any, **options: Any) -> Verdict:
    exact = reference.upsample_nearest3d(*args, **options, rounded=False)
    return judge(result, values_of(exact), 0)


def _backward_accuracy(result: Array, grad_out: Array, *args: Any, **options: Any) -> Verdict:
    grad = values_of(grad_out)
    exact, magnitudes, terms = (
        reference.upsample_nearest3d_backward(addends, *args, **options)
        for addends in (grad, np.abs(grad), np.ones_like(grad))
    )
    return judge(result, exact, _upsample_slack(terms, dtype_of(result)) * magnitudes)


def _backward_ranges(grad_out: Array, **options: Any) -> Iterator[Range]:
    grad_out = plain(grad_out)
    for part in boxes(grad_out, **options):
        terms = part.lined_up()
        # The golden value of a float64 sum has errors of its own, as large as a kernel's.
        slack = 2 * sum_slack(terms, FLOAT64) if grad_out.itemsize == 8 else sum_slack(terms)
        yield Range.around(part.place, terms.sum(-1), slack)


def _backward_tolerance(name: str, arguments: Arguments) -> Ranges:
    return Ranges(_backward_ranges(**arguments), cancels=True)


def _join_scales(arguments: Arguments, spellings: Mapping[str, str]) -> None:
    """Joins the page's three scales, one for each axis, into the argument `scales`."""
    if any(name in arguments for name in _AXIS_SCALES):
        if "scales" in arguments:
            raise AclError("scales is given beside a scale for one axis; give one form only")
        arguments["scales"] = [arguments.pop(name, None) for name in _AXIS_SCALES]


def _agrees_with_scales(small: Shape, large: Sequence[int], scales: Any) -> bool:
    try:
        for i, o, scale in zip(small, large, Scales().read("scales", scales or 0), strict=True):
            check_scale(i, o, scale, "scales")
    except AclError:
        return False
    return True


def _backward_from_page(arguments: Arguments, spellings: Mapping[str, str]) -> None:
    """Turns the page's arguments into Python's.

    outputSize only repeats gradOut's shape, so it is checked and dropped. In NDHWC, inputSize may
    have its channels second or last.
    """
    _join_scales(arguments, spellings)
    given_name = spellings["input_size"]
    shape, size = np.shape(arguments["grad_out"]), arguments.pop("output_size", None)
    if len(shape) != 5:
        return
    n, c, *large = (shape[axis] for axis in LAYOUTS[arguments.get("layout", "NCDHW")])
    if size is not None and list(attributes.integers("output_size", size, [3])) != large:
        raise AclError(f"output_size is {size}; it must be grad_out's D, H, W: {large}")
    sizes = Sizes().read("input_size", arguments["input_size"])
    if len(sizes) != 5 or sizes[:2] != (n, c) or arguments.get("layout") != "NDHWC":
        return
    orders = [sizes[1:4], sizes[2:]] if sizes[4] == c else [sizes[2:]]
    if re.fullmatch("input[_-]size", given_name, re.IGNORECASE):  # its order is the layout's
        orders = orders[:1]
    fitting = {
        order for order in orders if _agrees_with_scales(order, large, arguments.get("scales"))
    }
    if len(fitting) > 1:
        last, first = map(shape_label, orders)
        raise AclError(
            f"{given_name} is {shape_label(sizes)}, which fits both of the page's orders; "
            f"give only D, H, W: {last} if it is N, D, H, W, C, or {first} if it is N, C, D, H, W"
        )
    arguments["input_size"] = fitting.pop() if fitting else orders[0]


def arguments_for(
    is_forward: bool, source: Any, size: Any, layout: str = "NCDHW", **rest: Any
) -> Arguments:
    names = ("x", "output_size") if is_forward else ("grad_out", "input_size")
    return {names[0]: source, names[1]: size, "layout": layout, **rest}


def _aten(is_forward: bool, source: Any, size: Sequence[int], layout: str) -> Any:
    import torch

    source = source.movedim(layout.index("C"), 1)
    if is_forward:
        result = torch.nn.functional.interpolate(source, tuple(size))
    else:
        sizes = source.shape[2:], (*source.shape[:2], *size)
        result = torch.ops.aten.upsample_nearest3d_backward(source, *sizes)
    return result.movedim(1, layout.index("C"))


def _workload(
    is_forward: bool, shape: Shape, size: Shape, dtype: str = FLOAT32, layout: str = "NCDHW"
) -> Workload:
    """`shape` is in N, C, D, H, W order, whatever the layout."""
    stored = shape if layout == "NCDHW" else (shape[0], *shape[2:], shape[1])
    # Odd lines are not aligned, and along W the forward's lanes repeat their sources.
    is_wide = stored[-1] % 8 == 0 and not (is_forward and layout == "NCDHW")
    arguments = arguments_for(is_forward, Lazy.normal(stored, dtype), size, layout)
    return Workload(f"{shape_label(shape)} {dtype} {layout}", arguments, has_wide_loads=is_wide)


def _in_both_layouts(is_forward: bool, *resizings: tuple[Shape, Shape]) -> Iterator[Workload]:
    for shape, size in resizings:
        for dtype in (FLOAT32, BFLOAT16):
            for layout in LAYOUTS:
                yield _workload(is_forward, shape, size, dtype, layout)


# For `make run`: a video decoder doubles 128 channels of 8 frames.
_FRAMES, _DOUBLED_FRAMES = (8, 64, 64), (16, 128, 128)

RECORDS = [
    Record(
        upsample_nearest3d_backward,
        UpsampleNearest3dBackward,
        reference=reference.upsample_nearest3d_backward,
        accuracy=_backward_accuracy,
        golden=Golden(
            _backward_tolerance,
            lambda draws: upsample_nearest3d_cases.cases(draws, forward=False),
            ("output_size", *_AXIS_SCALES),
            _backward_from_page,
        ),
        workloads={
            "upsample_nearest3d_backward": lambda: _in_both_layouts(
                False, ((1, 64, 64, 256, 256), (32, 128, 128)), ((1, 128, 40, 85, 85), (20, 42, 42))
            ),
            "views": lambda: as_views(_workload(False, (4, 8, 32, 256, 256), (16, 128, 128))),
            "shapes": lambda: [
                _workload(False, (64, 256, 16, 16, 16), (8, 8, 8)),
                _workload(False, (1, 3, 32, 720, 1280), (16, 360, 640), layout="NDHWC"),
            ],
            "scaling": lambda: tenfold(
                lambda n: _workload(False, (1, 8 * n, 64, 256, 256), (32, 128, 128))
            ),
            "layers": lambda: [_workload(False, (1, 128, *_DOUBLED_FRAMES), _FRAMES, BFLOAT16)],
        },
        peers=lambda _: {
            "ATen": lambda grad_out, input_size, layout: _aten(False, grad_out, input_size, layout)
        },
    ),
    Record(
        upsample_nearest3d,
        UpsampleNearest3d,
        reference=reference.upsample_nearest3d,
        accuracy=_forward_accuracy,
        golden=Golden(
            lambda name, arguments: EXACT,
            lambda draws: upsample_nearest3d_cases.cases(draws, forward=True),
            _AXIS_SCALES,
            _join_scales,
        ),
        workloads={
            "upsample_nearest3d": lambda: _in_both_layouts(
                True, ((1, 64, 32, 128, 128), (64, 256, 256))
            ),
            "shapes": lambda: [
                _workload(True, (1, 16, 32, 128, 128), (64, 256, 256)),
                _workload(True, (1, 3, 16, 360, 640), (32, 720, 1280), layout="NDHWC"),
            ],
            "layers": lambda: [_workload(True, (1, 128, *_FRAMES), _DOUBLED_FRAMES, BFLOAT16)],
        },
        peers=lambda _: {
            "ATen": lambda x, output_size, layout: _aten(True, x, output_size, layout)
        },
    ),
]
