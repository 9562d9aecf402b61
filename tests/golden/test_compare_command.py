"""foothill compare, on results with planted faults."""

import json
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
from commands import command, command_fails, command_json, in_a_fresh_folder  # noqa: F401
from support import BF16, F16, F32, F64, QUANTIZED, bits, normal, uniform

import foothill
from foothill.core import dtypes
from foothill.golden import patterns, steps
from foothill.reference.rounding import from_type


@pytest.fixture
def y1():
    """What a right kernel gives for golden.npz."""
    x, gamma = normal((64, 1031), F16), uniform(1031, 0.5, 1.5, F16)
    np.savez("in.npz", x1=x, x2=x, gamma=gamma)
    command("run add_rms_norm_quant in.npz --set scales1=0.03 -o golden.npz")
    return foothill.reference.add_rms_norm_quant(x, x, gamma, 0.03)[0]


def compared(expected, actual, options="", status=1):
    np.save("expected.npy", expected)
    np.save("actual.npy", actual)
    return command_json(f"compare expected.npy actual.npy {options}", status)["tensors"][0]


def red_part_of_the_map(path, width):
    """The shares of the width and the height between which red is drawn."""
    pixels = matplotlib.image.imread(path)[45:-45, :width, :3]
    is_red = (pixels[..., 0] > 0.7) & (pixels[..., 1] < 0.2)
    is_map = is_red | (np.abs(pixels - np.array([238, 240, 242]) / 255).max(-1) < 0.002)
    shares = []
    for axis in (0, 1):
        low, high = np.flatnonzero(is_map.sum(axis) > 100)[[0, -1]]
        shares += list((np.flatnonzero(is_red.any(axis))[[0, -1]] - low) / (high - low))
    return shares


def test_a_right_dump_matches(y1):
    y1.tofile("dump.bin")
    assert "y1 (64x1031 int8): match" in command("compare golden.npz y1Out=dump.bin")
    command_fails("compare golden.npz dump.bin", "as in y1=dump.bin")


def test_a_planted_tail_bug(y1):
    y1[:, 1024:] = 0
    y1.tofile("y1.bin")
    text = command("compare golden.npz y1.bin --plot diff.png", 1)
    assert "only the last 7 columns (1024 to 1030)" in text
    assert "every wrong value is 0" in text
    assert red_part_of_the_map("diff.png", 550) == pytest.approx([0.99, 1, 0, 1], abs=0.02)


def test_a_planted_off_by_one_row(y1):
    y1[32:] = y1[31:-1].copy()
    y1.tofile("y1.bin")
    text = command("compare golden.npz y1.bin --plot diff.png", 1)
    assert "every row from 32 on" in text
    assert "expected in the row before" in text
    assert red_part_of_the_map("diff.png", None) == pytest.approx([0, 1, 0.5, 1], abs=0.02)


def test_a_code_that_is_not_near_a_tie_may_differ_only_by_the_options(y1):
    flat = y1.reshape(-1)
    places = np.flatnonzero(np.abs(flat.astype(int)) < 100)[::997]
    for count, change, passing in [(1, 1, "steps rate both"), (30, 1, "rate both"), (1, 2, "both")]:
        wrong = flat.copy()
        wrong[places[:count]] += change
        wrong.tofile("y1.bin")
        assert ("not near a tie" in command("compare golden.npz y1.bin", 1)) == (change == 1)
        options = {"steps": "--steps 1", "rate": "--rate 0.001", "both": "--steps 2 --rate 0.001"}
        for name, option in options.items():
            command(f"compare golden.npz y1.bin {option}", int(name not in passing))


def test_the_residual_must_be_exact(y1):
    x = np.load("golden.npz")["x"]
    bits(x)[3, 5] += 1
    np.savez("mine.npz", y1=y1, xOut=x, unused=0)
    right, wrong = command_json("compare golden.npz mine.npz", 1)["tensors"]
    assert right["match"]
    assert [(element["index"], element["steps"]) for element in wrong["worst"]] == [([3, 5], 1)]


@pytest.mark.parametrize("dtype", [*QUANTIZED, "float16", "bfloat16"])
def test_neighbouring_values_are_one_step_apart(dtype):
    size = dtypes.SIZES[dtype]
    codes = np.arange(256**size, dtype=f"u{size}").view(dtypes.storage(dtype))
    values = from_type(codes, dtype)
    order = np.argsort(values)[: (~np.isnan(values)).sum()]
    distances = steps.between(codes[order[:-1]], codes[order[1:]], dtype)
    np.testing.assert_array_equal(distances, values[order[:-1]] != values[order[1:]])


@pytest.mark.parametrize("dtype", [F32, F64, np.dtype(np.int64)], ids=str)
def test_the_widest_distances_do_not_wrap(dtype):
    limits = np.iinfo(dtype) if dtype.kind == "i" else np.finfo(dtype)
    ends = np.array([limits.min, limits.max], dtype)
    expected = 2**64 - 1 if dtype.kind == "i" else 2 * int(bits(ends)[1])
    assert compared(ends, ends[::-1])["worst"][0]["steps"] == expected


def test_a_sum_that_cancels_has_a_floor():
    grad = np.float32([1000, -1000 + 2**-14, 1, 1]).reshape(1, 1, 1, 1, 4)
    np.save("grad_out.npy", grad)
    command("run upsample_nearest3d_backward grad_out.npy --set input_size=1,1,2 -o golden.npz")
    for first, options, status in [(0, "", 0), (0, "--floor 0", 1), (0.001, "", 1)]:
        np.float32([first, 2]).tofile("mine.bin")
        command(f"compare golden.npz mine.bin {options}", status)


@pytest.mark.parametrize("length", [16, 40_000])
def test_a_large_sum_hides_no_fault_in_a_small_one(length):
    grad = np.ones((1, 1, 1, 1, 2 * length), F32)
    grad[..., 0] = 1e8
    np.save("grad_out.npy", grad)
    command(f"run upsample_nearest3d_backward grad_out.npy --set input_size=1,1,{length} -o g.npz")
    sums = np.load("g.npz")["grad_input"]
    wrong = np.where(np.arange(length) < length - 1, sums, 0)
    wrong.tofile("mine.bin")
    command("compare g.npz mine.bin", 1)
    assert compared(sums, wrong)["outside"] == 1


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float16"])
def test_an_infinity_is_not_next_to_the_largest_value(dtype):
    infinite = np.full(1, np.inf, dtypes.storage(dtype))
    assert compared((bits(infinite) - 1).view(infinite.dtype), infinite)["outside"] == 1


def test_wide_integers_are_exact():
    assert compared(np.int64([2**62]), np.int64([2**62 + 1]))["outside"] == 1


def test_two_edges_at_once():
    marks = np.zeros((64, 256), bool)
    marks[-1] = marks[:, -7:] = True
    assert patterns.find(marks) == ["only the last row (63), and the last 7 columns (249 to 255)"]


def test_nans_infinities_and_zeros():
    expected = np.float32([np.nan, np.nan, 1, np.inf, 0, 2])
    result = compared(
        expected, np.float32([-np.nan, 1, np.nan, np.inf, -0.0, np.inf]), "--floor 1e38"
    )
    assert (result["different"], result["outside"]) == (3, 3)
    assert result["nan"] == {"expected": 2, "actual": 2, "only_one": 2}
    assert result["saturated"] == {"expected": 1, "actual": 2, "only_one": 1}
    assert result["worst"][0] == {"index": [1], "expected": "nan", "actual": 1, "steps": None}


@pytest.mark.parametrize(
    ("convert", "clue"),
    [
        (lambda q: np.trunc(q).clip(-128, 127), "truncation"),
        (lambda q: np.rint(q).astype(int), "saturates"),
        (lambda q: np.roll(np.rint(q).clip(-128, 127), -1), "next element"),
    ],
)
def test_clues(convert, clue):
    q = 60 * normal((20, 50))
    result = compared(np.rint(q).clip(-128, 127).astype(np.int8), convert(q).astype(np.int8))
    assert clue in result["clues"][0]


@pytest.mark.parametrize(
    ("shape", "place", "words"),
    [
        ((64, 256), np.s_[17], ["only row 17"]),
        ((64, 256), np.s_[-1], ["only the last row (63)"]),
        ((64, 256), np.s_[:, :16], ["only the first 16 columns (0 to 15)"]),
        ((64, 256), np.s_[8:16, 32:64], ["only rows 8 to 15", "only columns 32 to 63"]),
        ((64, 256), np.s_[:, 15::16], ["only column 15 of every 16"]),
        ((64, 256), np.s_[[3, 9, 40]], ["only rows 3, 9 and 40"]),
        ((4, 16, 64), np.s_[2:], ["every row from 32 on"]),
        ((4, 16, 64), np.s_[:, -1], ["only the last index (15) of axis 1"]),
        ((1031,), np.s_[1024:], ["only the last 7 elements (1024 to 1030)"]),
        ((4, 4), np.s_[:], ["every element"]),
        ((64, 256), np.s_[3, 4], []),
    ],
)
def test_patterns(shape, place, words):
    marks = np.zeros(shape, bool)
    marks[place] = True
    assert patterns.find(marks) == words


def test_chance_makes_no_pattern_and_hides_none():
    rng = np.random.default_rng(0)
    for share in np.geomspace(1e-4, 0.9, 200):
        assert patterns.find(rng.random((64, 256)) < share) == []
    marks = np.zeros((64, 256), bool)
    marks[:, -7:] = marks[[3, 50], [9, 100]] = True
    assert patterns.find(marks) == ["only the last 7 columns (249 to 255), apart from 2 elsewhere"]


@pytest.mark.parametrize("dtype", [BF16, *map(np.dtype, list(QUANTIZED.values())[2:])], ids=str)
def test_types_that_numpy_saves_without_a_name(dtype):
    values = normal(8, dtype)
    assert compared(values, values, f"--type expected={dtype}", 0)["dtype"] == str(dtype)


@pytest.mark.parametrize("shape", [(), (0, 4)])
def test_scalars_and_empty_tensors(shape):
    assert compared(np.ones(shape, F32), np.ones(shape, F32), "--plot a.svg", 0)["match"]


@pytest.mark.usefixtures("y1")
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("golden.npz y1=short.bin", "7 bytes; 64x1031 int8 takes 65984"),
        (
            "golden.npz x=wide.npy",
            "x is 64x1031 float16 in golden.npz, and 64x1031 float32 in wide.npy",
        ),
        ("golden.npz in.npz", "in.npz lacks y1 and x"),
        ("complex.npy complex.npy", "complex128, which cannot be compared"),
        ("short.bin:e5m2 short.bin:int8", "is 7 float8_e5m2 in short.bin, and 7 int8"),
        ("short.bin short.bin", "has no type or shape"),
        ("golden.npz golden.npz --rate 2", "rate is 2"),
        ("golden.npz golden.npz --floor nan", "floor is nan"),
        ("golden.npz golden.npz --plot diff.bmp", ".png"),
    ],
)
def test_bad_input(arguments, words):
    Path("short.bin").write_bytes(bytes(7))
    np.save("complex.npy", [1j])
    np.save("wide.npy", np.zeros((64, 1031), F32))
    command_fails(f"compare {arguments}", words)


def test_the_plot_of_a_suite_shows_a_wrong_case():
    command("cases exp_segsum_backward -o suite")
    for case in json.loads(Path("suite/manifest.json").read_text())["cases"]:
        (folder := Path("mine", case["name"])).mkdir(parents=True)
        for name, expected in case["expected"].items():
            (folder / f"{name}.bin").write_bytes(
                bytes(Path("suite", expected["file"]).stat().st_size)
            )
    command("compare suite mine --plot diff.png", 1)
    pixels = matplotlib.image.imread("diff.png")
    assert ((pixels[..., 0] > 0.7) & (pixels[..., 1] < 0.2)).sum() > 1000
