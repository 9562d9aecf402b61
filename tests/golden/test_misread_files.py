"""No file or key is ignored or misread in silence: it is read rightly, or named."""

import bz2
import functools
import gzip
import json
import lzma
import os
import pickle
import sys
import types
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import torch
from commands import command, command_fails, in_a_fresh_folder  # noqa: F401
from support import BF16, F16, F32, bits, normal

from foothill.golden.files import disguises

needs_a_safe_loader = pytest.mark.skipif(torch.__version__ < "2.10", reason="PyTorch is too old")

# With the smoothing, the row is [127, 8], and without it [127, 4].
X, SMOOTH = np.float32([[127, 4]]), np.float32([1, 2])
A = np.float32([3, 4])


@pytest.fixture(autouse=True)
def inputs(in_a_fresh_folder):  # noqa: F811
    Path("in").mkdir()
    for path, array in {"x": X, "in/x": X, "smooth": SMOOTH, "scales": SMOOTH}.items():
        np.save(path, array)


def codes_from(sources):
    command(f"run dynamic_quant {sources} -o out.npz")
    return np.load("out.npz")["y"].tolist()


def run_fails(sources, *words):
    command_fails(f"run dynamic_quant {sources} -o out.npz", *words)
    assert not Path("out.npz").exists()


@pytest.mark.parametrize("source", ["scales=smooth.npy", "Y=smooth.npy", "scales.npy", "only.npz"])
def test_a_file_that_gives_only_an_output_is_bad_input(source):
    np.savez("only.npz", scales=SMOOTH)
    run_fails(f"x.npy {source}", "which dynamic_quant computes", "smooth_scales")


def test_an_output_s_name_does_not_hide_an_argument():
    np.savez("in.npz", x=X, scales=SMOOTH)
    np.save("in/scales.npy", SMOOTH)
    for source in ("in.npz", "in"):
        run_fails(source, "if it is smooth_scales")


def test_the_outputs_in_a_dump_of_a_whole_call_are_named():
    np.savez("in.npz", x=X, y=np.int8([[0, 0]]), scales=np.float32([1]))
    assert "in in.npz: y, scales" in command("run dynamic_quant in.npz -o out.npz")


@pytest.mark.parametrize(
    "name",
    [
        *(f"smooth_scales{end}" for end in (".pt", ".raw", ".txt", ".npz", ".bin.gz", "")),
        "SmoothScales.dat",
        "dtype.txt",
        "x.pt",
    ],
)
def test_an_argument_that_a_folder_would_ignore_is_bad_input(name):
    SMOOTH.tofile(f"in/{name}")
    run_fails("in", f"in/{name} would be ignored")


def test_a_file_in_a_folder_is_read_once_it_is_named():
    SMOOTH.tofile("in/smooth_scales.raw")
    assert codes_from("in smooth_scales=in/smooth_scales.raw:float32") == [[127, 8]]
    Path("in/smooth_scales.raw").unlink()
    np.savez("in/rest.npz", smooth_scales=SMOOTH)
    Path("out.npz").unlink()
    run_fails("in", "in/rest.npz holds smooth_scales")
    assert codes_from("in in/rest.npz") == [[127, 8]]


def test_a_folder_s_other_files_are_named():
    for name in ("notes.md", "x.png"):
        Path("in", name).touch()
    assert "passed over notes.md and x.png in in" in command("run dynamic_quant in -o out.npz")


def test_a_folder_of_other_files_says_which_it_reads():
    Path("in/x.npy").rename("in/x.pt")
    run_fails("in", ".bin and .npy", "x.pt")


@pytest.mark.parametrize("side", ["expected", "actual"])
def test_compare_ignores_no_file_of_a_tensor(side):
    for folder in ("expected", "actual"):
        Path(folder).mkdir()
        np.save(f"{folder}/y.npy", A)
    np.save(f"{'actual' if side == 'expected' else side}/z.npy", A)
    Path(side, "z.pt" if side == "expected" else "y.pt").touch()
    command_fails("compare expected actual", ".pt would be ignored")


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ('"tensors": {}, "dtype": "e4m3"', ["'dtype' at the top", '"attributes"']),
        ('"tensors": {}, "attrs": {"dtype": "e4m3"}', ["'attrs' at the top"]),
        ('"tensors": {"x": {"dtype": "float32", "strides": [1, 1]}}', ["'strides'", "for x"]),
        ('"tensors": {"x": {"dtype": "float32", "shape": [2, 1]}}', ["1x2 float32", "[2, 1]"]),
        ('"tensors": {"x": {"dtype": "float16"}}', ["1x2 float32", "says float16"]),
        ('"tensors": {"x": "float32"}', ["entry for x"]),
        ('"tensors": {}, "attributes": ["dtype"]', ['"attributes" must be']),
        ('"tensors": {}, "attributes": {"dtype": "int8", "dtype": "e4m3"}', ["'dtype' twice"]),
        ('"tensors": {}, "attributes": {"x": [[1, 2]]}', ["x is given twice"]),
        ('"tensors": {}, "attributes": {"axis": 0}', ["gives 'axis'"]),
        ('"tensors": {"smooth": {"dtype": "float32", "shape": [2]}}', ["lacks smooth.bin"]),
    ],
)
def test_no_key_of_a_record_is_ignored(record, words):
    Path("in/tensors.json").write_text(f'{{"format": 1, {record}}}')
    run_fails("in", *words)


def test_an_attribute_in_a_record_is_used():
    record = {"format": 1, "tensors": {}, "attributes": {"dtype": "e4m3"}}
    Path("in/tensors.json").write_text(json.dumps(record))
    assert "float8_e4m3fn" in command("run dynamic_quant in -o out.npz")


def test_an_attribute_in_someone_else_s_metadata_is_bad_input():
    safetensors.numpy.save_file({"x": X}, "in.safetensors", {"dtype": "e4m3", "format": "np"})
    run_fails("in.safetensors", "dtype in its metadata")
    assert codes_from("in.safetensors --set dtype=int8") == [[127, 4]]


@pytest.mark.parametrize(
    "options",
    [
        "--set dtype=int8 --set DTYPE=e4m3",
        "--type x=float32 --type x=int32",
        "smooth_scales=smooth.npy --set smooth_scales=[1,1]",
    ],
)
def test_a_value_that_is_given_twice_is_bad_input(options):
    run_fails(f"x.npy {options}", "twice")


def _written(data):
    return lambda file: file.write(data)


OTHER_FORMATS = {
    "savetxt": (lambda file: np.savetxt(file, A), "as text"),
    "integers": (_written(b"3\n4\n"), "as text"),
    "one line": (_written(b"3.0, 4.0"), "as text"),
    "json": (_written(b'{"a": [3.0, 4.0]}'), "as text"),
    "repr": (_written(b"array([3., 4.], dtype=float32)"), "as text"),
    "hexadecimal": (_written(b"40400000\r\n4080a000\r\n"), "as text"),
    "latin-1": (_written("L\xe4nge\n3,0000\n4,0000\n".encode("latin-1")), "as text"),
    "utf-16": (_written("3\r\n4\r\n".encode("utf-16")), "as text"),
    **{
        f"{encoding} with no mark": (_written("3.0\n4.0\n".encode(encoding)), "as text")
        for encoding in ("utf-16-le", "utf-16-be")
    },
    "padded": (_written(b"%40.1f%40.1f" % (3, 4)), "as text"),
    "a log": (_written(b"12:30:01 sum\n3.0\n4.0"), "as text"),
    "one number": (_written(b"0.02"), "as text"),
    "equal lines": (_written(b"1\n" * 64), "as text"),
    "equal numbers": (_written(b"0.5," * 64), "as text"),
    **{
        f"pickle {protocol} of {kind.__name__}": (
            _written(pickle.dumps(kind(A.tolist()), protocol)),
            "pickle",
        )
        for protocol in range(6)
        for kind in (np.float32, list)
    },
    "MATLAB 5": (lambda file: scipy.io.savemat(file, {"a": A}), "MATLAB"),
    "MATLAB 4": (lambda file: scipy.io.savemat(file, {"a": A}, format="4"), "MATLAB"),
    "HDF5": (_written(b"\x89HDF\r\n\x1a\n" + bytes(8)), "HDF5"),
    "gzip": (_written(gzip.compress(A.tobytes(), mtime=0)), "gzip"),
    "bzip2": (_written(bz2.compress(A.tobytes())), "bzip2"),
    "xz": (_written(lzma.compress(A.tobytes())), "xz"),
}


@pytest.mark.parametrize("name", ["a.dat", "a.bin"])
@pytest.mark.parametrize("form", OTHER_FORMATS)
def test_another_format_is_known_by_its_bytes(form, name):
    write, cause = OTHER_FORMATS[form]
    with open(name, "wb") as file:
        write(file)
    command_fails(f"run norm a={name}:float32 -o out.npz", name, cause)
    command_fails(f"compare x.npy {name}", name, cause)


@pytest.mark.parametrize("suffix", [".pkl", ".mat", ".txt", ".npy", ".npz", ".pt", ".safetensors"])
def test_a_true_dump_is_read_under_the_name_of_any_format(suffix):
    A.tofile(f"dump{suffix}")
    command(f"run norm a=dump{suffix}:float32 -o out.npz")
    assert np.load("out.npz")["out"] == 5


def test_dumps_of_printable_bytes_are_still_dumps():
    dumps = [np.full(size, code, np.uint8) for code in range(256) for size in (1, 4, 64)]
    dumps += [np.full(64, value, t) for value in (0.1, 0.75, 1, 2.5, 3, 10) for t in (F16, BF16)]
    dumps += [
        np.random.default_rng(0).integers(*ends, 999, np.uint8) for ends in [(32, 127), (48, 58)]
    ]
    dumps += list(normal((3000, 1)))
    assert not [dump for dump in dumps if disguises.why_not_a_dump(dump.view(np.uint8).data)]


def test_a_dump_of_a_constant_or_of_narrow_codes_is_a_dump():
    printable = np.uint8([0, *range(9, 14), *range(32, 127)])
    pairs = [bytes([low, high]) for low in printable for high in printable]
    refused = {pair for pair in pairs if disguises.why_not_a_dump(memoryview(pair * 8))}
    assert refused == {b"%d\n" % digit for digit in range(10)}
    rng = np.random.default_rng(0)
    dumps = [np.full(64, value / 1000, F32) for value in range(3000)]
    dumps += [rng.normal(52, spread, 256).astype(np.int8) for spread in (1, 2, 3, 4) * 50]
    dumps += [rng.choice(np.float16([0.0625, 0.125, 0.25, 0.5]), 64)]
    assert not [dump for dump in dumps if disguises.why_not_a_dump(dump.view(np.uint8).data)]
    np.full(4096, 0.9, F16).tofile("gamma.bin")
    np.save("x.npy", np.ones(4096, F16))
    command("run rms_norm x.npy gamma=gamma.bin:float16:4096 -o out.npz")
    assert (np.load("out.npz")["y"] == np.float16(0.9)).all()


def test_a_dump_that_foothill_wrote_is_never_taken_for_text():
    np.savez("in.npz", x1=np.ones(4, F32), x2=np.zeros(4, F32), gamma=np.float32([51, 32, 52, 10]))
    for target in ("golden", "mine.npz"):
        command(f"run add_rms_norm_quant in.npz --set scales1=1 -o {target}")
    assert Path("golden/y1.bin").read_bytes() == b"3 4\n"
    command("compare golden mine.npz")


def save_sequence(path, arrays):
    if path.endswith(".npz"):
        np.savez(path, *(array for array in arrays if array is not None))
    else:
        torch.save(type(arrays)(a if a is None else torch.from_numpy(a) for a in arrays), path)


@needs_a_safe_loader
@pytest.mark.parametrize("golden", ["golden.npz", "golden.safetensors", "golden"])
@pytest.mark.parametrize(("path", "kind"), [("r.pt", tuple), ("r.pt", list), ("r.npz", list)])
def test_a_sequence_of_results_is_in_the_outputs_order(golden, path, kind):
    np.savez("in.npz", x1=np.ones(2, F32), x2=np.ones(2, F32), gamma=A)
    command(f"run add_rms_norm_quant in.npz --set scales1=1 -o {golden}")
    y1, x = np.int8([3, 4]), np.float32([2, 2])
    save_sequence(path, kind([y1, None, x]))
    for sides in (
        f"{golden} {path}",
        f"{path} {golden}",
        f"{golden} x={path}",
        f"x={golden} {path}",
    ):
        command(f"compare {sides}")
    save_sequence(path, kind([y1, None, x + 1]))
    assert "DIFFERENT: x" in command(f"compare {golden} {path}", 1)
    save_sequence(path, kind([y1]))
    command_fails(f"compare {golden} {path}", "a sequence of 1", "y1 and x")


@needs_a_safe_loader
def test_none_may_stand_for_a_result_but_not_in_a_suite():
    np.savez("in.npz", x=np.full(2, 2, F32), gamma=A)
    command("run rms_norm in.npz --set epsilon=0 -o golden.npz")
    for results, status, words in [
        ((A, None), 0, "not compared: rstd"),
        ((A + 1, None), 1, "DIFFERENT: y"),
        ((None, np.float32([0.5])), 0, "not compared: y"),
        ((A, None, None), 2, "a sequence of 3"),
    ]:
        save_sequence("r.pt", results)
        assert words in command("compare golden.npz r.pt", status)
    command("cases rms_norm -o suite")
    Path("mine").mkdir()
    save_sequence("mine/float32-empty.pt", (np.zeros((0, 64), F32), None))
    assert "lacks rstd" in command("compare suite mine", 1)


@needs_a_safe_loader
def test_a_sequence_of_inputs_is_in_the_arguments_order():
    save_sequence("in.pt", (X, SMOOTH))
    assert codes_from("in.pt") == [[127, 8]]
    Path("out.npz").unlink()
    save_sequence("in.pt", (X, SMOOTH, SMOOTH))
    run_fails("in.pt", "a sequence of 3", "x and smooth_scales")


@needs_a_safe_loader
def test_a_case_s_results_may_be_a_tuple():
    command("cases norm -o suite")
    Path("mine").mkdir()
    for case in json.loads(Path("suite/manifest.json").read_text())["cases"]:
        held = case["inputs"]["a"]
        a = np.fromfile(f"suite/{held['file']}", F32).reshape(held["shape"]).astype(float)
        norms = np.hypot.reduce(a, case["attributes"].get("axis", -1), initial=0)
        with np.errstate(over="ignore"):
            save_sequence(f"mine/{case['name']}.pt", (norms.astype(F32),))
    command("compare suite mine")


@needs_a_safe_loader
@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (torch.ones(2), {"pickle_protocol": 4}, "pickle_protocol=4"),
        (torch.ones(2), {"pickle_protocol": 5, "_use_new_zipfile_serialization": False}, "col=5"),
        ({"x": A}, {}, "it names numpy."),
        ({"x": (torch.ones(2), torch.ones(2))}, {}, "x is a tuple"),
    ],
)
def test_a_pytorch_file_is_refused_for_its_true_cause(content, options, cause):
    torch.save(content, "x.pt", **options)
    run_fails("x.pt", cause)


class SavedByTorchNpu:
    def __init__(self, rebuild, *arguments):
        self.reduced = rebuild, arguments

    def __reduce__(self):
        return self.reduced


@pytest.fixture
def save_as_torch_npu(monkeypatch):
    """The module that the file names is there only while the file is written."""

    def rebuild():
        raise AssertionError

    rebuild.__module__, rebuild.__qualname__ = "torch_npu.utils.storage", "_rebuild_npu_tensor"
    module = types.SimpleNamespace(_rebuild_npu_tensor=rebuild)

    def save(path, make_content):
        with monkeypatch.context() as patch:
            for name in ("torch_npu", "torch_npu.utils", "torch_npu.utils.storage"):
                patch.setitem(sys.modules, name, module)
            patch.setattr(torch.serialization, "location_tag", lambda storage: "npu:0")
            torch.save(make_content(functools.partial(SavedByTorchNpu, rebuild)), path)

    return save


@needs_a_safe_loader
@pytest.mark.parametrize("layout", [2, 29])
def test_a_tensor_that_torch_npu_saved_is_read(save_as_torch_npu, layout):
    storage = torch.tensor([9, 127, 9, 4], dtype=torch.bfloat16)._typed_storage()
    view = storage, 1, (1, 2), (4, 2), True, OrderedDict(), layout
    save_as_torch_npu("in.pt", lambda saved: {"x": saved(*view)})
    assert codes_from("in.pt") == [[127, 4]]
    np.save("x.npy", bits(X.astype(BF16)))
    command("compare in.pt x.npy")


@needs_a_safe_loader
def test_such_a_file_runs_no_code_and_reads_nothing_beyond_its_storage(save_as_torch_npu):
    storage, code = torch.ones(2)._typed_storage(), SavedByTorchNpu(os.mkdir, "ran")
    save_as_torch_npu(
        "x.pt", lambda saved: saved(storage, 0, (2,), (1,), False, OrderedDict(), code)
    )
    run_fails("x.pt", "mkdir", "no code is run")
    assert not Path("ran").exists()
    save_as_torch_npu("x.pt", lambda saved: saved(storage, 0, (9,), (1,), False, OrderedDict(), 2))
    run_fails("x.pt", "x.pt cannot be read")
