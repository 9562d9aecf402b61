"""Other projects' own Ascend code, unmodified. `make test-callers` installs them, and runs these.

Each program runs in a process of its own, since their patches cannot be undone.
"""

collect_ignore = ["programs"]
