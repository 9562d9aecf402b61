"""torch_npu.atb. _calls.py puts its calls here, when the first one is looked up."""
