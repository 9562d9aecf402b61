"""It holds only `platform`."""
