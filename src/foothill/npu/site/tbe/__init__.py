"""The one part of CANN's tbe that Triton kernels use, to size their tiles."""
