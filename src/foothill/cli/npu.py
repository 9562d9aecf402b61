"""foothill npu."""

import os
import signal
from typing import Annotated

import typer

from foothill.cli import report_file
from foothill.core.chips import CHIPS
from foothill.core.errors import AclError, listing
from foothill.npu.device import activation, options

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
            help="At a fault, such as a race, or a call that the product refuses: raise, "
            "list it and go on, or just go on.",
            show_default="refuse",
        ),
    ] = None,
    report: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write the findings and missing names there, as JSON."),
    ] = None,
) -> None:
    """Run a command in which PyTorch has a virtual npu device: foothill npu python train.py"""
    # First, so that a run which cannot start leaves no earlier report behind.
    report_path = None if report is None else report_file.cleared(report)
    given = {"product": product, "devices": devices, "memory": memory, "limits": limits}
    if not command or not command[0]:
        raise AclError("npu has no command to run; try `foothill npu python train.py`")
    if command[0].startswith("-"):
        known = listing([f"--{name}" for name in (*given, "report")], "and")
        raise AclError(f"npu has no option {command[0]}; it has {known}")
    if report_path and options.read(given, "--").limits == "off":
        raise AclError("with limits off, --report would find nothing; use `--limits warn`")
    environment = {**os.environ, **activation.variables(given, "--")}
    if report_path:
        environment |= report_file.start(report_path)
    # The command replaces this process, so its status and signals are its own. It would inherit
    # Python's choice to ignore these two.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as failure:
        if report_path:
            report_path.unlink()
        cure = "name a program, such as python"
        if command[0].endswith(".py"):
            cure = f"try `foothill npu python {command[0]}`"
        raise AclError(f"cannot run {command[0]} ({failure.strerror}); {cure}") from None
