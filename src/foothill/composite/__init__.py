"""Formulas in PyTorch, each with its rule and its limits. declaration.py shows how one is written.

Both doors lead here: foothill.npu gives a formula its torch_npu schema, and foothill.acl gives it
its aclnn signature. Arguments have the names that torch_npu gives them.
"""
