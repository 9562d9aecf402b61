"""foothill run."""

from pathlib import Path
from typing import Annotated

import typer

from foothill.cli import options, output
from foothill.core.errors import AclError
from foothill.golden import files, leftovers, operators, spelling


def run(
    operator: options.OperatorName,
    inputs: Annotated[
        list[str],
        typer.Argument(
            help="A .npz, .safetensors or .pt file of named tensors, a folder of raw files, "
            "NAME=file.npy, or NAME=file.bin:float16:64x4096."
        ),
    ],
    target: Annotated[
        Path, typer.Option("--output", "-o", help="A .npz or .safetensors file, or a folder.")
    ],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An attribute, such as epsilon=1e-5."),
    ] = None,
    types: options.Types = None,
    product: options.Product = None,
    reference: Annotated[
        bool, typer.Option("--reference", help="Use the slow float64 formulas, not the kernels.")
    ] = False,
) -> None:
    """Compute an operator's golden outputs from files."""
    with options.chosen(product):
        chosen, sources = operators.named(operator), list(map(files.parse, inputs))
        paths = [path for s in sources for path in (s.path, *s.path.glob("*"))]
        for path in (
            candidate
            for candidate in paths
            if candidate.is_symlink() or candidate.parent not in paths
        ):
            if target.exists() and path.resolve().is_relative_to(target.resolve()):
                raise AclError(f"the output, {target}, would replace the input {path}")
        contents = [files.read(source, chosen.names_by_place) for source in sources]
        leftovers.refuse_ignored(
            chosen, contents, operators.names_in_settings(chosen, settings or [])
        )
        archives = [content.tensors for content in contents]
        files.give_types(archives, files.read_types(types or ()))
        arguments = operators.gather(chosen, archives, settings or [])
        results = operators.evaluate(chosen, arguments, by_reference=reference)
        for archive in archives:
            leftovers.refuse_misnamed(chosen, archive, arguments, results)
        kept = files.write(target, results)
    for note in leftovers.notes(chosen, archives):
        output.warn(note)
    made = (f"{k} ({spelling.shape_text(v.array.shape)} {v.dtype})" for k, v in results.items())
    output.say(f"Wrote {', '.join(made)} to {target}")
    if kept:
        output.say(output.kept_file(kept))
