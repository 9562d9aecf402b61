"""Runs the Triton back end on copies of CPU operands in a device's memory."""

import numpy as np
import torch

from foothill.backends import DynamicOperands, RowOperands, triton
from foothill.core.tensor import Spec, View


def _through(device, specs, launch):
    def mirrored(*addresses):
        moved, buffers = list(addresses), []
        for index, (spec, address) in enumerate(zip(specs, addresses, strict=False)):
            if spec and spec.size == 0:
                moved[index] = 0
            elif spec and spec.dtype != "number":
                low, high = spec.extent()
                host = View(
                    Spec("bytes", "uint8", (high - low,), (1,)), address + low, None
                ).numpy()
                # The same alignment, as near as the device allows.
                shift = (address + low) % 16 // spec.itemsize * spec.itemsize
                copy = torch.tensor(np.pad(host, (shift, 0)), device=device)[shift:]
                moved[index] = copy.data_ptr() - low
                buffers.append((host, host.copy(), copy))
        launch(*moved)
        for host, before, copy in buffers:
            after = copy.cpu().numpy()
            if (changed := after != before).any():
                host[changed] = after[changed]

    return mirrored


def install(patch, device):
    def moved(value):
        if isinstance(value, Spec):
            return value._replace(device=device)
        if isinstance(value, RowOperands | DynamicOperands):
            return value._make(map(moved, value))
        return list(map(moved, value)) if isinstance(value, list) else value

    def wrap(make):
        def planned(*args, **kwargs):
            first = args[0] if isinstance(args[0], Spec) else args[0][0]
            if first.device != "cpu":
                return make(*args, **kwargs)
            launch = make(*map(moved, args), **kwargs)
            return launch._replace(run=_through(device, launch.operands, launch.run))

        return planned

    for name in triton.__all__:
        patch.setattr(triton, name, wrap(getattr(triton, name)))
    patch.setattr(triton, "check_device", lambda device: None)
