"""The size of a core's unified buffer."""

from foothill.core.chips import CHIPS
from foothill.npu.device import options

# In bytes, by the chip's name. No source gives that of `inference`.
_BUFFER_SIZES = {
    CHIPS[product].name: kibibytes * 1024
    for product, kibibytes in {"a2": 192, "a3": 192, "950": 256}.items()
}
_chosen: str | None = None


def set_current_compile_soc_info(soc_version: str) -> None:
    global _chosen
    _chosen = soc_version


def get_soc_spec(key: str) -> int:
    chip = _chosen or options.chip().name
    if key != "UB_SIZE" or chip not in _BUFFER_SIZES:
        raise ValueError(
            f"foothill's tbe does not know the {key} of {chip}; it has only the UB_SIZE of "
            f"{', '.join(_BUFFER_SIZES)}"
        )
    return _BUFFER_SIZES[chip]
