"""A suite on disk: a manifest, and for each case a folder of inputs and one of expected values."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import foothill
from foothill import products, reference
from foothill.errors import AclError
from foothill.golden import files, operators, stored, tolerance
from foothill.golden.cases import quant, sums
from foothill.golden.cases.recipe import Data, Recipe
from foothill.golden.files import raw_files, safely
from foothill.golden.operators import Operator
from foothill.products import Page

MANIFEST = "manifest.json"
_INPUTS, _EXPECTED = "inputs", "expected"

_RECIPES: dict[str, Callable[[Data], Iterator[Recipe]]] = {
    "add_rms_norm_quant": lambda data: quant.recipes(products.current() or products.ANY, data),
    "upsample_nearest3d": lambda data: sums.upsample(data, forward=True),
    "upsample_nearest3d_backward": lambda data: sums.upsample(data, forward=False),
    "exp_segsum": lambda data: sums.segsum(data, forward=True),
    "exp_segsum_backward": lambda data: sums.segsum(data, forward=False),
    "normf": sums.normf,
    "norm": sums.norm,
}


class Case(NamedTuple):
    name: str
    readings: list[str]


def _write_case(operator: Operator, recipe: Recipe, folder: Path) -> dict[str, Any]:
    given = {name: value for name, value in recipe.arguments.items() if value is not None}
    inputs = {k: stored.of_array(v) for k, v in given.items() if isinstance(v, np.ndarray)}
    outputs = operators.evaluate(operator, given, reference)
    if recipe.is_exact:
        outputs = {name: replace(each, tolerance=tolerance.EXACT) for name, each in outputs.items()}
    entry: dict[str, Any] = {
        "name": recipe.name,
        "follows": "reading" if recipe.readings else "page",
        "readings": list(recipe.readings),
        "attributes": {name: value for name, value in given.items() if name not in inputs},
    }
    for part, tensors in [(_INPUTS, inputs), (_EXPECTED, outputs)]:
        attributes = entry["attributes"] if part == _INPUTS else None
        raw_files.write_folder(folder / recipe.name / part, tensors, attributes)
        entry[part] = {
            name: {"file": f"{recipe.name}/{part}/{name}.bin", **each.describe()}
            for name, each in tensors.items()
        }
    return entry


def _written_files(folder: Path) -> set[Path]:
    parts = [folder / case.name / part for case in read(folder) for part in (_INPUTS, _EXPECTED)]
    return {folder / MANIFEST}.union(*(raw_files.written_files(p) for p in parts if p.exists()))


def write(operator: Operator, seed: int, folder: Path) -> list[Case]:
    """For the product in force."""
    product = products.current()
    if operator.name == "add_rms_norm_quant":  # the others' first cases meet this refusal
        products.enforce(product, Page.QUANT)
    with safely.writing(folder, _written_files) as draft:
        cases = [_write_case(operator, each, draft) for each in _RECIPES[operator.name](Data(seed))]
        about = {"operator": operator.name, "product": product and product.name, "seed": seed}
        manifest = {"foothill": foothill.__version__, **about, "cases": cases}
        (draft / MANIFEST).write_text(stored.as_json(manifest))
    return read(folder)


def is_suite(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def read(folder: Path) -> list[Case]:
    with safely.reading(folder / MANIFEST):
        entries = stored.from_json((folder / MANIFEST).read_bytes())["cases"]
        return [Case(stored.plain_name(e["name"]), list(map(str, e["readings"]))) for e in entries]


def check_same_inputs(folder: Path, other: Path) -> None:
    """Two suites can be compared only if they were made alike."""
    for key in ("operator", "product", "seed") if is_suite(other) else ():
        values = []
        for path in (folder / MANIFEST, other / MANIFEST):
            with safely.reading(path):
                values.append(stored.from_json(path.read_bytes())[key])
        if values[0] != values[1]:
            raise AclError(f"the {key} is {values[0]} in {folder}, and {values[1]} in {other}")


def expected_values(folder: Path, case: Case) -> Path:
    return folder / case.name / _EXPECTED


def results(folder: Path, case: Case) -> Path | None:
    """A folder or an archive with the case's name. In another suite, its expected values."""
    if not folder.is_dir():
        raise AclError(f"{folder} is not a folder; a suite is compared with a folder of results")
    own = folder / case.name
    has_dumps = own.is_dir() and any(each.is_file() for each in own.iterdir())
    places = [folder / f"{case.name}{suffix}" for suffix in files.ARCHIVE_SUFFIXES]
    places = [*[own] * has_dumps, *places, expected_values(folder, case)]
    return next((place for place in places if place.exists()), None)
