"""Sampling."""

RECORDS = []
