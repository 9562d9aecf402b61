"""The line that a program gets if it ends without having used the device."""

import sys
import textwrap

import pytest
from launching import python_on_device, run

from foothill.npu.device import activation
from foothill_startup import usage

LINE = "foothill: this program imported PyTorch, but never put a tensor on the npu device"


def stderr_of(program, **options):
    return python_on_device("-c", textwrap.dedent(program), **options).stderr


def test_a_fall_back_to_the_cpu_is_reported_once_with_what_every_process_missed():
    program = """
        import contextlib, os, sys, torch, torch_npu
        from torch_npu.contrib import transfer_to_npu

        torch.npu.set_device(1)  # This starts the device, but is not work.
        with contextlib.suppress(ImportError):
            import torch_npu.npu.absent
        assert not hasattr(torch.npu, "absent") and not hasattr(torch.npu, "__wrapped__")
        if os.fork() == 0:
            sys.exit(hasattr(torch_npu, "npu_absent"))
        os.wait()
        with contextlib.suppress(ImportError):
            import torch_npu.gone.deeper
        sys.exit(3)
    """
    names = "torch.npu.absent, torch_npu.npu_absent, torch_npu.gone"
    expected = f"{LINE}; it asked for these, which are missing: {names}\n"
    assert stderr_of(program, status=3) == expected


def test_a_launcher_whose_worker_used_the_device_and_was_killed_gets_no_line():
    program = """
        import subprocess, sys

        worker = "import os, torch; torch.ones(1).npu(); os.kill(os.getpid(), 9)"
        assert subprocess.run([sys.executable, "-c", worker]).returncode == -9
        import torch
    """
    assert stderr_of(program) == ""


def test_a_forked_worker_that_only_chooses_a_device_is_no_user():
    program = """
        import multiprocessing, torch

        worker = multiprocessing.get_context("fork").Process(target=torch.npu.set_device, args=[0])
        worker.start()
        worker.join()
        assert worker.exitcode == 0
    """
    assert stderr_of(program) == f"{LINE}\n"


def test_resetting_the_statistics_does_not_hide_the_use():
    program = """
        import torch

        torch.ones(1, device="npu:5")
        torch.npu.reset_peak_memory_stats(5)
        torch.npu.reset_accumulated_memory_stats(5)
    """
    assert stderr_of(program) == ""


def test_a_command_that_never_imports_pytorch_gets_no_line():
    assert stderr_of("import os; os.system('npu-smi info')") == ""


@pytest.mark.slow
def test_a_worker_that_never_loads_the_device_is_reported():
    program = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import torch'])"
    assert stderr_of(program, TORCH_DEVICE_BACKEND_AUTOLOAD=0) == f"{LINE}\n"


def test_a_stale_variable_leads_to_no_other_file(tmp_path):
    (other := tmp_path / "other").touch()
    (link := tmp_path / "3").symlink_to(other)
    program = "import sys; sys.modules['torch'] = sys"
    assert stderr_of(program, **{usage.VARIABLE: f"{link} foothill-0"}) == f"{LINE}\n"
    assert other.read_text() == ""


def test_a_long_list_is_cut_short():
    program = """
        import sys
        from foothill_startup import usage

        sys.modules["torch"] = sys
        for number in range(20):
            usage.note_missing(f"torch_npu.name{number}")
    """
    done = run(sys.executable, "-c", textwrap.dedent(program), **activation.variables({}))
    assert done.stderr.endswith("torch_npu.name11, and 8 more\n")
