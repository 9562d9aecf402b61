"""foothill info."""

import textwrap
from collections.abc import Iterator
from typing import Any

import foothill
from foothill.acl import toolkit
from foothill.backends.cpu import settings
from foothill.bench.measure import processor
from foothill.catalog import RECORDS
from foothill.cli import abilities, options, output
from foothill.core import products

_PAGES = list(dict.fromkeys(r.operator.page for r in RECORDS.values() if r.operator.page))


def _gpus() -> list[str]:
    if abilities.pytorch_needs() or not abilities.version_of("triton"):
        return []
    import torch

    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def _torch_npu_calls() -> list[str]:
    if abilities.pytorch_needs():
        return []
    from foothill.npu.calls import table

    return table.NAMES


def _facts() -> dict[str, Any]:
    product, gpus = products.current(), _gpus()
    return {
        "version": foothill.__version__,
        "processor": processor(),
        "isa": settings.get_isa(),
        "supported_isas": settings.supported_isas(),
        "threads": foothill.get_num_threads(),
        "torch": abilities.version_of("torch"),
        "triton": abilities.version_of("triton"),
        "compiler": abilities.device_compiler(),
        "python_library": toolkit.python_library(),
        "gpus": gpus,
        "needs": abilities.needs(gpus),
        "torch_npu_calls": _torch_npu_calls(),
        "product": product and product.name,
        "products": {
            name: {"title": product.title, **{page.title: page.verdict(product) for page in _PAGES}}
            for name, product in products.PRODUCTS.items()
        },
    }


def _ability_lines(needs: dict[str, list[str]]) -> Iterator[str]:
    yield "This installation can:"
    for name, title in abilities.TITLES.items():
        yield f"  {'no' if needs[name] else 'yes':4} {title}"
        yield from (f"         needs {need}" for need in needs[name])


def info(as_json: options.Json = False) -> None:
    """Show what this installation can do, and what to install for the rest."""
    facts = _facts()
    if as_json:
        return output.say_json(facts)
    lines = {
        "foothill": facts["version"],
        "processor": facts["processor"],
        "instruction set": f"{facts['isa']}, of {', '.join(facts['supported_isas'])}",
        "threads": facts["threads"],
        "PyTorch": facts["torch"] or "not installed",
        "Triton": facts["triton"] or "not installed",
        "GPUs": ", ".join(facts["gpus"]) or "none found",
        "compiler": facts["compiler"] or "not found",
        "Python library": facts["python_library"] or "not found",
        "product": facts["product"] or "none chosen",
    }
    output.say(*(f"{label:16} {value}" for label, value in lines.items()), "")
    output.say(*_ability_lines(facts["needs"]), "")
    table = output.table("product", "title", *(page.title for page in _PAGES), justify="left")
    for name, row in facts["products"].items():
        table.add_row(name, *row.values())
    output.show(table)
    names = ", ".join(facts["torch_npu_calls"]) or "they need PyTorch"
    output.say(*textwrap.wrap(f"torch_npu calls: {names}", 100))
