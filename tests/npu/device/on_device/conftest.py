import pytest
import torch

# On Intel's processors, PyTorch's first exp can lose half its digits if it runs on two threads.
torch.ones(8).exp()


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    for name in ("FOOTHILL_PRODUCT", "FOOTHILL_NPU_LIMITS"):
        monkeypatch.delenv(name, raising=False)
    torch.manual_seed(0)
    yield
    torch.npu.synchronize(0)
    torch.npu.set_device(0)
