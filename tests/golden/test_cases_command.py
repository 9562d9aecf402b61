"""foothill cases, with foothill's kernels and some wrong ones in the place of the user's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import command, command_fails, command_json, in_a_fresh_folder  # noqa: F401
from support import ROOT

import foothill
from foothill.core import dtypes
from foothill.golden.operators import OPERATORS


def manifest():
    return json.loads(Path("suite/manifest.json").read_text())


def run_kernel(kernel, outputs):
    """As a user would: from the manifest alone, to raw dumps."""
    for case in manifest()["cases"]:
        inputs = {
            name: np.fromfile(Path("suite", t["file"]), dtypes.storage(t["dtype"])).reshape(
                t["shape"]
            )
            for name, t in case["inputs"].items()
        }
        results = kernel(**inputs, **case["attributes"])
        (folder := Path("mine", case["name"])).mkdir(parents=True, exist_ok=True)
        for name, array in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            if array is not None:
                array.tofile(folder / f"{name}.bin")


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_right_kernel_passes(operator):
    command(f"cases {operator} -o suite")
    run_kernel(OPERATORS[operator].record.function, OPERATORS[operator].outputs)
    count = len(manifest()["cases"])
    assert command("compare suite mine") == f"{count} of {count} cases match\n"


@pytest.mark.parametrize(("product", "rows"), [("950", 28), ("a2", 2), ("inference", 1)])
def test_every_type_row_of_a_product(product, rows):
    command(f"cases AddRmsNormQuant --product {product} -o suite")
    content = manifest()
    assert (content["format"], content["product"]) == (1, product)
    for kind in ("tails", "ties", "saturation", "special-values"):
        cases = [case for case in content["cases"] if case["name"].endswith(kind)]
        assert len({case["name"] for case in cases}) == rows
        assert cases[0]["follows"] == ("page" if kind == "tails" else "reading")
    for case in content["cases"]:
        if case["follows"] == "page":
            codes = np.fromfile(Path("suite", case["expected"]["y1"]["file"]), np.int8)
            assert not np.isin(codes, [-128, 127]).any()


def test_a_kernel_with_another_reading_fails_only_those_cases():
    def rounds_ties_away(**arguments):
        *qs, _ = foothill.reference.add_rms_norm_quant(**arguments, rounded=False)
        codes = [q if q is None else np.nan_to_num(np.trunc(q + np.copysign(0.5, q))) for q in qs]
        codes = [q if q is None else q.clip(-128, 127).astype(np.int8) for q in codes]
        return *codes, foothill.add_rms_norm_quant(**arguments)[2]

    command("cases add_rms_norm_quant --product a2 -o suite")
    run_kernel(rounds_ties_away, ["y1", "y2", "x"])
    failed = [c["name"] for c in command_json("compare suite mine", 1)["cases"] if not c["match"]]
    assert failed == ["float16-float32-int32-int8-ties", "bfloat16-bfloat16-bfloat16-int8-ties"]
    assert "2 differing on a reading" in command("compare suite mine", 1)
    command("compare suite mine --page-only")


def test_a_kernel_that_counts_the_diagonal_fails_on_the_page():
    def kernel(grad_output, output):
        diagonal = np.diagonal(grad_output * output, axis1=-2, axis2=-1)
        return foothill.exp_segsum_backward(grad_output, output) + diagonal

    command("cases exp_segsum_backward -o suite")
    run_kernel(kernel, ["gradInput"])
    assert "differing from the page" in command("compare suite mine --page-only", 1)


def test_seeds_and_two_suites():
    for line in ("-o suite", "-o suite", "-o same --seed 0", "-o other --seed 1"):
        command(f"cases normf --product 350 {line}")
    assert "14 of 14 cases have the same golden values" in command("compare suite same", 2)
    command_fails("compare suite other", "the seed is 0 in suite, and 1 in other")
    command("compare suite/long/expected other/long/expected", 1)
    shutil.rmtree("same/tails")
    assert "tails: no results" in command("compare suite same", 2)
    command("run normf suite/prefix/inputs -o same/prefix.npz")
    assert np.load("same/prefix.npz")["out"] == 5


@pytest.mark.parametrize("operator", ["add_rms_norm_quant", "upsample_nearest3d_backward"])
def test_run_finds_a_case_s_attributes(operator):
    command(f"cases {operator} --product a2 -o suite")
    for case in manifest()["cases"]:
        command(f"run {operator} suite/{case['name']}/inputs -o mine/{case['name']}.npz")
    command("compare suite mine")


def test_a_suite_of_format_1_still_opens():
    shutil.copytree(ROOT / "tests/stored/format-1/suite", "suite")
    command("run exp_segsum_backward suite/float32-short/inputs -o mine/float32-short")
    ((result,),) = (case["tensors"] for case in command_json("compare suite mine")["cases"])
    assert 0 < result["tolerance"]["floor"] < 1e-5


def test_refusals():
    for operator in ("normf", "add_rms_norm_quant"):
        command_fails(f"cases {operator} --product 200i -o suite", "does not support")
    command_fails("cases softmax -o suite", "softmax", "exp_segsum_backward")
    assert not list(Path().iterdir())
    command("cases normf -o suite")
    Path("empty").mkdir()
    command_fails("compare suite empty", "holds no results")
    Path("suite/tails/out.bin").write_bytes(b"mine")
    command_fails("cases normf -o suite", "tails/out.bin, which would be lost")


def test_an_operator_with_no_page_has_no_readings_to_excuse_a_fault():
    assert "reading" not in command("cases rms_norm -o suite")
    command("run rms_norm suite/float16-tails/inputs -o mine/float16-tails")
    result = Path("mine/float16-tails/y.bin")
    result.write_bytes(bytes(result.stat().st_size))
    Path("mine/float16-tails/tensors.json").unlink()
    verdict = command("compare suite mine", 1)
    assert "1 differing;" in verdict
    assert "reading" not in verdict
