"""The `foothill` command."""

import typer

from foothill.cli.bench import bench
from foothill.cli.build import cc, config

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(bench)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(cc)
app.command()(config)


@app.callback()
def main() -> None:
    """Ascend's aclnn operators, fast, with no Ascend device."""
