"""C and C++ programs, built as a user builds them, and run in an empty environment."""

import ctypes
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import F32, ROOT, normal, run_python
from typer.testing import CliRunner

import foothill
from foothill import acl
from foothill.acl import toolkit
from foothill.cli import app

SOURCES = Path(__file__).parent / "c"
EXAMPLE = ROOT / "examples" / "c_client"
STRICT = ["-Wall", "-Wextra", "-Werror"]
SANITIZE = "-fsanitize=address,undefined"


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def command(*arguments, **options):
    return run(sys.executable, "-m", "foothill", *arguments, **options)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def program(source, *flags):
        path = tmp_path_factory.mktemp("c") / "program"
        flags += (SANITIZE,) * bool(os.environ.get("SANITIZED_TESTS"))
        command("cc", *STRICT, *flags, source, "-pthread", "-o", path)
        return path

    return program


def scenarios(folder):
    return [
        (source.name, name)
        for source in sorted(folder.glob("*.c"))
        for name in re.findall(r"^SCENARIO\((\w+)\)", source.read_text(), re.MULTILINE)
    ]


@pytest.mark.parametrize(("source", "name"), scenarios(SOURCES))
def test_scenario(build, source, name):
    run(build(SOURCES / source), name, env={"PYTHONHOME": "/nowhere"}, cwd="/")


@pytest.mark.parametrize(("source", "name"), scenarios(SOURCES / "with_pytorch"))
def test_composites_in_a_program(build, source, name):
    run(build(SOURCES / "with_pytorch" / source), name, env={"OMP_NUM_THREADS": "2"}, cwd="/")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if "small_stack" in name else pytest.mark.slow)
        for _, name in scenarios(SOURCES / "with_pytorch")
    ],
)
def test_address_sanitizer_blames_none_of_pytorch_on_the_client(build, name):
    program = build(SOURCES / "with_pytorch/composites.c", SANITIZE)
    assert "Sanitizer" not in run(program, name, env={"OMP_NUM_THREADS": "2"}).stderr


def test_without_pytorch_only_a_composite_fails(monkeypatch, tmp_path):
    """A stand-in for PyTorch notes each attempt to import it, and fails as a missing one does."""
    attempt = tmp_path / "attempted"
    (tmp_path / "torch.py").write_text(
        f"open({str(attempt)!r}, 'w').close()\nraise ModuleNotFoundError(name='torch')\n"
    )
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    home = toolkit.home()
    with (home / "python.txt").open("a") as search_path:
        print(tmp_path, file=search_path)
    flags = toolkit.compiler_flags(home) + toolkit.linker_flags(home)
    run("cc", *STRICT, SOURCES / "without_pytorch.c", *flags, "-o", tmp_path / "program")
    assert run(tmp_path / "program", env={}).stdout == "the pages' operators ran\n"
    assert not attempt.exists()
    answer = run(tmp_path / "program", "composite", env={}).stdout
    assert answer.startswith("500000 aclnnMulGetWorkspaceSize: this operator needs PyTorch")
    assert f"`{sys.executable} -m pip install torch`" in answer
    assert attempt.exists()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("process.c", "bare_lives_one_after_another"),
        ("process.c", "bare_threads_race_to_start"),
        ("process.c", "exit_with_work_queued"),
        ("streams.c", "a_failure_waits_for_the_next_synchronisation"),
    ],
)
def test_address_sanitizer_blames_nothing_on_the_client(build, source, name):
    assert "Sanitizer" not in run(build(SOURCES / source, SANITIZE), name, env={}).stderr


def test_address_sanitizer_still_sees_the_clients_own_leak(build, tmp_path):
    source = tmp_path / "leak.c"
    source.write_text(
        '#include <stdlib.h>\n#include "acl/acl.h"\nvoid* volatile kept;\n'
        "int main(void) { aclInit(0); for (int i = 0; i < 9; ++i) kept = malloc(77); }\n"
    )
    assert re.search(r"616 byte\(s\) leaked", run(build(source, SANITIZE), status=1, env={}).stderr)


def test_leaks_are_listed_and_a_tidy_program_is_silent(build):
    program = build(SOURCES / "process.c")
    assert re.findall("leaked (.*)", run(program, "finalize_lists_leaks").stderr) == [
        "2 int arrays",
        "1 stream",
        "100 bytes in 1 device block",
    ]
    assert run(program, "bare_lives_one_after_another").stderr == ""


def test_product_refusal_reaches_standard_error(build):
    done = run(build(EXAMPLE / "quantize.cpp"), status=1, env={"FOOTHILL_PRODUCT": "inference"})
    assert "32 bytes" in done.stderr


def test_cmake_project(tmp_path):
    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
    home = command("config", "--home").stdout.strip()
    run(cmake, "-S", EXAMPLE, "-B", tmp_path, f"-DASCEND_PATH={home}")
    run(cmake, "--build", tmp_path)
    assert run(tmp_path / "quantize", env={}).stdout == "20 40 -40 80\n"


def test_separate_steps(tmp_path):
    command("cc", "-c", EXAMPLE / "quantize.cpp", "-o", tmp_path / "a.o")
    libs = shlex.split(command("config", "--libs").stdout)
    run("c++", tmp_path / "a.o", *libs, "-o", tmp_path / "a")
    assert run(tmp_path / "a", env={}).stdout == "20 40 -40 80\n"


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]])
def test_each_header_stands_alone(language):
    flags = shlex.split(command("config", "--cflags").stdout)
    headers = list((toolkit.home() / "include").glob("*/*.h"))
    assert {header.name for header in headers} == {h.name for h in ROOT.glob("include/*/*.h")}
    for header in headers:
        source = f'#include "{header}"\n'
        run("cc", *flags, *STRICT, "-pedantic", *language, "-fsyntax-only", "-", input=source)


def test_headers_library_and_python_agree():
    home = toolkit.home()
    text = "".join(path.read_text() for path in home.glob("include/acl*/*.h"))
    constants = re.findall(r"(ACL\w+) (?:= )?(-?\d+)", text)
    assert {name: int(value) for name, value in constants} == {
        name: getattr(acl, name) for name in acl.__all__ if name.isupper()
    }
    exported = run("nm", "-D", "--defined-only", home / "lib64/libopapi.so").stdout.split()[2::3]
    declared = re.findall(r"^FOOTHILL_API\s[^(]*?(acl\w+)\(", text, re.MULTILINE)
    functions = {n for n in acl.__all__ if n.startswith("acl")} - {"aclrtPhysicalMemProp"}
    assert set(exported) == set(declared) == functions


def test_ctypes_joins_the_running_python():
    source = f"""
        import ctypes
        runtime = ctypes.CDLL("{toolkit.home()}/lib64/libascendcl.so")
        base = ctypes.CDLL("{toolkit.home()}/lib64/libnnopbase.so")
        stream = ctypes.c_void_p()
        print(runtime.aclInit(None), base.aclrtCreateStream(ctypes.byref(stream)))
        from foothill import acl
        print(acl.aclrtDestroyStream(stream.value), runtime.aclrtDestroyStream(stream))
    """
    assert run_python(source).split() == ["0", "0", "0", "100000"]


def test_float16_helpers_on_every_value_and_tie():
    library = ctypes.CDLL(toolkit.home() / "lib64/libascendcl.so")
    narrow, widen = library.aclFloatToFloat16, library.aclFloat16ToFloat
    narrow.argtypes, narrow.restype = [ctypes.c_float], ctypes.c_uint16
    widen.argtypes, widen.restype = [ctypes.c_uint16], ctypes.c_float
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal([widen(bits) for bits in range(2**16)], values)
    ties = values[:0x7BFF].astype(F32) / 2 + values[1:0x7C00].astype(F32) / 2
    near = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    assert list(map(narrow, near.tolist())) == near.astype(np.float16).view(np.uint16).tolist()
    assert acl.aclFloat16ToFloat(acl.aclFloatToFloat16(0.1)) == widen(narrow(0.1))


def test_a_python_without_a_shared_library(monkeypatch):
    monkeypatch.setattr("find_libpython.find_libpython", lambda: None)
    result = CliRunner().invoke(app, ["cc", "prog.cpp"])
    assert result.exit_code == 2
    assert "no shared library" in result.output
    assert "install libpython3" in result.output


def test_a_read_only_environment_and_a_stale_home(build, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "prefix", os.devnull)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "dätä folder"))
    home, program = toolkit.home(), tmp_path / "program"
    flags = toolkit.compiler_flags(home) + toolkit.linker_flags(home)
    run("c++", EXAMPLE / "quantize.cpp", *flags, "-o", program)
    assert run(program, env={}).stdout == "20 40 -40 80\n"
    record = home / "python.txt"
    record.write_text(record.read_text().replace("libpython", "libgone"))
    assert "foothill config --home" in run(program, status=1, env={}).stderr


@pytest.mark.parametrize("flags", [("-std=c++11",), ("-O3", "-ffast-math")])
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_simt_normf(build, flags, size):
    a = normal(9000) * np.float32(size)
    a[[8000, 8500]] = np.nan, -np.inf
    done = subprocess.run(
        [build(SOURCES / "simt.cpp", *flags)], input=a.tobytes(), capture_output=True
    )
    assert done.returncode == 0
    assert b"1024" in done.stderr
    exact = foothill.reference.normf(np.arange(-1, 9001), a, rounded=False)
    np.testing.assert_allclose(np.frombuffer(done.stdout, F32), exact, rtol=2**-23.9)


def test_the_homes_npu_smi_names_the_chip_where_build_scripts_look():
    lines = run(toolkit.home() / "bin/npu-smi", "info", env={}).stdout.splitlines()
    assert lines[6].split()[2] == "910B3"
    assert len(lines) == 8  # one device
