"""foothill info."""

import textwrap
from importlib import metadata
from typing import Any

import foothill
from foothill.backends.cpu import settings
from foothill.bench.measure import processor
from foothill.catalog import RECORDS
from foothill.cli import options, output
from foothill.core import products

_PAGES = list(dict.fromkeys(r.operator.page for r in RECORDS.values() if r.operator.page))


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _gpus() -> list[str]:
    if not (_version("triton") and _version("torch")):
        return []
    import torch

    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def _torch_npu_calls() -> list[str]:
    if not _version("torch"):
        return []
    from foothill.npu.calls import table

    return table.NAMES


def _facts() -> dict[str, Any]:
    product = products.current()
    return {
        "version": foothill.__version__,
        "processor": processor(),
        "isa": settings.get_isa(),
        "supported_isas": settings.supported_isas(),
        "threads": foothill.get_num_threads(),
        "torch": _version("torch"),
        "triton": _version("triton"),
        "gpus": _gpus(),
        "torch_npu_calls": _torch_npu_calls(),
        "product": product and product.name,
        "products": {
            name: {"title": product.title, **{page.title: page.verdict(product) for page in _PAGES}}
            for name, product in products.PRODUCTS.items()
        },
    }


def info(as_json: options.Json = False) -> None:
    """Show the instruction set, threads, back ends, products and torch_npu calls."""
    facts = _facts()
    if as_json:
        return output.say_json(facts)
    triton = "triton is not available: it needs the `gpu` extra"
    if facts["triton"] and facts["torch"]:
        triton = f"triton {facts['triton']}, with {', '.join(facts['gpus']) or 'no GPU'}"
    lines = {
        "foothill": facts["version"],
        "processor": facts["processor"],
        "instruction set": f"{facts['isa']}, of {', '.join(facts['supported_isas'])}",
        "threads": facts["threads"],
        "back ends": f"cpu; {triton}",
        "PyTorch": facts["torch"] or "not installed",
        "product": facts["product"] or "none chosen",
    }
    output.say(*(f"{label:16} {value}" for label, value in lines.items()), "")
    table = output.table("product", "title", *(page.title for page in _PAGES), justify="left")
    for name, row in facts["products"].items():
        table.add_row(name, *row.values())
    output.show(table)
    names = ", ".join(facts["torch_npu_calls"]) or "they need PyTorch"
    output.say(*textwrap.wrap(f"torch_npu calls: {names}", 100))
