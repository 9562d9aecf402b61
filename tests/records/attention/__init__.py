"""Attention and its caches."""

from records.attention import atb, caches, inference, sparse, training

RECORDS = [*training.RECORDS, *inference.RECORDS, *sparse.RECORDS, *atb.RECORDS, *caches.RECORDS]
