"""foothill's sgl_kernel_npu: the kernels that sglang's Ascend code needs, as PyTorch formulas.

It can be imported only under `foothill npu`, or after `foothill.npu.enable()`. Each function means
what sglang's own plain code does in its place. Each computes in float32 and rounds once, and all
but the allocator can be captured in a graph.
"""

from . import _grammar  # noqa: F401
