"""Options that programs set. They tune a device's compiler and layouts, so none has an effect."""

from collections.abc import Mapping
from typing import NoReturn

from .._missing import missing

__all__ = ["set_option"]

_options: dict[str, str] = {}


def set_option(option: Mapping[str, object]) -> None:
    if not isinstance(option, Mapping):
        raise TypeError(f"the options must be a dict, not {type(option).__name__}")
    _options.update({name: str(value) for name, value in option.items()})


def get_option(name: str) -> bytes | None:
    return _options[name].encode() if name in _options else None


def switch(name: str) -> property:
    """An attribute that is true if the option is "enable"."""
    return property(
        lambda _: _options.get(name) == "enable",
        lambda _, is_on: set_option({name: "enable" if is_on else "disable"}),
    )


class _Matmul:
    """torch.npu.matmul."""

    allow_hf32 = switch("ALLOW_MATMUL_HF32")

    def __getattr__(self, name: str) -> NoReturn:
        missing("torch.npu.matmul", name)


matmul = _Matmul()
