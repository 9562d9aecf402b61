"""The torch_npu calls in float64 NumPy, for their records. They are not public, and check nothing.

Each takes its call's arguments by name, with arrays for tensors and a type's name for its number.
It returns a `Value` for each tensor that the call returns or, if it works in place, writes.
"""
