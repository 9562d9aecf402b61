"""What the package's modules say about a name that they lack. Nothing is mocked."""

from typing import NoReturn


def missing(module: str, name: str) -> NoReturn:
    raise AttributeError(f"foothill's virtual npu device does not provide {module}.{name}")
