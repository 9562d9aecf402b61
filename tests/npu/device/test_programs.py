"""Programs that need the device, each in a process of its own."""

import os
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from launching import ON_DEVICE, foothill_npu, python_on_device, run, run_with_a_model
from support import thorough

HERE = Path(__file__).parent


def test_on_device():
    folder = HERE / "on_device"
    pytest_there = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--confcutdir", folder, folder]
    foothill_npu("--memory", "512M", sys.executable, *pytest_there)


def test_every_call_on_device():
    """CI leaves tracing to the same tests on host tensors."""
    tests = HERE.parent / "calls/test_every_call.py"
    chosen = thorough("", "not (opcheck or node or views or cpu_kernels)")
    foothill_npu(
        sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests, "-k", chosen
    )


@pytest.mark.parametrize("ranks", thorough([2, 3], [2]))
def test_ranks(ranks, tmp_path):
    # torchrun's own store would listen on every interface, so its agent meets through a file too.
    done = python_on_device(
        *["-m", "torch.distributed.run", "--nproc-per-node", ranks, "--local-addr", "127.0.0.1"],
        *["--rdzv-backend", "c10d", "--rdzv-conf", "store_type=file"],
        *["--rdzv-endpoint", tmp_path / "agents", "--rdzv-id", "test"],
        *[HERE / "programs/ranks.py", tmp_path / "ranks"],
        GLOO_SOCKET_IFNAME="lo",
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1,
    )
    assert done.stdout.count("passed") == ranks


def two_ranks(scenario, tmp_path, statuses=(0, 0)):
    def start(rank, status):
        program = HERE / "programs/communication.py"
        return python_on_device(
            program, tmp_path / "ranks", scenario, status=status, RANK=rank, GLOO_SOCKET_IFNAME="lo"
        )

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(start, range(2), statuses))


def test_sends_receives_and_collectives_behave_alike(tmp_path):
    assert not any("foothill:" in done.stderr for done in two_ranks("alike", tmp_path))


def test_a_lost_peer_is_an_error(tmp_path):
    survivor, _ = two_ranks("lost_peer", tmp_path, statuses=(1, 0))
    assert survivor.stdout.endswith("every error was raised\n")  # some versions of gloo print too
    assert "hccl work that nobody waited for has failed" in survivor.stderr


def test_faults_limits_and_graphs_of_collectives(tmp_path):
    python_on_device(HERE / "programs/faulty_ranks.py", tmp_path / "ranks")


@pytest.mark.parametrize("ranks", thorough([2, 4], [2]))
def test_calls_that_communicate(ranks, tmp_path):
    python_on_device(HERE / "programs/fused_ranks.py", tmp_path / "ranks", ranks)


def test_calls_that_communicate_on_the_host(tmp_path):
    run(sys.executable, HERE / "programs/fused_ranks.py", tmp_path / "ranks", 2)


def test_a_group_that_is_made_again_does_not_find_the_old_one_s_calls():
    program = """
        import torch, torch.distributed as dist
        from foothill.npu.device import agreement

        store, keys = dist.HashStore(), set()
        for _ in range(2):
            dist.init_process_group("hccl", store=store, rank=0, world_size=1)
            keys.add(agreement.of(dist.group.WORLD).verdict_key)
            dist.destroy_process_group()
        assert len(keys) == 2
    """
    python_on_device("-c", textwrap.dedent(program), GLOO_SOCKET_IFNAME="lo")


def test_starting_and_forking():
    python_on_device(HERE / "programs/starting.py")


def test_tensors_are_shared_with_other_processes():
    python_on_device(HERE / "programs/sharing.py")


def test_the_host_pays_only_for_memory_that_is_written():
    python_on_device(HERE / "programs/host_memory.py", FOOTHILL_NPU_MEMORY="1T")


def test_a_limit_is_printed_before_a_signal_ends_the_process():
    program = """
        import os, signal, torch
        for _ in range(2):
            torch.ones(1, dtype=torch.float64).npu().repeat_interleave(2)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    done = python_on_device("-c", textwrap.dedent(program), status=-9, FOOTHILL_NPU_LIMITS="warn")
    (line,) = done.stderr.splitlines()
    assert line.startswith("foothill: <string>:4 in <module>: torch.repeat_interleave")


def test_the_device_is_there_whatever_the_paths_are(tmp_path):
    """A mock that comes first on the path is hidden, as Huawei's package would be."""
    (tmp_path / "torch_npu.py").write_text("raise ImportError")
    program = """
        import importlib.metadata, importlib.util, subprocess, sys

        assert not {"foothill", "numpy", "torch"} & sys.modules.keys()
        assert importlib.util.find_spec("torch_npu")
        version = importlib.metadata.version("torch-npu")
        subprocess.run(["npu-smi", "info"], check=True)
        import torch

        assert torch.npu.is_available() and torch.__version__.startswith(version)
    """
    changed = "env", f"PYTHONPATH={tmp_path}", f"PATH={os.defpath}"
    foothill_npu(*changed, sys.executable, "-c", textwrap.dedent(program))


def test_transfer_to_npu(tmp_path):
    program = HERE / "programs/written_for_cuda.py"
    python_on_device(
        program, tmp_path / "ranks", ASCEND_RT_VISIBLE_DEVICES="3,5", GLOO_SOCKET_IFNAME="lo"
    )


def test_trainer(tmp_path):
    run_with_a_model(*ON_DEVICE, HERE / "programs/trainer.py", tmp_path)


def test_exiting_straight_after_a_backward_pass():
    """Each child is forked before any pass, which saves importing PyTorch, and exits normally."""
    program = f"""
        import os, sys, torch

        for _ in range({thorough(100, 8)}):
            if os.fork() == 0:
                # The device's thread then waits longer for the GIL, as on a busy machine.
                sys.setswitchinterval(1)
                x = torch.ones(4, device="npu:1", requires_grad=True)
                with torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: x):
                    x.sin().sum().backward()
                break
            assert os.wait()[1] == 0
    """
    python_on_device("-c", textwrap.dedent(program))


def test_enable(tmp_path):
    (program := tmp_path / "program.py").write_text(
        textwrap.dedent("""
        import importlib.util, os, subprocess, sys
        import foothill

        assert foothill.npu.enable and "torch" not in sys.modules
        import pytest, torch

        assert importlib.util.find_spec("torch_npu") is None and not hasattr(torch, "npu")
        foothill.torch.install_npu()
        foothill.npu.enable(product="a3", devices=4, memory=2**20)
        os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "0,2,3"
        import torch_npu

        x = torch.ones(1, 2, device="npu:2")
        assert torch_npu.npu_rms_norm(x, x[0])[0].is_npu
        assert torch.npu.device_count() == 3 and torch.npu.mem_get_info()[1] == 2**20
        with pytest.raises(foothill.AclError, match="on already, with devices=4"):
            foothill.npu.enable(devices=2)

        foothill.npu.enable(product="a2", devices=4, limits="warn")
        for _ in range(3):
            x.to(x.device, torch.float64).repeat_interleave(2)
        child = (
            "from foothill.torch import install_npu; import torch; "
            "print(torch.npu.device_count(), torch.ops.npu.npu_rms_norm)"
        )
        subprocess.run([sys.executable, "-c", child], check=True)
        """)
    )
    done = run(sys.executable, program)
    assert done.stdout == "3 npu.npu_rms_norm\n"
    for words in ("violated 1 limit", "diffusers#10428", "program.py:22 in <module> (3 calls)"):
        assert words in done.stderr


def test_enable_says_why_it_cannot():
    program = """
        import os, sys, types
        import pytest, torch, foothill

        def refuses(words):
            before = dict(os.environ), list(sys.path)
            with pytest.raises(foothill.AclError, match=words):
                foothill.npu.enable(devices=2)
            assert before == (dict(os.environ), sys.path)

        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "torch_npu", types.SimpleNamespace(__file__="/opt/a.py"))
            refuses("another torch_npu is loaded already, from /opt/a.py")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "npu", object(), raising=False)
            refuses("torch.npu exists already")
        torch.ones(1, requires_grad=True).backward()
        refuses("a backward pass has run.*enable.. first")
        torch.utils.rename_privateuse1_backend("other")
        refuses("'other' has taken it")
    """
    run(sys.executable, "-c", textwrap.dedent(program))


def test_a_child_that_cannot_start_the_device_ends_with_one_line():
    program = "try: import torch\nexcept Exception: pass"
    done = foothill_npu("env", "FOOTHILL_NPU_DEVICES=0", sys.executable, "-c", program, status=1)
    (line,) = done.stderr.splitlines()
    assert line.startswith("foothill: FOOTHILL_NPU_DEVICES is '0'")
