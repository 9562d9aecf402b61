"""Registering the device cannot be undone, so its tests run in other processes.

Those in on_device/ share one. To run them directly:

    foothill npu pytest --confcutdir tests/npu/device/on_device tests/npu/device/on_device
"""

collect_ignore = ["on_device", "programs"]
