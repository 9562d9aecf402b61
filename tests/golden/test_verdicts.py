"""`compare` says "match" only when it has read a kernel's results, and they are right."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import wrong_kernels
from commands import command, command_fails, command_json, in_a_fresh_folder  # noqa: F401
from support import BF16, F16, F32, ROOT, normal, thorough, uniform

import foothill

RELEASED = ROOT / "tests/stored/format-1"


@pytest.fixture
def names():
    """The cases of `suite`, which has been copied to `back`."""
    command("cases exp_segsum_backward --product a2 -o suite")
    shutil.copytree("suite", "back")
    return [case["name"] for case in json.loads(Path("suite/manifest.json").read_text())["cases"]]


def write_right_result(name, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(f"suite/{name}/expected/grad_input.bin", folder))


def last_line(line, status):
    return command(line, status).splitlines()[-1]


@pytest.mark.parametrize("place", ["", "/output", "/results"])
def test_a_copy_s_golden_values_never_stand_in_for_results(names, place):
    write_right_result("float16-tails", f"back/float16-tails{place}")
    assert last_line("compare suite back", 1) == "1 of 36 cases match; 35 missing"


@pytest.mark.parametrize("place", ["", "/output", "/expected"])
def test_a_copy_full_of_random_results_fails(names, place):
    for name in names:
        file = write_right_result(name, f"back/{name}{place}")
        file.write_bytes(np.random.default_rng(0).bytes(file.stat().st_size))
    cases = command_json("compare suite back", 1)["cases"]
    assert all("empty" in case["name"] for case in cases if case["match"])


@pytest.mark.parametrize("trace", ["float16-tails/output", "float16-tails/crash.log"])
def test_a_harness_that_crashed_at_once_has_no_results(names, trace):
    Path("back", trace).touch() if "." in trace else Path("back", trace).mkdir()
    command_fails("compare suite back", "holds no results", trace)


@pytest.mark.parametrize("other", ["back", "suite"])
def test_an_untouched_suite_is_not_a_match(names, other):
    text = command(f"compare suite {other}", 2)
    assert f"{other} holds no results" in text
    assert "match" not in text
    data = command_json(f"compare suite {other}", 2)
    assert not any([data["match"], data["results_read"], *(c["match"] for c in data["cases"])])


@pytest.mark.parametrize(
    "sides",
    ["golden golden", "golden golden/out.bin", "golden.npz ./golden.npz", "golden.npz link.npz"],
)
def test_a_golden_file_is_not_its_own_result(sides):
    np.save("a.npy", np.float32([3, 4]))
    for target in ("golden", "golden.npz"):
        command(f"run norm a.npy -o {target}")
    Path("link.npz").symlink_to("golden.npz")
    command_fails(f"compare {sides}", "the golden file itself")


def test_a_copy_of_a_golden_file_is_pointed_out():
    np.save("a.npy", np.float32([3, 4]))
    command("run norm a.npy -o golden.npz")
    shutil.copy("golden.npz", "copy.npz")
    assert "may be a copy" in command("compare golden.npz copy.npz")
    np.savez("mine.npz", out=np.float32(5))
    assert "may be a copy" not in command("compare golden.npz mine.npz")


def test_two_sets_of_results_for_a_case_are_not_chosen_between(names):
    for name in names:
        write_right_result(name, f"back/{name}")
    write_right_result("float16-tails", "back/float16-tails/output").write_bytes(bytes(996))
    text = command("compare suite back", 1)
    assert "float16-tails/output; keep only the latest" in text
    assert text.endswith("35 of 36 cases match; 1 unreadable\n")


@pytest.mark.parametrize("content", [b"", b"short"])
def test_a_bad_result_fails_its_case_alone(names, content):
    for name in names:
        write_right_result(name, f"mine/{name}")
    Path("mine/float16-tails/grad_input.bin").write_bytes(content)
    assert last_line("compare suite mine", 1) == "35 of 36 cases match; 1 unreadable"
    (failure,) = (c for c in command_json("compare suite mine", 1)["cases"] if not c["match"])
    assert "mine/float16-tails/grad_input.bin" in failure["error"]


def stepwise_golden(dtype, output):
    shape = thorough(1024, 32), 4096
    x, gamma = normal(shape, dtype), uniform(shape[-1], 0.5, 1.5, dtype)
    np.savez("in.npz", x1=x, x2=x, gamma=gamma)
    types = " ".join(f"--type {name}={dtype}" for name in ("x1", "x2", "gamma"))
    settings = f"--set scales1=0.03 --set rounding=stepwise --set dtype={output}"
    command(f"run add_rms_norm_quant in.npz {types} {settings} -o golden.npz")
    return foothill.add_rms_norm_quant(x, x, gamma, 0.03, rounding="stepwise", dtype=output)[0]


@pytest.mark.parametrize("output", ["int8", "hifloat8", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=str)
def test_stepwise_rounding_has_a_bound(dtype, output):
    codes = stepwise_golden(dtype, output).view(np.uint8).reshape(-1)
    codes.tofile("y1.bin")
    command("compare golden.npz y1.bin")
    codes[-300:] = 0
    codes.tofile("y1.bin")
    assert "DIFFERENT" in command("compare golden.npz y1.bin", 1)


def test_a_released_stepwise_file_opens_and_its_bound_is_called_open():
    np.load(RELEASED / "stepwise.npz")["y1"].tofile("y1.bin")
    assert "the bound is open" in command(f"compare {RELEASED}/stepwise.npz y1.bin")
    assert "open" not in command(f"compare {RELEASED}/stepwise.npz y1.bin --steps 3")


def test_floor_for_ceil_fails_on_the_page():
    command("cases upsample_nearest3d_backward --product a2 -o suite")
    cases = json.loads(Path("suite/manifest.json").read_text())["cases"]
    kernel = wrong_kernels.upsample_nearest3d_backward
    wrong_kernels.write_results(kernel, "takes floor for ceil", Path("suite"), cases)
    assert "differing from the page" in last_line("compare suite mine --page-only", 1)


def test_a_released_suite_holds_a_kernel_to_the_page_s_bounds_too():
    folder = RELEASED / "upsample-suite"
    cases = json.loads((folder / "manifest.json").read_text())["cases"]
    for fault, status in [(None, 0), ("takes floor for ceil", 1)]:
        wrong_kernels.write_results(wrong_kernels.upsample_nearest3d_backward, fault, folder, cases)
        command(f"compare {folder} mine --page-only", status)


def overwrite_with_zeros(golden):
    path, old = Path(golden), np.float32(5).tobytes()
    if path.suffix == ".npz":  # so that the archive's own checksums hold
        with zipfile.ZipFile(path) as archive:
            record = archive.comment
        np.savez(path, out=np.float32(0))
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = record
    else:
        file = path / "out.bin" if path.is_dir() else path
        file.write_bytes(file.read_bytes().replace(old, bytes(4)))


@pytest.mark.parametrize("golden", ["golden", "golden.npz", "golden.safetensors"])
def test_a_golden_file_that_has_changed_is_bad_input(golden):
    np.save("a.npy", np.float32([3, 4]))
    np.save("zero.npy", np.float32(0))
    command(f"run norm a.npy -o {golden}")
    overwrite_with_zeros(golden)
    command_fails(f"compare {golden} zero.npy", "checksum", "--ignore-checksums")
    command(f"compare {golden} zero.npy --ignore-checksums")
    command(f"compare zero.npy {golden}")  # results may be written over a copy


def test_a_golden_folder_that_has_lost_a_tensor_is_bad_input():
    shutil.copytree(RELEASED / "golden", "golden")
    Path("golden/x.bin").unlink()
    command_fails(f"compare golden {RELEASED}/golden.npz", "has lost x")


def test_a_changed_case_of_a_suite_is_bad_input_after_the_report(names):
    for name in names:
        write_right_result(name, f"mine/{name}")
    for folder in ("suite/float16-tails/expected", "mine/float16-tails"):
        Path(folder, "grad_input.bin").write_bytes(bytes(996))
    text = command("compare suite mine", 2)
    assert "35 of 36 cases match" in text
    assert "checksum" in text.splitlines()[-1]


def test_the_last_line_names_the_tensor_that_differs():
    tensors = {f"t{index:03}": normal(4, F32, index) for index in range(122)}
    np.savez("expected.npz", **tensors)
    np.savez("actual.npz", **tensors | {"t007": tensors["t008"]})
    assert last_line("compare expected.npz actual.npz", 1).endswith("122; DIFFERENT: t007")


@pytest.mark.parametrize("shape", [(32, 32), (24, 40), (3, 24, 40)])
def test_a_transposed_result_gets_that_clue(shape):
    np.save("expected.npy", values := normal(shape))
    values.swapaxes(-1, -2).tofile("actual.bin")
    assert "transposed?" in command("compare expected.npy actual.bin", 1)
    np.save("actual.npy", values.swapaxes(-1, -2))
    assert "transposed?" in command("compare expected.npy actual.npy", 1 + (shape[-1] == 40))


QUANT_CASE = "float16-float32-int32-int8-aligned"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("rm -r output; echo wrong > expected/y1_npu.bin", "may still be the golden one"),
        ("rm -r output; echo wrong > expected/y1.bin", "x.bin may still be the golden one"),
        ("rm -r output expected/tensors.json", "no results"),
        ("mv output expected.bak", "no results"),
        ("echo wrong > output/results.npz", "keep only the latest"),
        ("echo wrong | tee expected/y1.bin > expected/x.bin", "keep only the latest"),
        ("echo other > inputs/x1.bin", "inputs/x1.bin differs"),
    ],
)
def test_a_disturbed_copy_of_a_case_never_matches(change, words):
    command("cases add_rms_norm_quant --product inference -o suite")
    for expected in shutil.copytree("suite", Path("back")).glob("*/expected"):
        shutil.copytree(expected, expected.with_name("output"))
    command("compare suite back")
    command_fails("compare back suite", "give the suite first")
    subprocess.run(change, shell=True, check=True, cwd=f"back/{QUANT_CASE}")
    failure, summary = command("compare suite back", 1).splitlines()
    assert words in failure
    assert summary.startswith("12 of 13 cases match")


def test_a_second_suite_may_have_more_cases():
    command("cases exp_segsum_backward --product a2 -o suite")
    assert "no results were read" in command(f"compare {RELEASED}/suite suite", 2)


def test_a_changed_golden_dump_is_noticed_by_its_own_name():
    shutil.copytree(RELEASED / "golden", "golden")
    np.zeros_like(np.fromfile("golden/y1.bin", np.int8)).tofile("golden/y1.bin")
    command_fails("compare golden/y1.bin:int8 golden/y1.bin", "checksum")


def test_a_floor_that_is_not_small_gets_a_warning():
    np.savez("in.npz", grad_output=normal((2048, 2048)), output=np.ones((2048, 2048), F32))
    command("run exp_segsum_backward in.npz -o golden.npz")
    sums = np.load("golden.npz")["grad_input"]
    for change, status in [(1e-3, 0), (40, 1)]:
        (sums + change * (abs(np.arange(2048) - 1024) < 300)).astype(F32).tofile("mine.bin")
        assert "warning" not in command("compare golden.npz mine.bin", status)
    assert "warning" in command("compare golden.npz mine.bin --floor 41")
