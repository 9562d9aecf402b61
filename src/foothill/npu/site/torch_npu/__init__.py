"""foothill's torch_npu. Importing it gives PyTorch the virtual npu device.

It can be imported only under `foothill npu`, or after `foothill.npu.enable()`.
"""

import importlib.util
import sys


def _autoload() -> None:
    """PyTorch's entry point. Importing this module does the work.

    It is defined first, since `import torch_npu` imports torch, which then looks for it.
    """


def _apply_all_patches() -> None:
    """Programs call it to change PyTorch again, but importing this module has done all of that."""


# A failure ends the program with one line. Libraries catch other exceptions from this import, and
# would go on silently without the device.
if importlib.util.find_spec("foothill") is None:
    sys.exit(f"foothill: {sys.executable} cannot import foothill; install it for that Python too")

import torch

import foothill_startup
from foothill.core.errors import AclError
from foothill.npu.device import build, registration

from . import _C, _calls, contrib, multiprocessing, npu, optim, profiler, testing, utils

try:
    registration.start(npu)
except AclError as refusal:
    sys.exit(f"foothill: {refusal}")
foothill_startup.install()  # for the metadata, if only PYTHONPATH led here
npu._attach()
_calls.attach(sys.modules[__name__])

__version__ = build.pytorch().release
