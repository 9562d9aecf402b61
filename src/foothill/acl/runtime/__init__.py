"""Devices, memory, streams and events, and the checks that catch their misuse."""
