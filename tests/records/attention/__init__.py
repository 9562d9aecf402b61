"""Attention and its caches."""

from records.attention import caches, inference, training

RECORDS = [*training.RECORDS, *inference.RECORDS, *caches.RECORDS]
