"""Prints the public surface of the installed foothill as JSON. Each release adds a file of it here.

python tests/released/surface.py > tests/released/VERSION.json
"""

import contextlib
import inspect
import io
import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import typer.main

import foothill
from foothill.acl import toolkit
from foothill.cli import app

MODULES = [
    "foothill",
    *(f"foothill.{name}" for name in ("acl", "hifloat8", "npu", "reference", "torch")),
]


def signature(function):
    """Without annotations, which may change."""
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature(bare))


def python_names():
    """Each callable's signature, and each constant's value."""
    npu = foothill.torch.install_npu()
    calls = [name for name in vars(npu) if name.startswith("npu_")]
    holders = [(name, sys.modules[name], sys.modules[name].__all__) for name in MODULES]
    found = {}
    for prefix, holder, names in [*holders, ("torch_npu", npu, calls)]:
        for name in names:
            value = getattr(holder, name)
            if not inspect.ismodule(value):
                found[f"{prefix}.{name}"] = signature(value) if callable(value) else value
            if inspect.isclass(value) and hasattr(value, "forward"):
                found[f"{prefix}.{name}.forward"] = signature(value.forward)
    return found


def flags():
    """Each command's options, and its positional arguments in order."""
    return {
        name: [
            flag if each.param_type_name == "option" else f"argument {index}"
            for index, each in enumerate(command.params)
            for flag in each.opts
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def _key_paths(data, path=""):
    if isinstance(data, list):
        return {found for item in data for found in _key_paths(item, path)}
    if not isinstance(data, dict):
        return {path}
    return {found for key, item in data.items() for found in _key_paths(item, f"{path}.{key}")}


def json_keys():
    def output_of(line):
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            app(line.split())
        return text.getvalue()

    with tempfile.TemporaryDirectory() as folder:
        suite, one, other = (Path(folder, name) for name in ("suite", "one.npy", "other.npy"))
        np.save(one, np.ones(2))
        np.save(other, np.zeros(2))
        output_of(f"cases normf -o {suite}")
        texts = {
            "info": output_of("info --json"),
            "bench": output_of("bench normf --match 2^20 --rounds 1 --json"),
            "compare": output_of(f"compare {one} {other} --json"),
            "compare SUITE": output_of(f"compare {suite} {suite} --json"),
            "manifest.json": (suite / "manifest.json").read_text(),
            "tensors.json": (suite / "tails/expected/tensors.json").read_text(),
        }
    # Another test holds the manual's example to a real report.
    page = Path("docs/reference/report.md").read_text()
    texts["npu --report"] = re.findall(r"```json(.*?)```", page, re.DOTALL)[0]
    return {name: sorted(_key_paths(json.loads(text))) for name, text in texts.items()}


def headers():
    """Each header's functions and macros. Its constants are foothill.acl's."""
    found, include = {}, toolkit.home() / "include"
    for path in sorted(include.glob("*/*.h")):
        text = " ".join(path.read_text().split())
        found[str(path.relative_to(include))] = [
            *re.findall(r"FOOTHILL_API (?!__attribute__)([^;]*\))", text),
            *re.findall(r"#define (__\w+__)", text),
        ]
    return found


def environment_variables():
    """Those in the manual's tables of settings."""
    text = "".join(page.read_text() for page in Path("docs").rglob("*.md"))
    return sorted(set(re.findall(r"\| `(FOOTHILL_[A-Z_]+)` \|", text)))


if __name__ == "__main__":
    parts = python_names, flags, json_keys, headers, environment_variables
    print(json.dumps({part.__name__: part() for part in parts}, indent=1))
