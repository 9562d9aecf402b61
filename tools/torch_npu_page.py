"""The manual's page of torch_npu calls, from their declarations."""

import re

from markdown_text import limit_sentence, prose

from foothill.composite import limits
from foothill.core.errors import listing
from foothill.npu import schemas
from foothill.npu.calls.table import CALLS

OPENING = f"""\
<!-- `make generate` writes this file. Edit src/foothill/composite and src/foothill/npu/schemas. -->

# The torch_npu calls, one by one

[The torch_npu page](torch_npu.md) has the rules that all of them share. Here, "floats" are float16,
bfloat16 or float32. A **reading** is foothill's choice where the sources are silent or disagree. A
**limit** is what a [product](products.md) refuses, although foothill could compute it. It binds
`a2` and `a3`, unless it begins with its own products. Unless it names another source, it comes from
Ascend's PyTorch plug-in ({limits.DOCUMENTS}).

No formula was compared with a device. Each call's **outside check** says what else confirms it:

| Word | A plain PyTorch version of the formula |
|---|---|
| Tested | passed a test that op-plugin runs or, where that is said, real callers' code and tests |
| Golden | agreed only with op-plugin's own reference, or with tests that it has switched off |
| Unchecked | has had neither check |
"""


def bullets(heading, items):
    return [f"**{heading}**", "\n".join(f"- {prose(item)}" for item in items)] if items else []


def from_docstring(text):
    description, *sections = re.split(
        r"^(Args|Returns|Readings|Outside check):\n", text, flags=re.MULTILINE
    )
    blocks = [prose(paragraph) for paragraph in description.strip().split("\n\n")]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        items = re.split(r"^ {4}(?=\S)", body, flags=re.MULTILINE)[1:]
        blocks += bullets("Arguments" if heading == "Args" else heading, items)
    return blocks


def describe(call):
    first, composite = call.overloads[0], call.overloads[0].composite
    checked = r"^Outside check:\n {4}(Tested|Golden|Unchecked)"
    assert re.search(checked, composite.doc, re.MULTILINE), f"{call.name} needs an outside check"
    notes = [
        "It has a backward, through its first result."
        if composite.backward
        else "A device has no backward for it."
    ]
    notes += ["It takes DTensors."] * composite.takes_dtensors
    notes += [f"It lives in `torch.ops.{first.namespace}`."] * (first.namespace != "npu")
    for label, names in {
        "Not implemented": first.unimplemented,
        "No effect": first.no_effect,
    }.items():
        notes += [f"{label}: {listing([f'`{name}`' for name in names], 'and')}."] if names else []
    return [
        f"### {call.name}",
        "\n".join(f"    {overload.schema_text}" for overload in call.overloads),
        *from_docstring(composite.doc),
        *bullets("Limits", list(map(limit_sentence, [*first.limits, *composite.backward_limits]))),
        " ".join(notes),
    ]


def page():
    families = {
        family.__doc__.partition(".")[0]: [
            call
            for call in CALLS.values()
            if family.__name__.endswith(f".{call.overloads[0].module}")
        ]
        for family in schemas.FAMILIES
    }
    assert sum(map(len, families.values())) == len(CALLS), "list the new module in FAMILIES"
    index = [
        f"| {title} | {', '.join(f'[`{call.name}`](#{call.name})' for call in calls)} |"
        for title, calls in families.items()
    ]
    blocks = [OPENING.strip(), "\n".join(["| Family | Calls |", "|---|---|", *index])]
    for title, calls in families.items():
        blocks += [f"## {title}", *(block for call in calls for block in describe(call))]
    return "\n\n".join(blocks)
