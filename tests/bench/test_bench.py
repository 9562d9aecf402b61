"""The benchmark's own parts. Nothing here asserts a speed."""

import numpy as np
import pytest
from commands import command_json
from support import QUANTIZED, run_python
from typer.testing import CliRunner

import foothill
from foothill import _native
from foothill.bench import floor, gpu, peers, workloads
from foothill.bench.suites import SUITES
from foothill.cli import app


@pytest.mark.parametrize(
    "workload",
    [
        *(workloads.quant((64, 256), "float32", output) for output in QUANTIZED),
        *(
            workloads.upsample(operator, (1, 3, 4, 9, 8), (2, 4, 17), "float32", layout)
            for operator in ("upsample_nearest3d", "upsample_nearest3d_backward")
            for layout in ("NCDHW", "NDHWC")
        ),
        workloads.segsum((1, 2, 3, 40), "float32"),
        workloads.segsum_backward((1, 2, 3, 40), "float32"),
        workloads.normf(10),
    ],
    ids=lambda workload: f"{workload.operator} {workload.label}",
)
def test_peers_compute_the_same_thing(workload):
    workload, calls = peers.enter(workload)
    calls.pop("compile", None)  # the same source as eager
    assert workload.verdict(workload.bound()()).passed
    assert calls
    for call in calls.values():
        verdict = workload.verdict(call())
        assert verdict.misrounded <= 2 or verdict.relative_error < 1e-5


def test_the_floor_moves_every_line():
    source, target = np.zeros((2, 1 << 20), np.uint8)
    source[4096:8192], target[:] = 1, 0xFE
    reads, writes = ([floor.Stream(_native.buffer_address(a), a.size)] for a in (source, target))
    floor.floor(reads, writes)()
    assert (target == 0xFE).mean() < 0.001
    assert (target == 1).any()


def test_a_wrong_result_fails_the_run(monkeypatch):
    monkeypatch.setattr(foothill, "normf", lambda n, a: np.float32(1))
    result = CliRunner().invoke(app, ["bench", "normf", "--match", "2^20", "--rounds", "1"])
    assert result.exit_code == 1
    assert "WRONG" in result.output


@pytest.mark.parametrize("arguments", [["softmax"], ["normf", "--match", "2^3"]])
def test_bad_choice(arguments):
    result = CliRunner().invoke(app, ["bench", *arguments])
    assert result.exit_code == 2
    assert arguments[-1] in result.output


def test_json_and_the_plot(tmp_path, monkeypatch):
    small = workloads.quant((4, 3, 64), "float16").rearranged(
        "flipped", lambda x: x[::-1].copy()[::-1]
    )
    monkeypatch.setitem(SUITES, "views", lambda: [small])
    data = command_json(f"bench VIEWS --rounds 1 --plot {tmp_path}/speed.svg")
    (row,) = data["workloads"]
    assert (row["bytes"], row["accurate"], row["ratio"]) == (7 * 768, True, None)
    assert row["beside"]["name"] == "contiguous"
    assert row["label"] in (tmp_path / "speed.svg").read_text()


def test_missing_peers_are_named():
    source = """
        import sys
        sys.modules["torch"] = sys.modules["scipy"] = None
        from foothill.cli import app
        app(["bench", "normf", "--match", "2^20", "--rounds", "1"])
    """
    text = run_python(source, FOOTHILL_PRODUCT="a2")
    assert all(word in text for word in ("NumPy", "GB/s", "needs torch", "needs scipy"))


def test_the_gpu_method_with_the_cpu_standing_in(monkeypatch):
    replayed = []

    def replay_of(calls):
        replayed.append(len(calls))
        return lambda: [call() for call in calls]

    monkeypatch.setattr(gpu, "_replay_of", replay_of)
    monkeypatch.setattr(gpu, "_cache_bytes", lambda: 1000)
    workload = workloads.upsample(
        "upsample_nearest3d_backward", (1, 2, 4, 4, 8), (2, 2, 4), "float32", "NCDHW"
    )
    figures = gpu.measure(workload, rounds=1, device="cpu")
    assert (figures.bytes_moved, replayed) == (1152, [4] * 4)
    assert figures.verdict.passed
    assert [peer.name for peer in figures.peers] == ["ATen"]
