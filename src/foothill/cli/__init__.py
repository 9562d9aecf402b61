"""The `foothill` command."""

import typer

from foothill.cli.bench import bench

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(bench)


@app.callback()
def main() -> None:
    """Ascend's aclnn operators, fast, with no Ascend device."""
