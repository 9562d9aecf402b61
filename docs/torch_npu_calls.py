"""Prints torch_npu_calls.md, from the calls' declarations. `make docs` runs it."""

import re

from foothill.core.errors import listing
from foothill.core.products import PRODUCTS
from foothill.npu import calls, limits
from foothill.npu.calls import a2
from foothill.npu.calls.released_operators import ReleasedCall

FAMILIES = {
    "Norms and static quantisation": ["released", "norms"],
    "Activations, rotary embedding and the loss": ["activations", "rotary", "loss"],
    "Dynamic quantisation and int8 products": ["quantization", "quant_matmul", "formats"],
    "Mixture of experts": ["gating", "routing", "permutation", "grouped_matmul"],
    "Attention and its caches": [
        "fusion_attention",
        "infer_attention",
        "paged_attention",
        "caches",
    ],
}

OPENING = f"""\
<!-- `make docs` writes this page. Edit the declarations in src/foothill/npu/calls instead. -->

# The torch_npu calls, one by one

[The torch_npu page](torch_npu.md) has the rules that all of them share. Here, "floats" are float16,
bfloat16 or float32. A **reading** is foothill's choice where the sources are silent or disagree. A
**limit** is what a [product](products.md) refuses, although foothill could compute it. It binds
`a2` and `a3`, unless it begins with its own products. Unless it names another source, it comes from
Ascend's PyTorch plug-in ({a2.DOCUMENTS}).
"""


def prose(text):
    """On one line, with what Markdown would take for emphasis escaped."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"\*|(?<!\w)_", r"\\\g<0>", each) for each in parts[::2]]
    return "`".join(parts)


def bullets(heading, items):
    return [f"**{heading}**", "\n".join(f"- {prose(each)}" for each in items)] if items else []


def from_docstring(text):
    description, *sections = re.split(r"^(Args|Returns|Readings):\n", text, flags=re.MULTILINE)
    blocks = [prose(each) for each in description.strip().split("\n\n")]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        items = re.split(r"^ {4}(?=\S)", body, flags=re.MULTILINE)[1:]
        blocks += bullets("Arguments" if heading == "Args" else heading, items)
    return blocks


def stated(limit):
    """A limit, with its products and its source where they are not the usual ones."""
    source = "" if limit.source == a2.DOCUMENTS else f" ({limit.source})"
    if limit.products == a2.PRODUCTS:
        return limit.text + source
    bound, exempt = (
        [f"`{name}`" for name in PRODUCTS if (name in limit.products) == binds]
        for binds in (True, False)
    )
    if len(bound) < len(exempt):
        return f"on {listing(bound, 'and')}: {limit.text}{source}"
    exception = f" but {listing(exempt, 'and')}" if exempt else ""
    return f"on every product{exception}: {limit.text}{source}"


def describe(name):
    overloads = [each for each in calls.CALLS.values() if each.name == name]
    call = overloads[0]
    trains = call.trains if isinstance(call, ReleasedCall) else call.backward
    notes = [
        "It has a backward, through its first result."
        if trains
        else "A device has no backward for it."
    ]
    notes += [f"It lives in `torch.ops.{call.namespace}`."] * (call.namespace != "npu")
    for label, names in {
        "Not implemented": call.unimplemented,
        "No effect": call.no_effect,
    }.items():
        notes += [f"{label}: {listing([f'`{n}`' for n in names], 'and')}."] if names else []
    needs = [stated(limit) for limit in limits.ALL if limit.subject == name]
    schemas = "\n".join(f"    {each.schema_text}" for each in overloads)
    return [
        f"### {name}",
        schemas,
        *from_docstring(call.doc),
        *bullets("Limits", needs),
        " ".join(notes),
    ]


def page():
    families = {
        title: [
            name for module in modules for name in calls.NAMES if calls.CALLS[name].module == module
        ]
        for title, modules in FAMILIES.items()
    }
    assert sorted(name for names in families.values() for name in names) == sorted(calls.NAMES)
    index = [
        f"| {t} | {', '.join(f'[`{n}`](#{n})' for n in names)} |" for t, names in families.items()
    ]
    blocks = [OPENING.strip(), "\n".join(["| Family | Calls |", "|---|---|", *index])]
    for title, names in families.items():
        blocks += [f"## {title}", *(block for name in names for block in describe(name))]
    return "\n\n".join(blocks)


if __name__ == "__main__":
    print(page())
