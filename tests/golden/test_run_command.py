"""foothill run, and the files that it reads and writes."""

import io
import json
import os
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from commands import command, command_fails, command_json, in_a_fresh_folder  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from samples import SAMPLES
from support import BF16, F16, F32, QUANTIZED, ROOT, assert_same_bytes, bits, normal, to_torch

import foothill
from foothill.golden import files, spelling

STORED = ROOT / "tests/stored"
LOADS_SAFELY = torch.__version__ >= "2.10"


def load(text):
    return {name: stored.array for name, stored in files.read(files.parse(text)).tensors.items()}


def saved(tensors, stem):
    """As a .pt file, unless this PyTorch is too old to load one."""
    if LOADS_SAFELY:
        torch.save(tensors, path := f"{stem}.pt")
    else:
        copies = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        safetensors.torch.save_file(copies, path := f"{stem}.safetensors")
    return path


def quant_inputs(dtype=F16):
    x1, x2, gamma = normal((5, 40), dtype, 1), normal((5, 40), dtype, 2), normal(40, dtype, 3)
    return {"x1": x1, "x2": x2, "gamma": gamma, "scales1": np.full(40, 0.05, F32)}


@pytest.mark.parametrize(
    "name", [n for n, s in SAMPLES.items() if s.record.golden and "NDHWC" not in n]
)
def test_each_operator_gives_its_function_s_bytes(name):
    sample = SAMPLES[name]
    source = saved({key: to_torch(value) for key, value in sample.arrays.items()}, "in")
    settings = " ".join(f"--set '{key}={value}'" for key, value in sample.options.items())
    command(f"run {sample.function.__name__} {source} -o out.npz {settings}")
    assert_same_bytes(list(load("out.npz").values()), sample())


@pytest.mark.parametrize("output", QUANTIZED)
@pytest.mark.parametrize("target", ["out.npz", "out.safetensors", "new/out"])
def test_types_survive_a_round_trip(output, target):
    inputs = quant_inputs(BF16)
    safetensors.torch.save_file({k: to_torch(v) for k, v in inputs.items()}, "in.safetensors")
    command(f"run add_rms_norm_quant in.safetensors --set dtype={output} -o {target}")
    tensors = files.read(files.parse(target)).tensors
    assert {name: stored.dtype for name, stored in tensors.items()} == {
        "y1": output,
        "x": "bfloat16",
    }
    y1, _, x = foothill.add_rms_norm_quant(**inputs, dtype=output)
    other_readers = {
        "out.npz": lambda: dict(np.load(target)),
        "out.safetensors": lambda: safetensors.torch.load_file(target),
        "new/out": lambda: {
            name: np.fromfile(f"{target}/{name}.bin", dtype).reshape(5, 40)
            for name, dtype in [("y1", "u1"), ("x", "u2")]
        },
    }
    found = other_readers[target]()
    assert sorted(found) == ["x", "y1"]
    assert_same_bytes([found["y1"], found["x"]], [y1, x])


@pytest.mark.parametrize("name", ["golden.npz", "golden.safetensors", "golden"])
def test_files_of_format_1_still_open(name):
    tensors = files.read(files.parse(str(STORED / "format-1" / name))).tensors
    assert (tensors["y1"].dtype, tensors["x"].dtype) == ("hifloat8", "bfloat16")
    assert foothill.hifloat8.decode(tensors["y1"].array).tolist() == [[20, 40, -40, 80]]
    assert tensors["x"].array.tolist() == [[2, 4, -4, 8]]
    assert (tensors["y1"].tolerance.steps, tensors["x"].tolerance.steps) == (1, 0)


def test_page_names_in_any_case():
    np.savez("in.npz", GRADOUT=np.ones((1, 1, 1, 4, 3), F32), inputSize=[1, 3, 1, 1, 2])
    settings = "--set ScalesW=2.3 --set outputSize=1x1x4 --set layout=ndhwc"
    command(f"run aclnnUpsampleNearest3dBackward in.npz {settings} -o out.npz --product A2")
    assert np.load("out.npz")["grad_input"][0, 0, 0].tolist() == [[3] * 3, [1] * 3]
    np.savez("in.npz", gradOutput=np.ones((4, 4), F32), gradSelf=np.ones((4, 4), F32), gradInput=0)
    command("run EXPSEGSUMBACKWARD in.npz -o out.npz --reference")
    assert np.load("out.npz")["grad_input"].tolist() == [0, 3, 4, 3]
    np.savez(
        "in.npz", x1=np.ones(4, F16), x2=np.zeros(4, F16), gamma=np.full(4, 8, F16), Scales1=0.25
    )
    settings = "--set divMode=FALSE --set zeroPoints1Optional=1 --set axis=-1"
    command(f"run add-rms-norm-quant in.npz {settings} -o out.npz")
    assert np.load("out.npz")["y1"].tolist() == [3] * 4


@pytest.mark.parametrize("name", ["fp16", "half", "FLOAT16", "ACL_FLOAT16", "torch.float16", "F16"])
def test_names_of_a_type(name):
    assert spelling.known_type(name) == "float16"


@pytest.mark.parametrize("folder", ["plain", "a b", "é:ü", "n=1:float16"])
def test_awkward_files_and_paths(folder):
    inputs, folder = quant_inputs(), Path(folder)
    folder.mkdir()
    np.savez_compressed(folder / "a.NPZ.npz", x1=np.asfortranarray(inputs["x1"]).astype(">f2"))
    inputs["x2"].tofile(folder / "x:2.bin")
    np.save(folder / "gamma.npy", inputs["gamma"].astype(">f2"))
    torch.save(to_torch(inputs["scales1"]).requires_grad_(), folder / "s.pt")
    np.save(folder / "s.npy", inputs["scales1"])
    scales = "scales1={}/s.pt" if LOADS_SAFELY else "scales1={}/s.npy"
    sources = ["{}/a.NPZ.npz", "x2={}/x:2.bin:HALF:5x40", "{}/gamma.npy", scales]
    quoted = " ".join(f"'{source.format(folder)}'" for source in sources)
    command(f"run add_rms_norm_quant {quoted} -o '{folder}/out.npz'")
    assert_same_bytes(np.load(folder / "out.npz")["y1"], foothill.add_rms_norm_quant(**inputs)[0])


@pytest.mark.parametrize("form", [lambda x: x, bits], ids=["void", "uint16"])
def test_a_file_that_cannot_say_its_type(form):
    x = normal(6, BF16)
    np.save("x.npy", form(x))
    command_fails("run exp_segsum x.npy -o out.npz", "--type x=bfloat16")
    for how in ("x.npy --type X=bf16", "x=x.npy:bfloat16"):
        command(f"run exp_segsum {how} -o out.npz")
        assert_same_bytes(load("out.npz")["out"], foothill.exp_segsum(x))


def npy_header(shape, descr="<f4"):
    buffer = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture
def bad_files():
    a = np.ones(6, F32)
    a.tofile("a.bin")
    np.save("a.npy", a)
    np.savez("a.npz", a=a)
    np.savez("b.npz", b=a, c=a)
    np.savez("none.npz")
    np.save("objects.npy", np.array([Payload()]))
    torch.save({"a": torch.ones(6)}, "a.pt")
    torch.save({"a": Payload()}, "code.pt")
    torch.save({"a": torch.ones(1).expand(2**40)}, "huge.pt")
    safetensors.torch.save_file({"a": torch.ones(6)}, "a.safetensors")
    for path in list(Path().glob("a.*")):
        Path(f"cut{path.suffix}").write_bytes(path.read_bytes()[:-5])
    Path("huge.npy").write_bytes(npy_header((2**40,)))
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.write("huge.npy", "a.npy")
    entry = {"a": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}
    header = json.dumps(entry).encode()
    Path("huge.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    Path("long.safetensors").write_bytes(struct.pack("<Q", 2**42) + header)
    Path("newer").mkdir()
    Path("newer/tensors.json").write_text('{"format": 3}')
    os.mkfifo("pipe")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        *(
            (f"a=cut.{kind}", f"cut.{kind} cannot be read")
            for kind in ("npy", "npz", "pt", "safetensors")
        ),
        *(
            (f"a=huge.{kind}", f"huge.{kind} cannot be read")
            for kind in ("npy", "npz", "safetensors")
        ),
        ("a=huge.pt", "huge.pt cannot be read" if LOADS_SAFELY else "needs PyTorch 2.10"),
        ("long.safetensors", "cannot be read"),
        ("a=cut.bin:float32", "19 bytes; float32 takes a multiple of 4"),
        ("a=a.bin:float32:2x4", "24 bytes; 2x4 float32 takes 32"),
        ("a=a.bin:float32:1099511627776", "takes 4398046511104"),
        ("a=a.bin", "a.bin:float16:64x4096"),
        ("a=a.bin:float12:6", "'float12'; it must be float16"),
        ("a=a.bin:float32:-6", "sizes such as 64x4096"),
        ("a=a.npy:int32", "holds float32; it cannot be read as int32"),
        ("a=objects.npy", "pickled"),
        ("code.pt", "no code is run" if LOADS_SAFELY else "needs PyTorch 2.10"),
        ("a=gone.bin:float32:6", "'gone.bin' does not exist"),
        ("b.npz", "gives 'b'; norm takes a and axis"),
        ("a=b.npz", "does not hold a; it holds b and c"),
        ("axis=a.npz", "does not hold axis"),
        ("none.npz", "holds no tensors"),
        ("axis=a.npy", "a is missing; give it as a=FILE"),
        ("a.npz a.npy", "a is given twice"),
        ("newer", "its format is 3"),
        ("a=pipe", "not an ordinary file"),
        ("a.npz --set axes=1", "'axes'; it must be a or axis"),
        ("a.npz --set axis", "NAME=VALUE"),
        ("a.npz --set axis=last", "axis is 'last'"),
        ("a.npz --type b=bf16", "--type names b"),
        ("a.npz --product a2", "product a2"),
        ("a.npz --product z", "950"),
    ],
)
@pytest.mark.usefixtures("bad_files")
def test_bad_input(arguments, words):
    before = sorted(Path().iterdir())
    command_fails(f"run norm {arguments} -o out.npz", words)
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(suffix, data):
    content = bytearray((STORED / "format-1" / f"golden{suffix}").read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(
            st.sampled_from(b'\0\xff9-"[e')
        )
    Path(f"damaged{suffix}").write_bytes(content)
    try:
        assert load(f"damaged{suffix}")
    except foothill.AclError as refusal:
        assert "\n" not in str(refusal)  # noqa: PT017


def test_nothing_is_lost_to_an_output(monkeypatch):
    np.savez("in.npz", a=np.ones(4, F32))
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("kept")
    command_fails("run norm in.npz -o mine", "notes.txt, which would be lost")
    command_fails("run norm in.npz -o in.npz", "would replace the input")
    command_fails("run norm in.npz -o out.npy", ".npz, .safetensors or a folder")
    command_fails("run norm in.npz -o mine/notes.txt/out.npz", "cannot be written")
    for target in ("out", "out", "out.safetensors"):
        command(f"run norm in.npz -o {target}")
    command("run norm in.npz -o changed")
    Path("changed/out.bin").write_bytes(b"mine")
    command_fails("run norm in.npz -o changed", "out.bin, which would be lost")

    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    for target in ("out", "out.safetensors", "other"):
        command_fails(f"run norm in.npz -o {target}", "no space left")
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before
