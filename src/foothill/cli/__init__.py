"""The `foothill` command."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import foothill
from foothill.cli import npu, output
from foothill.cli.bench import bench
from foothill.cli.build import cc, config
from foothill.cli.cases import cases
from foothill.cli.compare import compare
from foothill.cli.info import info
from foothill.cli.run import run


class _Commands(TyperGroup):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        with output.failures_exit():
            return super().main(*args, **kwargs)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (run, compare, cases, info, bench):
    app.command()(command)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(cc)
app.command()(config)
app.command(context_settings=npu.CONTEXT)(npu.npu)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        output.say(f"foothill {foothill.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Runs code for Huawei Ascend with no Ascend device."""
