"""Optimisers."""

RECORDS = []
