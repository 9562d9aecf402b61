"""torch_npu's package metadata. Its entry point makes `import torch` load the device."""

import importlib.metadata
import os
import re
from pathlib import Path

from foothill_startup import SITE


class TorchNpu(importlib.metadata.Distribution):
    """It is made on demand, since torch_npu's version follows PyTorch's."""

    def read_text(self, filename: str) -> str | None:
        if filename == "METADATA":
            return (
                f"Metadata-Version: 2.1\nName: torch_npu\nVersion: {_pytorch_release()}\n"
                "Summary: foothill's virtual npu device, which is not Huawei's package\n"
            )
        return {
            "entry_points.txt": "[torch.backends]\ntorch_npu = torch_npu:_autoload\n",
            "top_level.txt": "torch_npu\n",
        }.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(SITE, path)


def _pytorch_release() -> str:
    try:
        return ".".join(re.findall(r"[0-9]+", importlib.metadata.version("torch"))[:3])
    except importlib.metadata.PackageNotFoundError:
        return "0"
