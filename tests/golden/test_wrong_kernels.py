"""Tests the tester: each suite must fail every wrong kernel in every type, and pass a right one."""

import functools
import json
import re

import numpy as np
import pytest
import wrong_kernels
from commands import command, command_json, in_a_fresh_folder  # noqa: F401
from planted_faults import COMMON, FAULTS, KINDS, STALE, TIES, is_slight
from support import ROOT, thorough
from wrong_kernels import write_results

from foothill.golden.operators import OPERATORS

QUANT = wrong_kernels.add_rms_norm_quant
WITH_A_PAGE = "add_rms_norm_quant", "upsample_nearest3d_backward", "exp_segsum_backward", "normf"
SUITES = [*((kernel, "") for kernel in FAULTS), (QUANT, "--rounding stepwise")]

# Of AddRmsNormQuant's 28 rows of types, CI takes each pair of an input and an output type once. It
# takes the dynamic quantisations' output types with bfloat16 alone.
SKIPPED_ROWS = thorough(
    "$^", r"float16-(float32-){2}|(float16-){3}|bfloat16-float32-|float\d+-(int8|hifloat8|e\dm)"
)


@pytest.fixture(scope="module")
def make_suite(tmp_path_factory):
    @functools.cache
    def make(kernel, options, seed=0):
        folder = tmp_path_factory.mktemp("suite") / "suite"
        command(f"cases {kernel.__name__} {options} --seed {seed} -o {folder}")
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["cases"] = [c for c in manifest["cases"] if not re.match(SKIPPED_ROWS, c["name"])]
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder, manifest["cases"]

    return make


def variant(case):
    """The types and the layout: what a kernel author writes a separate kernel for."""
    return re.match(r"((b?float\d+|int\d+|hifloat8|e\dm\w+)-)*(ncdhw|ndhwc)?", case["name"])[0]


def variants_that_pass(line):
    cases = command_json(f"{line} --worst 0", 1)["cases"]
    assert all(case["tensors"] for case in cases)
    return {variant(case) for case in cases} - {variant(c) for c in cases if not c["match"]}


def is_tried_in_ci(kernel, options, fault):
    """The faults that any kernel can have are tried on the pages' operators.

    `test_real_sizes.py` tries the slight ones, for all but the norms.
    """
    if is_slight(fault) and fault.name != "truncates":
        return kernel.__name__ in ("norm", "normf")
    if fault in COMMON:
        return kernel.__name__ in WITH_A_PAGE and not options
    return fault.name != TIES.name or not options


def suite_id(kernel, options):
    return f"{kernel.__name__} {options}".strip()


@pytest.mark.parametrize(
    ("kernel", "options", "fault"),
    [
        pytest.param(*suite, fault, id=f"{suite_id(*suite)} {fault.name}")
        for suite in SUITES
        for fault in FAULTS[suite[0]]
        if thorough(True, is_tried_in_ci(*suite, fault))
    ],
)
def test_a_wrong_kernel_fails_in_every_type(make_suite, kernel, options, fault):
    folder, cases = make_suite(kernel, options)
    is_stale = fault.kind == STALE
    write_results(kernel, fault.name, *make_suite(kernel, options, int(is_stale)))
    harmless = {variant(c) for c in cases if c["name"].split("-")[0] in fault.harmless_in}
    assert variants_that_pass(f"compare {folder} mine") <= harmless
    if fault.is_against_the_page and kernel.__name__ in WITH_A_PAGE:
        on_the_page = {variant(case) for case in cases if case["follows"] == "page"}
        assert on_the_page == set(map(variant, cases))
        assert not variants_that_pass(f"compare {folder} mine --page-only")


@pytest.mark.parametrize("seed", range(thorough(20, 1)))
@pytest.mark.parametrize(("kernel", "options"), SUITES, ids=[suite_id(*suite) for suite in SUITES])
def test_a_right_kernel_that_sums_in_another_order_passes(make_suite, kernel, options, seed):
    folder, cases = make_suite(kernel, options, seed)
    write_results(kernel, None, folder, cases)
    assert command(f"compare {folder} mine") == f"{len(cases)} of {len(cases)} cases match\n"


def test_the_other_reading_of_round_passes_on_the_page(make_suite):
    folder, cases = make_suite(QUANT, "")
    write_results(QUANT, "rounds to integers", folder, cases)
    command(f"compare {folder} mine --page-only")
    assert all(
        variant.endswith("-int8-") for variant in variants_that_pass(f"compare {folder} mine")
    )


def test_the_manual_counts_the_faults():
    manual = " ".join((ROOT / "docs/reference/command_line.md").read_text().split())
    assert {kernel.__name__ for kernel in FAULTS} == set(OPERATORS)
    assert {fault.kind for faults in FAULTS.values() for fault in faults} == set(KINDS)
    assert f"{len(KINDS)} kinds of fault" in manual
    assert f"{sum(map(len, FAULTS.values()))} wrong kernels" in manual
    assert all(kind in manual for kind in KINDS)


@pytest.mark.parametrize(
    "kernel", [QUANT, wrong_kernels.rms_norm, wrong_kernels.add_rms_norm_dynamic_quant]
)
def test_the_mean_of_a_case_of_ties_is_exact_by_a_reciprocal(make_suite, kernel):
    _, cases = make_suite(kernel, "", 0)
    widths = {c["inputs"]["gamma"]["shape"][0] for c in cases if c["name"].endswith("ties")}
    assert widths
    for width in widths:
        reciprocal = 1 / np.float32(width)
        assert np.float32(width) * reciprocal == np.full(width, reciprocal).cumsum()[-1] == 1


def test_swiglu_s_slope_may_be_multiplied_out(make_suite):
    def kernel(fault, grad_y, x, axis):
        grad, (a, b) = grad_y.astype(np.float32), np.split(x.astype(np.float32), 2, axis)
        s = 1 / (1 + np.exp(-a))
        halves = grad * b * (s + a * s - a * s * s), grad * a * s
        return {"grad_x": np.concatenate(halves, axis).astype(x.dtype)}

    folder, cases = make_suite(wrong_kernels.swiglu_backward, "", 0)
    write_results(kernel, None, folder, cases)
    command(f"compare {folder} mine")
