"""What Triton tells a program about the device. Libraries choose their Ascend kernels by it."""

import importlib
from typing import Any, NoReturn

from triton.backends.compiler import GPUTarget


def _npu() -> Any:
    return importlib.import_module("torch_npu").npu


class _Utilities:
    def get_device_properties(self, device: Any) -> dict[str, int]:
        properties = _npu().get_device_properties(device)
        return {
            "max_shared_mem": 1,
            "num_aicore": properties.cube_core_num,
            "num_vectorcore": properties.vector_core_num,
        }


class Driver:
    utils = _Utilities()

    def get_current_target(self) -> Any:
        return GPUTarget("npu", _npu().get_device_name(), 0)

    def get_current_device(self) -> int:
        return int(_npu().current_device())

    def set_current_device(self, device: int) -> None:
        _npu().set_device(device)

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("npu", self.get_current_device())

    def get_device_interface(self) -> Any:
        return _npu()

    def get_benchmarker(self) -> NoReturn:
        raise RuntimeError(
            "Triton kernels are interpreted on the virtual npu, so none can be timed"
        )

    get_empty_cache_for_benchmark = get_benchmarker
