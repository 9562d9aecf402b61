"""foothill cc and foothill config."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from foothill.acl import toolkit
from foothill.cli import output
from foothill.core.errors import AclError

_WITHOUT_LINKING = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"}
_CPP_SUFFIXES = {".cpp", ".cc", ".cxx", ".c++", ".C"}


def compiler_command(is_c: bool) -> tuple[str, list[str]]:
    """The variable that chooses the compiler, and the command."""
    variable, default = ("CC", "cc") if is_c else ("CXX", "c++")
    return variable, shlex.split(os.environ.get(variable, "")) or [default]


def cc(context: typer.Context) -> None:
    """Compile and link a C or C++ program against foothill: foothill cc prog.cpp -o prog

    Every argument goes to the compiler, which is $CXX, or $CC if all sources are C.
    """
    arguments = context.args
    if not arguments:
        raise AclError("cc has no arguments; try `foothill cc prog.cpp -o prog`")
    if not toolkit.python_library():
        raise AclError(toolkit.NO_SHARED_PYTHON)
    suffixes, home = {Path(argument).suffix for argument in arguments}, toolkit.home()
    is_c = ".c" in suffixes and not suffixes & _CPP_SUFFIXES
    variable, command = compiler_command(is_c)
    command += [*toolkit.compiler_flags(home), *arguments]
    has_input = any(argument == "-" or not argument.startswith("-") for argument in arguments)
    if has_input and not _WITHOUT_LINKING.intersection(arguments):
        command += toolkit.linker_flags(home)
    try:
        os.execvp(command[0], command)
    except OSError as failure:
        message = f"cannot run {command[0]} ({failure.strerror}); install it, or set {variable}"
        raise AclError(message) from None


def config(
    cflags: Annotated[bool, typer.Option("--cflags", help="The compiler's flags.")] = False,
    libs: Annotated[bool, typer.Option("--libs", help="The linker's flags.")] = False,
    home: Annotated[
        bool, typer.Option("--home", help="A folder with include/ and lib64/.")
    ] = False,
) -> None:
    """Print what another build system needs in order to use foothill's C interface."""
    if home == (cflags or libs):
        raise AclError("config needs either --home, or one or both of --cflags and --libs")
    folder = toolkit.home()
    # Only a warning: the libraries still serve a Python that loads them with ctypes.
    if not toolkit.python_library():
        output.warn(toolkit.NO_SHARED_PYTHON)
    flags = toolkit.compiler_flags(folder) * cflags + toolkit.linker_flags(folder) * libs
    output.say_verbatim(str(folder) if home else shlex.join(flags))
