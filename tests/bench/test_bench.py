"""The benchmark's own parts. Nothing here asserts a speed."""

import functools
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from commands import command_json
from support import QUANTIZED, run_python
from typer.testing import CliRunner

from foothill import _native
from foothill.bench import gpu, peers, roofline, vllm
from foothill.bench import measure as cpu
from foothill.bench.job import Job
from foothill.catalog import (
    RECORDS,
    add_rms_norm_quant,
    dynamic_quant,
    exp_segsum,
    norm,
    rms_norm,
    rms_norm_backward,
    rotary,
    swiglu,
    upsample_nearest3d,
)
from foothill.catalog.workload import as_views
from foothill.cli import app


def small(name, *args, **options):
    """A small workload, from the function that makes the record's own."""
    return Job(RECORDS[name], MAKERS[name](*args, **options))


MAKERS = {
    "add_rms_norm_quant": add_rms_norm_quant._workload,
    "upsample_nearest3d": functools.partial(upsample_nearest3d._workload, True),
    "upsample_nearest3d_backward": functools.partial(upsample_nearest3d._workload, False),
    "exp_segsum": exp_segsum._forward_workload,
    "exp_segsum_backward": exp_segsum._backward_workload,
    "normf": norm._normf_workload,
    "norm": norm._norm_workload,
    "rms_norm": rms_norm._workload,
    "rms_norm_backward": rms_norm_backward._workload,
    "swiglu": functools.partial(swiglu._workload, True),
    "swiglu_backward": functools.partial(swiglu._workload, False),
    "rotary": rotary._workload,
    "rotary_backward": rotary._backward_workload,
    "dynamic_quant": functools.partial(dynamic_quant._workload, False),
    "add_rms_norm_dynamic_quant": functools.partial(dynamic_quant._workload, True),
}


@pytest.mark.parametrize(
    "job",
    [
        *(small("add_rms_norm_quant", (64, 256), "float32", output) for output in QUANTIZED),
        *(
            small(operator, (1, 3, 4, 9, 8), (2, 4, 17), layout=layout)
            for operator in ("upsample_nearest3d", "upsample_nearest3d_backward")
            for layout in ("NCDHW", "NDHWC")
        ),
        small("exp_segsum", (1, 2, 3, 40)),
        small("exp_segsum_backward", (1, 2, 3, 40)),
        small("normf", 10),
        small("norm", (9, 40)),
        small("rms_norm", (9, 40)),
    ],
    ids=lambda job: f"{job.record.name} {job.workload.label}",
)
def test_peers_compute_the_same_thing(job):
    job, calls = peers.enter(job)
    calls.pop("compile", None)  # the same source as eager
    assert job.verdict(job.bound()()).passed
    assert calls
    for call in calls.values():
        verdict = job.verdict(call())
        assert verdict.misrounded <= 2 or verdict.relative_error < 1e-5


@pytest.mark.parametrize(
    "job",
    [
        *(small(name, (64, 256)) for name in MAKERS if "swiglu" in name or "dynamic" in name),
        small("rms_norm_backward", (64, 256)),
        *(small(name, (2, 3, 5, 16)) for name in ("rotary", "rotary_backward")),
    ],
    ids=lambda job: job.record.name,
)
def test_peers_that_round_each_step_to_bfloat16_come_close(job):
    job, calls = peers.enter(job)
    assert job.verdict(job.bound()()).passed
    assert job.verdict(calls["eager"]()).relative_error < 2**-6


@pytest.mark.parametrize("bypass_cache", [False, True])
def test_the_roofline_moves_every_line(bypass_cache):
    source, target = np.zeros((2, 1 << 20), np.uint8)
    source[4096:8192], target[:] = 1, 0xFE
    reads, writes = (
        [roofline.ByteSpan(_native.buffer_address(a), a.size)] for a in (source, target)
    )
    roofline.fastest_loop(reads, writes, bypass_cache)()
    assert (target == 0xFE).mean() < 0.001
    assert (target == 1).any()


def test_a_wrong_result_fails_the_run(monkeypatch):
    monkeypatch.setitem(
        RECORDS, "normf", replace(RECORDS["normf"], function=lambda n, a: np.float32(1))
    )
    result = CliRunner().invoke(app, ["bench", "normf", "--match", "2^20", "--rounds", "1"])
    assert result.exit_code == 1
    assert "WRONG" in result.output


@pytest.mark.parametrize("arguments", [["softmax"], ["normf", "--match", "2^3"]])
def test_bad_choice(arguments):
    result = CliRunner().invoke(app, ["bench", *arguments])
    assert result.exit_code == 2
    assert arguments[-1] in result.output


def test_json_and_the_plot(tmp_path, monkeypatch):
    job = small("add_rms_norm_quant", (4, 3, 64))
    for name in list(RECORDS):
        monkeypatch.delitem(RECORDS, name)
    workloads = {"views": lambda: list(as_views(job.workload))[:1]}
    monkeypatch.setitem(RECORDS, "only", replace(job.record, workloads=workloads))
    data = command_json(f"bench VIEWS --rounds 1 --plot {tmp_path}/speed.svg")
    (row,) = data["workloads"]
    assert (row["bytes"], row["accurate"], row["ratio"]) == (7 * 768, True, None)
    assert row["beside"]["name"] == "contiguous"
    assert row["label"] in (tmp_path / "speed.svg").read_text()


def test_rows_are_logged_as_they_come_and_headlines_first(tmp_path, monkeypatch):
    def measure_three(job, rounds, measure=cpu.measure):
        if job.workload.label.startswith("2^7"):
            raise KeyboardInterrupt
        return measure(job, rounds)

    record = RECORDS["normf"]
    for name in list(RECORDS):
        monkeypatch.delitem(RECORDS, name)
    workloads = {
        "normf": lambda: map(MAKERS["normf"], (4, 5)),
        "shapes": lambda: map(MAKERS["normf"], (6, 7)),
    }
    monkeypatch.setitem(RECORDS, "normf", replace(record, workloads=workloads))
    monkeypatch.setattr(cpu, "measure", measure_three)
    log = tmp_path / "rows.jsonl"
    CliRunner().invoke(app, ["bench", "normf", "shapes", "--rounds", "1", "--log", str(log)])
    labels = [json.loads(line)["label"] for line in log.read_text().splitlines()]
    assert labels == ["2^4 float32", "normf 2^6 float32", "2^5 float32"]


def test_the_race_with_vllm_gives_both_the_same_work(monkeypatch):
    """vLLM is no dependency, so its kernels' formulas stand in for them."""

    def fused_add_rms_norm(hidden, residual, gamma, epsilon):
        residual += hidden
        hidden[:] = torch.nn.functional.rms_norm(residual, gamma.shape, gamma, epsilon)

    def static_scaled_int8_quant(codes, hidden, scale, zero_point):
        codes[:] = (hidden / scale + zero_point).round().clamp(-128, 127)

    kernels = SimpleNamespace(**locals())
    monkeypatch.setattr(vllm, "_library", lambda: "present")
    monkeypatch.setattr(vllm, "_kernels", lambda: kernels)
    job, _ = peers.enter(small("add_rms_norm_quant", (64, 256), "float32"))
    assert vllm.race(job, rounds=1).verdict.misrounded <= 2
    calls = job.record.vllm(kernels, job.arguments)
    (theirs, _, their_sum), (ours, _, our_sum) = calls.vllm(), calls.own()
    assert (theirs != ours).sum() <= 2
    assert torch.equal(their_sum, our_sum)


def test_a_row_on_the_virtual_device():
    (row,) = command_json("bench npu --match 'add of' --rounds 1")["npu"]
    assert (row["label"], row["peer"], row["accurate"]) == ("add of 16 elements", "CPU", True)


def test_missing_peers_are_named():
    source = """
        import sys
        sys.modules["torch"] = sys.modules["scipy"] = None
        from foothill.cli import app
        app(["bench", "normf", "--match", "2^20", "--rounds", "1"])
    """
    text = run_python(source, FOOTHILL_PRODUCT="a2")
    assert all(
        word in text for word in ("NumPy", "GB/s", "needs torch", "needs scipy", "peer: vLLM")
    )


def test_the_gpu_method_with_the_cpu_standing_in(monkeypatch):
    replayed = []

    def replay_of(calls):
        replayed.append(len(calls))
        return lambda: [call() for call in calls]

    monkeypatch.setattr(gpu, "_replay_of", replay_of)
    monkeypatch.setattr(gpu, "_cache_bytes", lambda: 1000)
    workload = small("upsample_nearest3d_backward", (1, 2, 4, 4, 8), (2, 2, 4))
    figures = gpu.measure(workload, rounds=1, device="cpu")
    assert (figures.bytes_moved, replayed) == (1152, [4] * 4)
    assert figures.verdict.passed
    assert [peer.name for peer in figures.peers] == ["ATen"]
