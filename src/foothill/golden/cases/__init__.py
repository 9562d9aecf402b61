"""Seeded test suites for someone else's kernel."""
