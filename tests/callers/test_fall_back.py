"""mmengine goes on with the CPU, in silence, if anything that it tries of torch_npu fails."""

from launching import python_on_device

PROGRAM = """
import mmengine.device
print(torch.ones(1).to(mmengine.device.get_device()).device)
"""


def test_it_finds_the_device():
    done = python_on_device("-c", f"import torch{PROGRAM}")
    assert done.stdout == "npu:0\n"
    assert "foothill:" not in done.stderr


def test_its_fall_back_is_reported_with_the_missing_name():
    done = python_on_device("-c", f"import torch; del torch.npu.set_compile_mode{PROGRAM}")
    assert done.stdout == "cpu\n"
    line = done.stderr.splitlines()[-1]
    assert "never put a tensor on the npu device" in line
    assert "torch.npu.set_compile_mode" in line
