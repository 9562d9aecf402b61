"""A module for each operator: its rules, its cached plan and its public function.

In each, `bind` takes views and serves every front door. `prepare` reads the public function's
arguments, for that function and for its reference.
"""
