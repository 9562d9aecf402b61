"""What torch_npu offers, without torch_npu."""
