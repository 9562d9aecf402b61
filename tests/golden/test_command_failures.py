"""Input that could be misread, files that could be lost, and a process that is disturbed."""

import hashlib
import json
import os
import re
import signal
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy
from commands import command, command_fails, in_a_fresh_folder  # noqa: F401
from support import F16, F32, normal

from foothill.catalog.recipe import typed


@pytest.fixture(autouse=True)
def a(in_a_fresh_folder):  # noqa: F811
    """Its norm is 5."""
    np.save("a.npy", np.float32([3, 4]))
    return np.load("a.npy")


def norm_of(source):
    command(f"run norm {source} -o norm.npz")
    return np.load("norm.npz")["out"]


def test_a_size_that_fits_both_of_the_page_s_orders_is_refused():
    np.save("gradOut.npy", normal((1, 4, 4, 8, 4)))
    line = "run UpsampleNearest3dBackward gradOut.npy --set layout=NDHWC -o out.npz --set"
    command_fails(f"{line} inputSize=1x4x2x2x4", "give only D, H, W", "4x2x2", "2x2x4")
    assert "(1x4x2x2x4 float32)" in command(f"{line} input_size=1x4x2x2x4")
    assert "(1x2x2x4x4 float32)" in command(f"{line} inputSize=1x4x2x2x4 --set scales=2")
    assert "(1x2x2x2x4 float32)" in command(f"{line} inputSize=1x4x2x2x2")


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.txt", np.savetxt, "numbers as text"),
        ("a.csv", lambda file, a: np.savetxt(file, [a, a], "%.1f", ",", header="a,b"), "as text"),
        ("a.txt", lambda file, a: file.write("3.0\r\n4.00".encode("utf-16")), "as text"),
        ("a.csv", lambda file, a: file.write(b"My dump\nname,a\nfirst,3\nlast,4,0"), "as text"),
        ("a.bin", np.save, "NumPy's magic"),
        ("a.bin", np.savez, "zip archive"),
        ("a.bin", lambda file, a: file.write(safetensors.numpy.save({"a": a})), "safetensors"),
        ("a.bin", lambda file, a: None, "is empty"),
    ],
)
def test_another_format_is_not_read_as_a_raw_dump(a, name, write, cause):
    with open(name, "wb") as file:
        write(file, a)
        file.write(b"\n" * (-file.tell() % 4))
    command_fails(f"run norm a={name}:float32 -o out.npz", name, cause)
    command_fails(f"compare {name}:float32 {name}:float32", name, cause)


@pytest.mark.parametrize("name", ["a.bin", "a.txt", "a.csv", "a"])
def test_a_true_dump_is_read_under_any_name(a, name):
    a.tofile(name)
    assert norm_of(f"a={name}:float32") == 5


def test_an_empty_dump_needs_its_shape():
    Path("a.bin").touch()
    assert norm_of("a=a.bin:float32:0") == 0


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("run norm a.npy -o", "dump.npz"),
        ("run norm a.npy -o", "dump.safetensors"),
        ("compare a.npy a.npy --plot", "dump.png"),
        ("compare a.npy a.npy --plot", "dump.svg"),
        ("compare a.npy a.npy --plot", "dump.pdf"),
    ],
)
def test_someone_else_s_file_is_kept(a, line, name):
    for kept in (name.replace(".", ".old."), name.replace(".", ".old2.")):
        with open(name, "wb") as file:
            np.savez(file, **{kept: a})
        assert kept in command(f"{line} {name}")
        assert list(np.load(kept)) == [kept]
    before = sorted(Path().iterdir())
    command(f"{line} {name}")  # its own file is simply replaced
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("run norm a.npy -o out", "out/tensors.json"),
        ("cases normf -o out", "out/manifest.json"),
        ("cases normf -o out", "out/tails/expected/tensors.json"),
    ],
)
def test_an_edited_record_is_not_lost(line, file):
    command(line)
    Path(file).write_text(Path(file).read_text().replace('"steps": 1', '"steps": 2'))
    command_fails(line, file.removeprefix("out/"), "would be lost")


def test_added_metadata_and_an_annotated_plot_are_kept():
    command("run norm a.npy -o out.safetensors")
    with safetensors.safe_open("out.safetensors", "numpy") as file:
        tensors, metadata = {"out": file.get_tensor("out")}, file.metadata()
    safetensors.numpy.save_file(tensors, "out.safetensors", metadata | {"note": "mine"})
    assert "out.old.safetensors" in command("run norm a.npy -o out.safetensors")
    command("compare a.npy a.npy --plot d.svg")
    Path("d.svg").write_text(Path("d.svg").read_text().replace("</svg>", "<g/></svg>"))
    assert "d.old.svg" in command("compare a.npy a.npy --plot d.svg")


def test_an_input_that_links_into_the_output_is_not_replaced():
    command("run exp_segsum x=a.npy -o out")
    Path("in").mkdir()
    Path("in/a.bin").symlink_to("../out/out.bin")
    command_fails("run norm in --type a=float32 -o out", "would replace the input in/a.bin")


@pytest.mark.parametrize(("dtype", "count"), [("F8_E8M0", 8), ("F4", 16), ("C64", 1)])
def test_a_tensor_that_is_not_wanted_is_never_read(a, dtype, count):
    entries = {"a": ("F32", [2], [0, 8]), "other": (dtype, [count], [8, 16])}
    keys = "dtype", "shape", "data_offsets"
    header = json.dumps({k: dict(zip(keys, v, strict=True)) for k, v in entries.items()}).encode()
    Path("in.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + 2 * a.tobytes())
    assert norm_of("a=in.safetensors") == 5
    np.savez("expected.npz", a=a)
    command("compare expected.npz in.safetensors")


def test_an_unwanted_object_array_is_never_read(a):
    np.savez("in.npz", a=a, other=np.array([{}]))
    assert norm_of("a=in.npz") == 5


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("scales1=0,02", ["scales1=0,02", "no comma"]),
        ("epsilon=0,001", ["epsilon=0,001", "no comma"]),
        ("scales1=0.02f", ["in decimal"]),
        ("scales1=1/127", ["in decimal"]),
        ("scales1=scales.bin", ["give scales1=scales.bin without --set"]),
    ],
)
def test_a_mistyped_setting_is_named(setting, words):
    np.savez("in.npz", **dict.fromkeys(["x1", "x2", "gamma"], normal(2, F16)), scales1=0.1)
    command_fails(f"run add_rms_norm_quant in.npz --set {setting} -o out.npz", *words)


@pytest.mark.parametrize("record", ['{"format": 1, "tens', '{"format": 1}', "[]"])
def test_a_broken_record_is_named(record):
    command("run norm a.npy -o golden")
    Path("golden/tensors.json").write_text(record)
    command_fails("compare golden a.npy", "golden/tensors.json")


def test_the_files_that_macos_adds_are_ignored(a):
    Path("in").mkdir()
    np.save("in/a.npy", a)
    Path("in/._a.npy").write_bytes(b"\0\5\x16\7")
    assert norm_of("in") == 5


@pytest.mark.parametrize("name", ["a\x01b", "a\x1b[2Jb", "$a_{$", "<a&b>", "a\nb: match"])
def test_a_name_stays_text(a, name):
    safetensors.numpy.save_file({name: a}, "expected.safetensors")
    safetensors.numpy.save_file({name: -a}, "actual.safetensors")
    text = command("compare expected.safetensors actual.safetensors --plot diff.svg", 1)
    assert text.startswith(ascii(name)[1:-1])
    ElementTree.parse("diff.svg")


def test_random_values_are_rounded_once():
    """Through float32, as ml_dtypes 0.5 goes, this would become a tie and round down."""
    assert typed([1 + 2**-8 + 2**-40], "bfloat16").tolist() == [1 + 2**-7]


@pytest.mark.parametrize(
    ("operator", "digest"),
    [
        ("add_rms_norm_quant", "9fa4385b0dd5cc74"),
        ("upsample_nearest3d_backward", "b858ab5360c407e3"),
    ],
)
def test_a_seed_fixes_a_suite_s_inputs(operator, digest):
    """The digests are of the first release's cases, as it made them under ml_dtypes 0.7."""
    command(f"cases {operator} -o suite")
    files = sorted(Path("suite").glob("*/inputs/*.bin"))
    newer = r"either-round|near-integers|channel-tails|small-epsilon|(8|e\dm\w+)-ties"
    files = [file for file in files if not re.search(newer, str(file))]
    assert hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16] == digest


def foothill_process(line, **options):
    arguments = [sys.executable, "-m", "foothill", *line.split()]
    return subprocess.run(arguments, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("line", ["compare a.npy a.npy", "compare a.npy a.npy --json", "info"])
def test_a_full_output_is_not_a_difference(line):
    with open("/dev/full", "w") as full:
        done = foothill_process(line, stdout=full)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "standard output" in done.stderr


@pytest.mark.parametrize(("other", "status"), [("a.npy", 0), ("b.npy", 1)])
def test_a_closed_output_leaves_the_verdict(a, other, status):
    np.save("b.npy", -a)
    reader, writer = os.pipe()
    os.close(reader)
    for options in ({"stdout": writer}, {"preexec_fn": lambda: os.close(1)}):
        done = foothill_process(f"compare a.npy {other}", **options)
        assert (done.returncode, done.stderr) == (status, "")
    os.close(writer)


@pytest.mark.parametrize("line", ["run norm a.npy -o out", "cases normf -o suite"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_writing_leaves_nothing_behind(line, number):
    source = f"""
import os, pathlib, signal
from foothill.cli import app
signal.signal({number}, signal.SIG_DFL)  # nohup would have it ignored
pathlib.Path.write_text = lambda *_: os.kill(os.getpid(), {number})
app({line.split()})
"""
    assert subprocess.run([sys.executable, "-c", source]).returncode == -number
    assert os.listdir() == ["a.npy"]


@pytest.mark.parametrize(
    ("operator", "shapes", "settings"),
    [
        (
            "add_rms_norm_quant",
            {"x1": (1024, 4096), "x2": (1024, 4096), "gamma": 4096},
            "scales1=1",
        ),
        ("upsample_nearest3d_backward", {"grad_out": (1, 4, 64, 128, 256)}, "input_size=32x64x128"),
        ("upsample_nearest3d", {"x": (1, 4, 32, 64, 128)}, "scales=2"),
        ("exp_segsum_backward", dict.fromkeys(["grad_output", "output"], (1, 2048, 2048)), ""),
        ("exp_segsum", {"x": (2, 2048)}, ""),
        ("norm", {"a": 2**23}, ""),
    ],
)
def test_a_reference_works_in_pieces(operator, shapes, settings):
    """Each call reads or writes 2^23 float32 values, and in float64 they alone would take 64 MB."""
    np.savez("in.npz", **{name: np.zeros(shape, F32) for name, shape in shapes.items()})
    tracemalloc.start()
    try:
        command(f"run {operator} in.npz --reference -o out {settings and '--set'} {settings}")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 90e6
