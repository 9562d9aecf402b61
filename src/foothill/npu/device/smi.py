"""A small npu-smi. Test suites run `npu-smi info` to learn whether they have a device."""

import sys

from foothill.core.errors import AclError
from foothill.npu.device import options

_USAGE = "it answers `npu-smi info`, alone or with -l, -m, or -t board -i INDEX"


def _row(*cells: object) -> str:
    return "| {:<6}{:<16}| {:<8}| {:>14} |".format(*cells)


def answer(arguments: list[str]) -> list[str]:
    """The lines to print. Like a driver's tool, it ignores ASCEND_RT_VISIBLE_DEVICES."""
    chosen = options.read()
    indices, chip = range(chosen.devices), options.chip().name.removeprefix("Ascend")
    match arguments:
        case ["info"]:
            heading = _row("NPU", "Name", "Health", "Memory (MB)")
            rule = f"+{'-' * (len(heading) - 2)}+"
            rows = [_row(index, chip, "OK", chosen.memory >> 20) for index in indices]
            title = "| npu-smi: foothill's virtual devices".ljust(len(heading) - 1) + "|"
            # Build scripts take the chip from the third field of line 7.
            return [rule, title, rule, heading, _row("ID", "", "", ""), rule, *rows, rule]
        case ["info", "-l"]:
            cards = [f"\n\tNPU ID      : {index}\n\tChip Count  : 1" for index in indices]
            return [f"\tTotal Count : {chosen.devices}", *cards]
        case ["info", "-m"]:
            rows = [f"\t{index:<8}{0:<9}{index:<15}Ascend {chip}" for index in indices]
            return ["\tNPU ID  Chip ID  Chip Logic ID  Chip Name", *rows]
        case ["info", "-t", "board", "-i", index, *rest] if rest in ([], ["-c", "0"]):
            if index not in map(str, indices):
                raise AclError(f"there is no device {index}; the device count is {chosen.devices}")
            return [f"\tNPU ID    : {index}", "\tChip Type : Ascend", f"\tChip Name : {chip}"]
    raise AclError(f"this npu-smi is foothill's; {_USAGE}")


if __name__ == "__main__":
    try:
        print(*answer(sys.argv[1:]), sep="\n")
    except AclError as refusal:
        sys.exit(f"npu-smi: {refusal}")
