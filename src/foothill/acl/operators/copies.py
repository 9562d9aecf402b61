"""Operators that only move elements."""

from foothill.acl.composite_phase import aclnn
from foothill.composite import copies

aclnn("aclnnCat(const aclTensorList* tensors, int64_t dim, aclTensor* out)")(copies.cat)
