"""Calls that compute and communicate in one kernel."""
