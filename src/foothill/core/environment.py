"""Environment variables that turn something on or off."""

import os

from foothill.core.errors import AclError, describe


def is_on(variable: str, default: bool) -> bool:
    """One that is unset or blank has the default."""
    if (value := os.environ.get(variable, "").strip()) not in ("", "0", "1"):
        raise AclError(f"{variable} is {describe(value)}; it must be 0 or 1")
    return value == "1" if value else default
