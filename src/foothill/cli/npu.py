"""foothill npu."""

import os
import signal
from typing import Annotated

import typer

from foothill.core.chips import CHIPS
from foothill.core.errors import AclError, listing
from foothill.npu.device import activation

# Options after the command's name are the command's own.
CONTEXT = {"allow_interspersed_args": False, "ignore_unknown_options": True}


def npu(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="COMMAND...", help="What to run.")
    ] = None,
    product: Annotated[
        str | None, typer.Option(help=f"{listing(CHIPS)}.", show_default="a2")
    ] = None,
    devices: Annotated[
        str | None, typer.Option(metavar="COUNT", help="How many devices.", show_default="8")
    ] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Each device's memory.", show_default="64G")
    ] = None,
    limits: Annotated[
        str | None,
        typer.Option(
            metavar="refuse|warn|off",
            help="For a call that the product refuses: raise, list it at exit, or just compute.",
            show_default="refuse",
        ),
    ] = None,
) -> None:
    """Run a command in which PyTorch has a virtual npu device: foothill npu python train.py"""
    given = {"product": product, "devices": devices, "memory": memory, "limits": limits}
    if not command or not command[0]:
        raise AclError("npu has no command to run; try `foothill npu python train.py`")
    if command[0].startswith("-"):
        known = listing([f"--{name}" for name in given], "and")
        raise AclError(f"npu has no option {command[0]}; it has {known}")
    environment = {**os.environ, **activation.variables(given, "--")}
    # The command replaces this process, so its status and signals are its own. It would inherit
    # Python's choice to ignore these two.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as failure:
        message = f"cannot run {command[0]} ({failure.strerror}); name a program, such as python"
        raise AclError(message) from None
