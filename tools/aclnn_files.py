"""The files that follow from the aclnn operators' declarations."""

import importlib
import pkgutil
import textwrap

from markdown_text import limit_sentence, prose

from foothill.acl import operators
from foothill.acl.declaration import DECLARED

NOTICE = "`make generate` writes this file. Edit the declarations in src/foothill/acl/operators."
FIRST_PHASE_END = [("uint64_t*", "workspaceSize"), ("aclOpExecutor**", "executor")]
SECOND_PHASE = [
    ("void*", "workspace"),
    ("uint64_t", "workspaceSize"),
    ("aclOpExecutor*", "executor"),
    ("aclrtStream", "stream"),
]

# Plain functions that an operator's header declares too: a summary, a name and parameters.
PLAIN_FUNCTIONS = {
    "trans_matmul_weight": (
        "The number of elements, once the last two sizes are rounded up to multiples of 16.",
        "aclnnCalculateMatmulWeightSizeV2",
        [("const aclIntArray*", "tensorShape"), ("aclDataType", "dataType"), ("uint64_t*", "size")],
    ),
}


def listed(opening, items, closing, indent="    "):
    """A list between brackets, wrapped between its items."""
    # A NUL stands for each space at which a line must not break.
    joined = ", ".join(item.replace(" ", "\0") for item in items)
    closing = closing.replace(" ", "\0")
    if len(line := f"{opening}{joined}{closing}") > 100:
        wrapped = textwrap.fill(
            joined + closing, 100, initial_indent=indent, subsequent_indent=indent
        )
        line = f"{opening}\n{wrapped}"
    return line.replace("\0", " ")


def phases(declaration):
    """The name and the parameters of each of its two C functions."""
    first = f"{declaration.name}GetWorkspaceSize", [*declaration.parameters, *FIRST_PHASE_END]
    return first, (declaration.name, SECOND_PHASE)


def prototype(prefix, name, parameters, closing):
    return listed(f"{prefix}aclnnStatus {name}(", map(" ".join, parameters), closing)


def comment(text):
    lines = textwrap.wrap(" ".join(text.replace("*/", "* /").split()), 94)
    return "/* " + "\n * ".join(lines) + " */"


def header(name, members):
    guard = f"FOOTHILL_ACLNNOP_{name.upper()}_H"
    blocks = [
        f"{comment(NOTICE)}\n/* clang-format off */\n#ifndef {guard}\n#define {guard}",
        '#include "acl/acl.h"',
        '#ifdef __cplusplus\nextern "C" {\n#endif',
    ]
    for declaration in members:
        prototypes = [prototype("FOOTHILL_API ", *phase, ");") for phase in phases(declaration)]
        blocks.append("\n".join([comment(declaration.summary), *prototypes]))
    if name in PLAIN_FUNCTIONS:
        summary, *function = PLAIN_FUNCTIONS[name]
        blocks.append(f"{comment(summary)}\n{prototype('FOOTHILL_API ', *function, ');')}")
    return "\n\n".join([*blocks, "#ifdef __cplusplus\n}\n#endif", "#endif"])


def exports(declarations, headers):
    includes = [f'#include "aclnnop/aclnn_{name}.h"' for name in headers]
    blocks = ["\n".join([f"// {NOTICE}", "// clang-format off", *includes, '#include "call.h"'])]
    for declaration in declarations:
        for name, parameters in phases(declaration):
            arguments = ["__func__", *(argument for _, argument in parameters)]
            body = listed("  return foothill::call<aclnnStatus>(", arguments, ");", " " * 6)
            blocks.append(f"{prototype('', name, parameters, ') {')}\n{body}\n}}")
    return "\n\n".join(blocks)


def python_functions(declarations):
    opening = f'''"""The two phases of each aclnn operator.

{NOTICE}
"""

from typing import Any

from foothill.acl.declaration import FirstPhase, first_phase
from foothill.acl.executors import second_phase
from foothill.acl.status import reports

# fmt: off
'''
    names = [f'"{name}"' for declaration in declarations for name, _ in phases(declaration)]
    blocks = [opening + "__all__ = [\n" + "".join(f"    {name},\n" for name in sorted(names)) + "]"]
    for declaration in declarations:
        name, module = declaration.name, declaration.module
        parameters = [f"{parameter.name}: Any" for parameter in declaration.parameters]
        first = listed(f"def {name}GetWorkspaceSize(", parameters, ") -> FirstPhase:")
        parameters = ["workspace: Any", "workspaceSize: int", "executor: Any", "stream: Any = None"]
        second = listed(f"def {name}(", parameters, ") -> int:")
        arguments = [f'"{name}"', "workspace", "workspaceSize", "executor", "stream"]
        blocks += [
            f'@reports(0, None)\n{first}\n    return first_phase("{module}", "{name}", locals())',
            f"@reports()\n{second}\n{listed('    return second_phase(', arguments, ')', ' ' * 8)}",
        ]
    return "\n\n\n".join(blocks)


def manual_row(declaration):
    notes = [prose(declaration.summary)]
    if composite := getattr(declaration, "composite", None):
        notes += ["It takes mixed types."] * composite.mixes_types
        notes += [f"`{name}` has no effect." for name in declaration.no_effect]
        needs = [prose(declaration.in_c_names(limit_sentence(limit))) for limit in composite.limits]
        notes += [f"**Limits:** {'; '.join(needs)}."] if needs else []
    parameters = ", ".join(map(" ".join, declaration.parameters))
    cells = f"`{declaration.name}`", f"`aclnn_{declaration.header}.h`", f"`{parameters}`"
    return f"| {' | '.join(cells)} | {' '.join(notes)} |"


def manual_page(declarations):
    opening = f"""<!-- {NOTICE} -->

# The aclnn operators

[Two-phase calls](two_phase.md) has the rules that all of them share. Each header is in `aclnnop/`.
The parameters are those of `NAMEGetWorkspaceSize`, which ends with `uint64_t* workspaceSize,
aclOpExecutor** executor`. A limit binds the [products](products.md) `a2` and `a3`, unless it begins
with its own.

The signatures of `aclnnAddRmsNormQuant`, `aclnnExpSegsumBackward` and
`aclnnUpsampleNearest3dBackward` are those of Huawei's reference pages. The others are inferred from
open-source callers, and not from Huawei's headers or a device. Programs compile against them, but
they promise no binary compatibility, and their parameters' names are foothill's own.

| Operator | Header | Parameters | Meaning |
|---|---|---|---|"""
    return "\n".join([opening, *map(manual_row, declarations)])


def all_declarations():
    for module in pkgutil.iter_modules(operators.__path__):
        importlib.import_module(f"{operators.__name__}.{module.name}")
    return [DECLARED[name] for name in sorted(DECLARED)]


def files():
    """The text of each, by its path in the repository."""
    declarations = all_declarations()
    headers = sorted({declaration.header for declaration in declarations})
    return {
        "csrc/capi/generated.cpp": exports(declarations, headers),
        "src/foothill/acl/generated.py": python_functions(declarations),
        "docs/aclnn_operators.md": manual_page(declarations),
        **{
            f"include/aclnnop/aclnn_{name}.h": header(
                name, [declaration for declaration in declarations if declaration.header == name]
            )
            for name in headers
        },
    }
