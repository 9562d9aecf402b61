"""The PyTorch door: how the schemas in ../schemas become operators and functions.

overload       one schema and its composite: the checks, the limits and the kernel
registration   the operator in torch.ops, and the function of the torch_npu module
keywords       what that function accepts besides
autograd       the backward pass, or its refusal
sharded        DTensors
in_place       tracing a call that returns what it writes
packets        finding an operator behind a test suite's mocks
table          every call, by name
"""
