"""At a model's sizes, `compare` passes every order of addition, and fails slight faults."""

from pathlib import Path

import numpy as np
import pytest
import right_kernels
import wrong_kernels
from commands import command, command_json, in_a_fresh_folder  # noqa: F401
from planted_faults import FAULTS, LAST_ROW, ROUNDING, is_slight
from support import BF16, F16, F32, normal, thorough, uniform

from foothill import reference
from foothill.golden.operators import OPERATORS

DATA = {"both signs": normal, "one sign": lambda shape, t, seed=0: uniform(shape, 0, 1, t, seed)}
ROWS = thorough(256, 16), 4080


def _of_a_norm(data, dtype):
    return {"gamma": uniform(ROWS[1], 0.5, 1.5, dtype), "epsilon": 1e-6}


def _of_an_added_norm(data, dtype):
    return {"x1": data(ROWS, dtype), "x2": data(ROWS, dtype, 1), **_of_a_norm(data, dtype)}


def _of_static_codes(rounding, codes):
    return lambda data, dtype: {
        **_of_an_added_norm(data, dtype),
        "scales1": uniform(ROWS[1], 0.03, 0.05),
        "zero_points1": uniform(ROWS[1], -8, 8, np.int32),
        **{"div_mode": True, "dtype": codes, "rounding": rounding},
    }


def _of_a_norm_s_gradient(shape):
    def arguments(data, dtype):
        x, gamma = data(shape, dtype, 1), uniform(shape[1], 0.5, 1.5, dtype)
        rstd = reference.rms_norm(x, gamma)[1]
        return {"grad_y": data(shape, dtype), "x": x, "gamma": gamma, "rstd": rstd}

    return arguments


def _of_a_rotation(name):
    return lambda data, dtype: {
        name: data(ROWS, dtype),
        **{"cos": uniform(ROWS[1], -1, 1, dtype, 1), "sin": uniform(ROWS[1], -1, 1, dtype, 2)},
        "mode": "half",
    }


def _of_boxes(size):
    shape = 1, thorough(64, 16), 16, 32, 32
    return lambda data, t: {"grad_out": data(shape, t), "input_size": size, "layout": "NCDHW"}


def segment_sums(shape, data, dtype, decay=-0.001):
    output = reference.exp_segsum(uniform(shape, decay, 0, dtype))
    return {"grad_output": data(output.shape, dtype, 1), "output": output}


CALLS = {
    "rms_norm": lambda data, t: {"x": data(ROWS, t), **_of_a_norm(data, t)},
    "rms_norm_backward wide": _of_a_norm_s_gradient(ROWS),
    "rms_norm_backward tall": _of_a_norm_s_gradient((ROWS[1], 40)),
    "add_rms_norm_quant fused": _of_static_codes("fused", "int8"),
    "add_rms_norm_quant stepwise": _of_static_codes("stepwise", "float8_e4m3fn"),
    "dynamic_quant": lambda data, t: {"x": data(ROWS, t), "dtype": "int8"},
    "add_rms_norm_dynamic_quant": lambda data, t: {**_of_an_added_norm(data, t), "dtype": "int8"},
    "add_rms_norm_dynamic_quant with beta": lambda data, t: {
        **_of_an_added_norm(data, t),
        **{"beta": normal(ROWS[1], t, 2), "dtype": "float8_e5m2"},
    },
    "swiglu": lambda data, t: {"x": data(ROWS, t), "axis": -1},
    "swiglu_backward": lambda data, t: {
        **{"grad_y": data((ROWS[0], ROWS[1] // 2), t, 1), "x": data(ROWS, t), "axis": -1}
    },
    "rotary": _of_a_rotation("x"),
    "rotary_backward": _of_a_rotation("grad_y"),
    "upsample_nearest3d_backward small boxes": _of_boxes([7, 16, 13]),
    "upsample_nearest3d_backward large boxes": _of_boxes([2, 3, 4]),
    "exp_segsum": lambda data, t: {"x": data((1, 256), t) * t.type(-0.05)},
    "exp_segsum_backward": lambda data, t: segment_sums((thorough(16, 3), 256), data, t),
}

# CI gives each call one type and one kind of data, in turn.
MIXES = [(dtype, data) for data in DATA for dtype in (BF16, F32, F16)]
TRIED = [
    pytest.param(call, *mix, id=f"{call}, {mix[0]}, {mix[1]}")
    for turn, call in enumerate(CALLS)
    for mix in thorough(MIXES, [MIXES[turn % len(MIXES)]])
]


def make_golden(operator, arguments, target="golden.npz"):
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    np.savez("in.npz", **arrays)
    options = [f"--type {name}={array.dtype}" for name, array in arrays.items()]
    options += [f"--set '{name}={arguments[name]}'" for name in arguments.keys() - arrays.keys()]
    command(f"run {operator} in.npz {' '.join(options)} -o {target}")


def expect(status, results, golden="golden.npz"):
    Path("mine").mkdir(exist_ok=True)
    for name, array in results.items():
        array.tofile(f"mine/{name}.bin")
    return command_json(f"compare {golden} mine --worst 0", status)["tensors"]


@pytest.mark.parametrize(("call", "dtype", "data"), TRIED)
def test_right_kernels_pass_and_slight_faults_fail(monkeypatch, call, dtype, data):
    operator, arguments = call.split()[0], CALLS[call](DATA[data], dtype)
    kernel = getattr(wrong_kernels, operator)
    make_golden(operator, arguments)
    right, caught = wrong_kernels.results_of(kernel, None, arguments), 0
    for fault in filter(is_slight, FAULTS[kernel]):
        is_one_step = fault.kind == ROUNDING and "quant" not in operator
        if dtype.name not in fault.harmless_in and not (is_one_step and dtype == F32):
            wrong = wrong_kernels.results_of(kernel, fault.name, arguments)
            # In a narrow type, the rounding may remove a fault from every element.
            if any(wrong[name].tobytes() != right[name].tobytes() for name in right):
                print(fault.name)
                expect(1, wrong)
                caught += 1
    assert caught
    expect(0, right_kernels.by_pytorch(operator, arguments))
    for order in right_kernels.ORDERS.values():
        monkeypatch.setattr(wrong_kernels, "total", order)
        expect(0, wrong_kernels.results_of(kernel, None, arguments))


def test_every_operator_that_rounds_is_tried():
    """The norms add in float64, and upsampling copies, so their suites show all that there is."""
    tried = {call.split()[0] for call in CALLS}
    assert set(OPERATORS) - tried == {"norm", "normf", "upsample_nearest3d"}


@pytest.mark.parametrize(
    ("length", "data"),
    thorough([(length, data) for length in (2048, 4096) for data in DATA], [(2048, "both signs")]),
)
def test_a_long_segment_sum_hides_no_tile_and_no_scale(length, data):
    arguments = segment_sums((1, length), DATA[data], F32)
    make_golden("exp_segsum_backward", arguments)
    for order in ("one by one", "lanes"):
        right = right_kernels.the_page_s_steps(**arguments, total=right_kernels.ORDERS[order])
        expect(0, {"grad_input": right})
    expect(1, {"grad_input": right * np.float32(1.0001)})
    expect(
        1, wrong_kernels.results_of(wrong_kernels.exp_segsum_backward, "loses a tile", arguments)
    )


@pytest.mark.parametrize("decay", [-0.001, -0.2])
@pytest.mark.parametrize("data", DATA)
def test_a_short_segment_sum_may_keep_one_running_total(data, decay):
    arguments = segment_sums((2, thorough(512, 192)), DATA[data], F32, decay)
    make_golden("exp_segsum_backward", arguments)
    expect(0, {"grad_input": right_kernels.in_one_running_total(**arguments)})


@pytest.mark.parametrize("order", right_kernels.ORDERS)
@pytest.mark.parametrize("row", ["equal values", "half zeros", "one outlier"])
def test_a_sum_that_drifts_one_way_passes(monkeypatch, row, order):
    x = normal((2, 16_384)) if row == "one outlier" else np.full((2, 16_384), 0.1, F32)
    x[:, 5000] = 300 if row == "one outlier" else 0.1
    x[:, 8000:] *= row != "half zeros"
    arguments = {"x": x, "gamma": np.ones(16_384, F32), "epsilon": 1e-6}
    make_golden("rms_norm", arguments)
    monkeypatch.setattr(wrong_kernels, "total", right_kernels.ORDERS[order])
    expect(0, wrong_kernels.results_of(wrong_kernels.rms_norm, None, arguments))


@pytest.mark.parametrize("outliers", [1, 8])
def test_an_outlier_hides_no_lost_half_of_a_row(outliers):
    x = normal((4, 4096))
    x[:, 7 : 7 + outliers] = 8000 / outliers**0.5
    make_golden("rms_norm", {"x": x, "gamma": np.ones(4096, F32), "epsilon": 0})
    sums = {name: order(x * x) for name, order in right_kernels.ORDERS.items()}
    sums["half"] = (x * x)[:, :2048].sum(-1)
    for name, status in [("half", 1), ("pairwise", 0), ("blocks", 0), ("lanes", 0)]:
        rstd = 1 / np.sqrt(sums[name][:, None] / 4096)
        expect(status, {"y": x * rstd, "rstd": rstd})


def _after_an_outlier(count):
    """In float32, the first term absorbs each of the others."""
    return np.float32([2**24, *[0.75] * (count - 1)])


def test_an_outlier_hides_no_lost_half_of_a_gradient_s_terms():
    terms, ones = _after_an_outlier(4096), np.ones((4096, 1), F32)
    box = {"grad_out": terms.reshape(1, 1, 16, 16, 16), "input_size": [1, 1, 1]}
    rows = {"grad_y": terms[:, None], "x": ones, "gamma": ones[0], "rstd": ones}
    for operator, arguments, name in [
        ("upsample_nearest3d_backward", box, "grad_input"),
        ("rms_norm_backward", rows, "grad_gamma"),
    ]:
        make_golden(operator, arguments)
        for kept, status in [(4095, 0), (2048, 1)]:
            np.float32([2**24 + 0.75 * kept]).tofile(f"{name}.bin")
            command(f"compare golden.npz {name}.bin", status)


def test_an_outlier_hides_no_lost_half_of_a_segment():
    terms = _after_an_outlier(512)
    x = np.append(0, terms[:-1] * -(2.0**-20)).astype(F32)
    make_golden("exp_segsum", {"x": x})
    out = reference.exp_segsum(x)
    for kept, status in [(510, 0), (255, 1)]:
        out[-1, 0] = np.exp(-16 - 0.75 * 2**-20 * kept)
        expect(status, {"out": out})
    # The page adds up each column from its last row.
    grad = np.zeros((512, 512), F32)
    grad[:, 0] = terms[::-1]
    arguments = {"grad_output": grad, "output": np.ones_like(grad)}
    make_golden("exp_segsum_backward", arguments, "golden.npz --reference")
    for share, status in [(1, 0), (0.5, 1)]:
        sums = 2**24 + 0.75 * share * np.arange(510, -1, -1)
        expect(status, {"grad_input": np.append(0, sums).astype(F32)})


def test_dynamic_scales_may_come_from_reciprocals():
    x = uniform((4096, 1), 1, 2)
    make_golden("dynamic_quant", {"x": x, "dtype": "int8"})
    for scales, status in [(1 / (127 * (1 / x)), 0), (x / 127 * np.float32(1 + 2**-20), 1)]:
        scales.tofile("scales.bin")
        command("compare golden.npz scales.bin", status)
    make_golden("dynamic_quant", {"x": np.float32([127, 1]), "dtype": "int8"})
    expect(0, {"y": np.int8([127, 1]), "scales": np.float32(1)})


def test_the_last_of_many_rows_of_codes_is_not_overlooked():
    arguments = {"x": normal((256, 512), F16), "dtype": "int8"}
    make_golden("dynamic_quant", arguments)
    wrong = wrong_kernels.results_of(wrong_kernels.dynamic_quant, LAST_ROW.name, arguments)
    assert "only the last row (255)" in expect(1, wrong)[0]["patterns"][0]


@pytest.mark.parametrize("golden", ["golden.npz", "golden.safetensors", "golden"])
def test_an_element_may_cross_its_own_tie_and_no_other(golden):
    """Rows of ones normalise to ones, so y is gamma. Here bfloat16's values are 2^-7 apart."""
    gamma = 1 + np.float32([0.49999, 0.49, 0.50001]) * 2**-7
    make_golden("rms_norm", {"x": np.ones(3, BF16), "gamma": gamma, "epsilon": 0}, golden)
    for steps in np.ndindex(3, 3, 3):
        y = (1 + np.array(steps) * 2**-7).astype(BF16)
        is_right = steps[0] < 2 and steps[1] == 0 and steps[2] < 2
        y.tofile("y.bin")
        command(f"compare {golden} y.bin --worst 0", int(not is_right))
        command(f"compare y.bin y={golden} --worst 0", int(not is_right))


def test_a_golden_dump_keeps_its_tolerance_when_it_is_named_alone():
    make_golden("rms_norm", {"x": np.ones(2, BF16), "gamma": np.ones(2, BF16)}, "golden")
    np.array([1, 1 + 2**-7], BF16).tofile("y.bin")
    for name in ("golden/y.bin", "golden/y.bin:bf16", "y=golden/y.bin:bf16:1x2"):
        command(f"compare {name} y.bin", 1)


def test_each_option_replaces_only_its_own_bound():
    make_golden("rms_norm", {"x": np.ones(2, F32), "gamma": np.ones(2, F32), "epsilon": 0})
    for steps, options, status in [
        (5, "", 0),
        (5, "--steps 4", 1),
        (5, "--floor 0", 0),
        (5, "--rate 0", 1),
        (500, "", 1),
        (500, "--steps 500", 0),
        (500, "--floor 1e-4", 0),
    ]:
        np.float32([1, 1 + steps * 2**-23]).tofile("y.bin")
        command(f"compare golden.npz y.bin {options}", status)
