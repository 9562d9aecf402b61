"""empty_with_format is torch.empty to the device."""

import pytest
import torch
import torch_npu

import foothill


def test_it_is_tagged_and_charged_on_the_device_that_it_names():
    before = torch.npu.memory_allocated(1)
    x = torch_npu.empty_with_format(size=(32, 32), dtype=torch.int8, device="npu:1", acl_format=29)
    assert (str(x.device), torch_npu.get_npu_format(x)) == ("npu:1", 29)
    assert torch.npu.memory_allocated(1) - before == 1024


def test_its_values_are_poison():
    assert torch_npu.empty_with_format([2, 3]).isnan().all()


def test_the_cpu_is_refused():
    with pytest.raises(foothill.AclError, match="device is cpu"):
        torch_npu.empty_with_format([2, 3], device="cpu")
