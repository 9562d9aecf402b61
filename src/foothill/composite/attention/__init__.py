"""Attention for training and for serving, and the caches that serving writes."""
