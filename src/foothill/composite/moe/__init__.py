"""A mixture of experts: choosing experts, sending tokens to them and bringing them back."""
