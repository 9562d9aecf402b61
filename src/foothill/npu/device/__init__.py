"""The virtual npu device. docs/reference/npu.md describes it, and csrc/device holds its mechanics.

These modules prepare a process for the device, and import PyTorch only when they must:

    options      the product, the number of devices and their memory
    cache        the per-user folder
    build        compiles the C++ part into that folder
    activation   `enable`, and the environment in which `import torch` finds the device
    smi          the npu-smi command

The others run when the `torch_npu` package, in ../site, is imported. Begin with `registration`.
"""
