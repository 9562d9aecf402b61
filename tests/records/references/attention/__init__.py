"""Attention and its caches, a sequence at a time, with the whole matrix of scores."""
