"""Golden files of every format, and those with no record, give the best verdict that they can."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import right_kernels
import wrong_kernels
from commands import command, command_fails, in_a_fresh_folder  # noqa: F401
from support import BF16, F16, ROOT, bits, normal

from foothill import reference
from foothill.catalog.recipe import Draws

STORED = ROOT / "tests/stored"


def _long_sums(draws):
    output = reference.exp_segsum(draws.uniform((1, 2048), -0.001, 0, "float32"))
    return {"grad_output": draws.uniform(output.shape, -2, 2, "float32"), "output": output}


def _rows(dtype, height):
    return lambda draws: {
        "x": draws.uniform((height, 4080), -2, 2, dtype),
        "gamma": draws.uniform((4080,), 0.5, 1.5, dtype),
        "epsilon": 1e-6,
    }


def _codes(draws):
    return {"x": draws.uniform((256, 64), -2, 2, "float16"), "dtype": "int8"}


# For each stored file: its kernel, what makes its inputs from `Draws(0)`, and faults to catch.
_PADDED, _LAST_ROW = "divides by a padded width", "is one code off in its last row"
GOLDEN_FILES = {
    "format-1/long-sums.npz": ("exp_segsum_backward", _long_sums, ["loses a tile"]),
    "format-1/norm.npz": ("rms_norm", _rows("bfloat16", 2), [_PADDED, "rounds with a bias"]),
    "format-1/codes.npz": ("dynamic_quant", _codes, [_LAST_ROW]),
    "format-2/float32-norm.npz": ("rms_norm", _rows("float32", 5), [_PADDED]),
    "format-2/norm.safetensors": ("rms_norm", _rows("bfloat16", 2), [_PADDED]),
    "format-2/codes": ("dynamic_quant", _codes, [_LAST_ROW]),
}


def compare_results(golden, results, status, options=""):
    np.savez("mine.npz", **results)
    return command(f"compare {golden} mine.npz {options}", status)


@pytest.mark.parametrize("name", GOLDEN_FILES)
def test_a_stored_golden_file_tells_right_from_wrong(monkeypatch, name):
    operator, make_inputs, faults = GOLDEN_FILES[name]
    kernel, arguments = getattr(wrong_kernels, operator), make_inputs(Draws(0))
    for fault in faults:
        compare_results(STORED / name, wrong_kernels.results_of(kernel, fault, arguments), 1)
    monkeypatch.setattr(wrong_kernels, "total", right_kernels.ORDERS["lanes"])
    compare_results(STORED / name, wrong_kernels.results_of(kernel, None, arguments), 0)


def test_long_sums_of_format_1_hide_no_scale():
    sums = np.load(STORED / "format-1/long-sums.npz")["grad_input"]
    golden = STORED / "format-1/long-sums.npz"
    report = compare_results(golden, {"grad_input": sums * np.float32(1.001)}, 1)
    assert "earlier release" in report
    assert "tolerance  estimated from the record" in report


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_a_stored_suite_knows_which_elements_are_near_a_tie(version):
    suite = shutil.copytree(STORED / version / "norm-suite", Path("suite"))
    (case,) = json.loads((suite / "manifest.json").read_text())["cases"]
    wrong_kernels.write_results(wrong_kernels.rms_norm, None, suite, [case])
    command("compare suite mine")
    y = np.fromfile(file := f"mine/{case['name']}/y.bin", np.uint16)
    y[0] += 1
    y.tofile(file)
    command("compare suite mine", 1)
    command(f"compare suite/{case['name']}/expected mine/{case['name']}", 1)
    shutil.rmtree(suite / case["name"] / "inputs")
    command("compare suite mine", int(version == "format-2"))


def test_the_first_release_s_suites_get_new_tolerances():
    """The case's sums are exact in float32, and the first one is not near a tie of float16."""
    case = STORED / "format-1/upsample-suite/float16-ncdhw-given-scales"
    sums = np.fromfile(case / "expected/grad_input.bin", np.uint16)
    sums[0] += 1
    sums.tofile("grad_input.bin")
    command(f"compare {case}/expected grad_input.bin", 1)


def test_a_stepwise_file_with_an_open_bound_passes_no_far_code():
    y1 = np.load(STORED / "format-1/stepwise.npz")["y1"]
    y1.reshape(-1)[0] ^= 64
    y1.tofile("y1.bin")
    assert "from the inputs" not in command(f"compare {STORED}/format-1/stepwise.npz y1.bin", 1)


@pytest.mark.parametrize("dtype", [BF16, F16], ids=str)
@pytest.mark.parametrize(
    ("place", "verdict"),
    [
        (np.s_[::7, ::97], "match"),
        (np.s_[:, ::5], "too many to be ties"),
        (np.s_[-1], "too close together"),
        (np.s_[:, -1], "too close together"),
        (np.s_[16:32, 32:48], "too close together"),
    ],
)
def test_without_a_record_differences_must_look_like_ties(dtype, place, verdict):
    np.save("y.npy", values := normal((256, 512), dtype))
    bits(values)[place] += 1
    values.tofile("mine.bin")
    line = f"compare y.npy:{dtype} mine.bin"
    assert verdict in command(line, int(verdict != "match"))
    command(f"{line} --steps 1")


def test_equal_rows_may_land_on_the_same_tie():
    np.save("y.npy", values := np.tile(normal(512, F16), (64, 1)))
    bits(values)[:, 7] += 1
    values.tofile("mine.bin")
    command("compare y.npy mine.bin")


def test_other_readers_see_only_the_tensors_beside_a_large_leeway():
    with zipfile.ZipFile(STORED / "format-2/float32-norm.npz") as archive:
        assert json.loads(archive.comment[9:])["tensors"]["y"]["leeway"][1] > 2**13
        assert archive.testzip() is None
    assert list(np.load(STORED / "format-2/float32-norm.npz")) == ["y", "rstd"]


def test_a_lost_leeway_is_bad_input():
    golden = STORED / "format-2/float32-norm.npz"
    np.savez("mine.npz", **np.load(golden))
    shutil.copy("mine.npz", "repacked.npz")
    with zipfile.ZipFile(golden) as old, zipfile.ZipFile("repacked.npz", "a") as new:
        new.comment = old.comment
    command_fails("compare repacked.npz mine.npz", "repacked.npz", "leeway is damaged")
