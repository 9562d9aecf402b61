"""Imports run one way, and the tools know the operators only through their records."""

import ast
import graphlib
import re

import pytest
from support import ROOT

from foothill.catalog import RECORDS

# Each may import those to its left. Two that share a place may not import each other.
LAYERS = (
    "_native",
    "core",
    "backends",
    "ops",
    "torch acl hifloat8 reference",
    "npu",
    "catalog",
    "golden bench",
    "cli",
    "__main__",
)
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}

# Both are made inside a function, when it is first needed.
EDGES_BACK = {
    ("foothill.core.hook", "foothill.torch.dispatch"),
    ("foothill.torch", "foothill.npu.stand_in"),
}

MODULES = {
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("src/foothill/**/*.py")
}


def imported_by(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{each.name}" for each in node.names]
            yield from (n if n in MODULES or n.endswith("._native") else node.module for n in names)


GRAPH = {
    module: {n for n in imported_by(module) if n in MODULES and (module, n) not in EDGES_BACK}
    for module in MODULES
}


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(MODULES)


@pytest.mark.parametrize("layer", sorted(RANKS.keys() - {"_native"}))
def test_a_layer_imports_only_those_below_it(layer):
    members = [module for module in GRAPH if module.split(".")[1:2] == [layer]]
    assert members
    for module in members:
        for other in GRAPH[module]:
            # The package itself holds the plain functions, so it is just above their layers.
            package = [*other.split("."), "npu"][1]
            assert package == layer or RANKS[package] < RANKS[layer], f"{module} imports {other}"


def test_the_tools_name_no_operator():
    names = "|".join(rf"[\"'.]{name}[\"'(]" for name in RECORDS)
    for module, path in MODULES.items():
        if module.startswith(("foothill.golden", "foothill.bench", "foothill.cli")):
            assert not re.search(names, path.read_text()), module
            assert not any(each.startswith("foothill.ops") for each in GRAPH[module]), module
