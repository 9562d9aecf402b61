"""A suite on disk: a manifest, and for each case a folder of inputs and one of expected values."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foothill import __version__
from foothill.catalog.recipe import NO_PAGE, Draws, Recipe
from foothill.catalog.tolerance import EXACT
from foothill.core import products
from foothill.core.errors import AclError
from foothill.golden import operators, spelling, stored
from foothill.golden.files import raw_files, safely
from foothill.golden.operators import GoldenOperator
from foothill.golden.stored import Stored

MANIFEST = "manifest.json"
INPUTS, EXPECTED = "inputs", "expected"

# The first release's manifests list this as a reading, although the page's formula says it.
_ON_THE_PAGE = "input i is the sum of the outputs from ceil(i * scale) up to the next input's first"


class Case(NamedTuple):
    name: str
    readings: list[str]
    outputs: list[str]

    @property
    def has_page(self) -> bool:
        return NO_PAGE not in self.readings

    def has_output(self, name: str) -> bool:
        return spelling.key(name) in map(spelling.key, self.outputs)


def _write_case(operator: GoldenOperator, recipe: Recipe, folder: Path) -> dict[str, Any]:
    given = {name: value for name, value in recipe.arguments.items() if value is not None}
    inputs = {k: stored.of_array(v) for k, v in given.items() if isinstance(v, np.ndarray)}
    outputs = operators.evaluate(operator, given, by_reference=True, case=recipe.name)
    if recipe.is_exact:
        outputs = {name: replace(output, tolerance=EXACT) for name, output in outputs.items()}
    entry: dict[str, Any] = {
        "name": recipe.name,
        "follows": "reading" if recipe.readings else "page",
        "readings": list(recipe.readings),
        "attributes": {name: value for name, value in given.items() if name not in inputs},
    }
    for part, tensors in [(INPUTS, inputs), (EXPECTED, outputs)]:
        attributes = entry["attributes"] if part == INPUTS else None
        raw_files.write_folder(folder / recipe.name / part, tensors, attributes)
        entry[part] = {
            name: {"file": f"{recipe.name}/{part}/{name}.bin", **tensor.describe()}
            for name, tensor in tensors.items()
        }
    return entry


def _written_files(folder: Path) -> set[Path]:
    parts = [folder / case.name / part for case in read(folder) for part in (INPUTS, EXPECTED)]
    manifest = (
        {folder / MANIFEST} if stored.is_unedited((folder / MANIFEST).read_bytes()) else set()
    )
    return manifest.union(*(raw_files.written_files(p) for p in parts if p.exists()))


def write(
    operator: GoldenOperator, seed: int, folder: Path, rounding: str | None = None
) -> list[Case]:
    """Writes the operator's suite for the current product."""
    product, settings = products.current(), {}
    page = operator.record.operator.page
    if page and (objection := products.objection(product, page)):
        raise AclError(objection)
    if rounding is not None:
        if "rounding" not in operator.arguments():
            raise AclError(f"--rounding is given, but {operator.name} has only one way to round")
        settings["rounding"] = spelling.find("--rounding", rounding, ("fused", "stepwise"))

    def write_draft(draft: Path) -> None:
        recipes = operator.golden.cases(Draws(seed), **settings)
        cases = [_write_case(operator, recipe, draft) for recipe in recipes]
        about = {"operator": operator.name, "product": product and product.name, "seed": seed}
        manifest = {"foothill": __version__, **about, **settings, "cases": cases}
        (draft / MANIFEST).write_text(stored.as_sealed_json(manifest))

    safely.write_folder(folder, write_draft, _written_files)
    return read(folder)


def is_suite(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def _manifest(folder: Path) -> dict[str, Any]:
    with safely.reading(folder / MANIFEST):
        return stored.from_json((folder / MANIFEST).read_bytes())


def _case(entry: Mapping[str, Any]) -> Case:
    readings = [str(reading) for reading in entry["readings"] if reading != _ON_THE_PAGE]
    return Case(stored.plain_name(entry["name"]), readings, list(map(str, entry[EXPECTED])))


def read(folder: Path) -> list[Case]:
    with safely.reading(folder / MANIFEST):
        return list(map(_case, _manifest(folder)["cases"]))


def with_fresh_tolerance(name: str, tensor: Stored, folder: Path) -> Stored:
    """Format 1 lacks each element's leeway, but a case of a suite has the inputs that it needs.

    `folder` holds the tensor. If it is not in a whole case, the recorded tolerance stays.
    """
    case = folder.absolute().parent
    if not tensor.floors or tensor.tolerance == EXACT or folder.absolute().name != EXPECTED:
        return tensor
    with suppress(AclError), safely.reading(case), products.product(None):
        operator = operators.named(_manifest(case.parent)["operator"])
        inputs = raw_files.read_folder(case / INPUTS)
        if all(inputs[held].is_as_written() for held in inputs.recorded):
            arguments = operators.gather(operator, [inputs], [])
            name = spelling.find("the output", name, operator.outputs)
            return operators.with_tolerance(operator, name, tensor, arguments, case.name)
    return tensor


def check_made_alike(folder: Path, other: Path) -> None:
    """A manifest among the results may be the test harness's own, and is then ignored."""
    ours, theirs = {"rounding": "fused", **_manifest(folder)}, {}
    with suppress(AclError):
        theirs = {"rounding": "fused", **_manifest(other)}
    for key in ("operator", "product", "seed", "rounding") if "foothill" in theirs else ():
        if (one := ours.get(key)) != (another := theirs.get(key)):
            raise AclError(f"the {key} is {one} in {folder}, and {another} in {other}")
