"""`foothill npu --report`."""

import json
import os
import re
import signal
import sys
import textwrap
from pathlib import Path

import pytest
from commands import command_fails, in_a_fresh_folder  # noqa: F401
from launching import foothill_npu, run
from support import ROOT

from foothill.cli import report_file
from foothill.npu.device import activation
from foothill_startup import report

REPORT = Path("report.json")
OLD = report.empty("2001-01-01T00:00:00+00:00")

MISTAKES = """
import torch

def race():
    x = torch.ones(4, device="npu")
    with torch.npu.stream(torch.npu.Stream()):
        x * 2
    torch.npu.synchronize()

def complex_index():
    torch.ones(2, dtype=torch.complex64, device="npu")[[0]]
"""
RACE = "two streams race for a tensor"
COMPLEX_INDEX = "indexing, torch.gather: the tensor must not be complex"


def report_of(*command, **options):
    Path("mistakes.py").write_text(MISTAKES)
    foothill_npu("--report", REPORT, *command, **options, PYTEST_CURRENT_TEST="")
    return json.loads(REPORT.read_text())


def python(program):
    Path("program.py").write_text(textwrap.dedent(program))
    return sys.executable, "program.py"


def columns(entries, *keys):
    return sorted((tuple(entry[key] for key in keys) for entry in entries), key=str)


def without_pytorch(program, **options):
    """Saves the seconds that the command and the device take to start."""
    environment = activation.variables({}) | report_file.start(REPORT.absolute())
    program = f"from foothill_startup.usage import note_missing\n{textwrap.dedent(program)}"
    return run(*python(program), **environment, **options)


def test_a_clean_run_replaces_an_old_report_and_keeps_its_status():
    REPORT.write_text(OLD.replace('"findings": [', '"findings": [{}'))
    found = report_of(*python("import torch; torch.ones(1).npu(); exit(7)"), status=7)
    assert found.pop("started") not in OLD
    assert found == {"format": 1, "findings": [], "warnings": [], "missing": []}
    assert sorted(os.listdir()) == ["mistakes.py", "program.py", "report.json"]


def test_the_manuals_example():
    page = (ROOT / "docs/reference/report.md").read_text()
    program, shown = re.search(r"```python\n(.*?)```\s*```json\n(.*?)```", page, re.S).groups()
    Path("test_port.py").write_text(program)
    report_of(sys.executable, "-m", "pytest", status=1)
    found = json.loads(REPORT.read_text().replace(os.getcwd(), "/project"))
    assert found | {"started": None} == json.loads(shown) | {"started": None}


def test_every_process_is_heard_though_it_is_killed():
    program = """
        import contextlib, os, signal, torch, mistakes

        def work(rank, mode):
            os.environ.update(RANK=rank, FOOTHILL_NPU_LIMITS=mode)
            for mistake in [mistakes.race, mistakes.complex_index] * 3:
                with contextlib.suppress(RuntimeError):
                    mistake()

        os.chdir("/")
        if os.fork() == 0:
            work("1", "warn")
            os.kill(os.getpid(), signal.SIGKILL)
        os.wait()
        work("0", "refuse")
        torch.empty(4, device="npu").sum().item()
        os.kill(os.getpid(), signal.SIGTERM)
    """
    found = report_of(*python(program), status=-signal.SIGTERM)
    assert columns(found["findings"], "kind", "title", "rank", "raised", "test") == [
        ("fault", RACE, 0, True, None),
        ("fault", RACE, 1, False, None),
        ("limit", COMPLEX_INDEX, 0, True, None),
        ("limit", COMPLEX_INDEX, 1, False, None),
    ]
    places = [entry["place"] for entry in found["findings"]]
    assert set(columns(places, "function", "line")) == {("race", 7), ("complex_index", 11)}
    (warning,) = found["warnings"]
    assert "poison" in warning["title"]


def test_ranks_that_disagree():
    program = """
        import contextlib, os, torch, torch.distributed as dist

        rank = int(os.fork() == 0)
        dist.init_process_group("hccl", f"file://{os.getcwd()}/ranks", rank=rank, world_size=2)
        with contextlib.suppress(RuntimeError):
            dist.all_reduce(torch.ones(4 + rank, device="npu"))
        os._exit(0 if rank else os.wait()[1])
    """
    found = report_of(*python(program), GLOO_SOCKET_IFNAME="lo")
    expected = [("two ranks disagree about a collective", True)]
    assert columns(found["findings"], "title", "raised") == expected


SUITE = """
import multiprocessing, os, pytest, torch, mistakes
from unittest import mock

hasattr(torch.npu, "absent")

@pytest.fixture(scope="session")
def worker():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        yield pool

def test_that_starts_the_worker(worker):
    pass

@pytest.mark.parametrize("name", ["a b (c)", "d"])
def test_in_the_worker(worker, name):
    worker.apply(mistakes.race)

def test_among_mocks(worker):
    with mock.patch.dict(os.environ, FOOTHILL_NPU_LIMITS="warn", clear=True):
        with mock.patch("builtins.open", mock.mock_open()):
            mistakes.complex_index()
"""


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_each_finding_belongs_to_its_test(workers):
    Path("test_a.py").write_text(SUITE)
    found = report_of("--limits", "warn", sys.executable, "-m", "pytest", "-n", workers)
    assert columns(found["findings"], "test", "title") == [
        ("test_a.py::test_among_mocks", COMPLEX_INDEX),
        ("test_a.py::test_in_the_worker[a b (c)]", RACE),
        ("test_a.py::test_in_the_worker[d]", RACE),
    ]
    assert found["missing"] == [{"name": "torch.npu.absent", "test": "test_a.py", "rank": None}]


@pytest.mark.parametrize("options", [["-n", "2"], ["-p", "no:foothill"]], ids=" ".join)
def test_the_names_of_tests_under_xdist_and_without_the_plugin(options):
    Path("test_a.py").write_text(
        "import pytest, foothill_startup.usage\n"
        "@pytest.mark.parametrize('n', range(8))\n"
        "def test(n): foothill_startup.usage.note_missing(f'name{n % 3}')"
    )
    without_pytorch(f"import pytest; exit(pytest.main({options}))")
    expected = [(f"test_a.py::test[{n}]", f"name{n % 3}") for n in range(8)]
    assert columns(json.loads(REPORT.read_text())["missing"], "test", "name") == expected


def test_processes_and_threads_that_write_at_once_lose_nothing():
    without_pytorch("""
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor

        def work(process):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(note_missing, [f'{process} "é\\n ]{n}' for n in range(100)]))
            note_missing("shared")

        with multiprocessing.get_context("fork").Pool(4) as pool:
            pool.map(work, range(4))
    """)
    names = [entry["name"] for entry in json.loads(REPORT.read_text())["missing"]]
    assert len(names) == len(set(names)) == 401


def test_a_run_that_never_used_the_device_has_a_warning():
    without_pytorch("import sys; sys.modules['torch'] = sys")
    assert columns(json.loads(REPORT.read_text())["warnings"], "kind") == [("unused device",)]


def test_a_report_that_would_lack_an_entry_is_removed():
    Path(".report.json.draft").mkdir()
    assert "cannot add to the report" in without_pytorch("note_missing('a')").stderr
    assert not REPORT.exists()


def test_another_runs_report_is_left_alone():
    done = without_pytorch(f"open('report.json', 'w').write({OLD!r}); note_missing('a')")
    assert "another run or program has overwritten it" in done.stderr
    assert REPORT.read_text() == OLD


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("''", "it must name a file"),
        ("--limits", "it must name a file"),
        ("new/", "it must name a file"),
        (".", "is not a file"),
        ("pipe", "is not a file"),
        ("absent/report.json", "no such file or directory"),
        ("train.py/report.json", "not a directory"),
        ("train.py", "is not a report, and would be lost"),
    ],
)
def test_a_bad_file_is_refused_before_the_program_starts(name, words, monkeypatch):
    monkeypatch.setattr(os, "execvpe", lambda *_: pytest.fail("the program has started"))
    os.mkfifo("pipe")
    Path("train.py").write_text("pass")
    command_fails(f"npu --report {name} true", words)
    assert sorted(os.listdir()) == ["pipe", "train.py"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--devices 0 true", "--devices"),
        ("--limits off true", "find nothing"),
        ("absent", "absent"),
    ],
)
def test_a_run_that_cannot_start_leaves_no_report(arguments, words):
    REPORT.write_text(OLD)
    assert words in foothill_npu("--report", REPORT, *arguments.split(), status=2).stderr
    assert not REPORT.exists()
