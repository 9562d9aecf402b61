"""Linear attention."""

RECORDS = []
