"""Runs Triton kernels on npu tensors, in Triton's interpreter. No other launch is changed.

patches.py      every change to Triton; foothill_startup applies them when Triton is imported
versions.py     the releases of Triton that those changes fit
driver.py       what a program learns from Triton about the device
launching.py    one launch, as the device's checks and its graphs see it
language.py     runs a kernel's Python as the compiler would read it; rewriting.py prepares it
builder.py      the arithmetic, on the arrays of values.py
memory.py       which bytes a launch touches
extension.py    Ascend's additions to the language, with libdevice.py
"""
