import sys

import pytest
import torch

import foothill


@pytest.fixture(params=["torch_npu", "torch.ops.npu"])
def npu(request):
    """Each of the two places where a program finds the calls."""
    module = foothill.torch.install_npu()
    yield module if request.param == "torch_npu" else torch.ops.npu
    del sys.modules["torch_npu"]
