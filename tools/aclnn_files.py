"""The files that follow from the aclnn operators' declarations."""

import importlib
import pkgutil
import re
import sys
import textwrap

from markdown_text import limit_sentence, prose

from foothill.acl import operators
from foothill.acl.declaration import DECLARED, INPUT, OUTPUT
from foothill.core.errors import listing

NOTICE = "`make generate` writes this file. Edit the declarations in src/foothill/acl/operators."
FIRST_PHASE_END = [("uint64_t*", "workspaceSize"), ("aclOpExecutor**", "executor")]
SECOND_PHASE = [
    ("void*", "workspace"),
    ("uint64_t", "workspaceSize"),
    ("aclOpExecutor*", "executor"),
    ("aclrtStream", "stream"),
]

# llama.cpp includes these, and uses nothing from them.
EMPTY_HEADERS = [
    "addcdiv",
    "embedding",
    "grouped_matmul_v3",
    "logical_not",
    "masked_fill_scalar",
    "recurrent_gated_delta_rule",
    "scatter",
    "sum",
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
    ]
    if not members:
        reason = "This header declares nothing. It exists because llama.cpp includes it."
        return "\n\n".join([*blocks, comment(reason), "#endif"])
    blocks.append('#ifdef __cplusplus\nextern "C" {\n#endif')
    for declaration in members:
        prototypes = [prototype("FOOTHILL_API ", *phase, ");") for phase in phases(declaration)]
        blocks.append("\n".join([comment(declaration.summary), *prototypes]))
    if name in PLAIN_FUNCTIONS:
        summary, *function = PLAIN_FUNCTIONS[name]
        blocks.append(f"{comment(summary)}\n{prototype('FOOTHILL_API ', *function, ');')}")
    return "\n\n".join([*blocks, "#ifdef __cplusplus\n}\n#endif", "#endif"])


def exports(declarations, headers):
    includes = [f'#include "aclnnop/aclnn_{name}.h"' for name in headers]
    opening = "\n".join([f"// {NOTICE}", "// clang-format off", *includes, '#include "call.h"'])
    macros = """#define FORWARD(...) { return foothill::call<aclnnStatus>(__func__, __VA_ARGS__); }
#define SECOND_PHASE(name) \\
  aclnnStatus name(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream) \\
  FORWARD(workspace, size, executor, stream)"""
    blocks = [opening, macros]
    for declaration in declarations:
        name, parameters = phases(declaration)[0]
        body = listed("  FORWARD(", [argument for _, argument in parameters], ")")
        first = prototype("", name, parameters, ")")
        blocks.append(f"{first}\n{body}\nSECOND_PHASE({declaration.name})")
    return "\n\n".join(blocks)


def python_functions(declarations):
    opening = f'''"""The two phases of each aclnn operator.

{NOTICE}
"""

from collections.abc import Callable
from typing import Any

from foothill.acl.declaration import FirstPhase, first_phase
from foothill.acl.executors import second_phase
from foothill.acl.status import reports


def _second_phase(name: str) -> Callable[..., int]:
    def run(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
        return second_phase(name, workspace, workspaceSize, executor, stream)

    run.__name__ = run.__qualname__ = name
    return reports()(run)'''
    names = [f'"{name}"' for declaration in declarations for name, _ in phases(declaration)]
    seconds = [
        listed(f"{declaration.name} = _second_phase(", [f'"{declaration.name}"'], ")")
        for declaration in declarations
    ]
    exported = listed("__all__ = [", sorted(names), "]")
    blocks = [opening, f"# fmt: off\n{exported}\n\n" + "\n".join(seconds)]
    for declaration in declarations:
        name = declaration.name
        parameters = [f"{parameter.name}: Any" for parameter in declaration.parameters]
        first = listed(f"def {name}GetWorkspaceSize(", parameters, ") -> FirstPhase:")
        arguments = [f'"{declaration.module}"', f'"{name}"', "locals()"]
        body = listed("    return first_phase(", arguments, ")", " " * 8)
        blocks.append(f"@reports(0, None)\n{first}\n{body}")
    return "\n\n\n".join(blocks)


def manual_parameter(c_type, name):
    if c_type in (INPUT, OUTPUT):
        return f"**`{name}`**" if c_type == OUTPUT else f"`{name}`"
    return f"`{c_type.removeprefix('const ')} {name}`"


def manual_row(declaration):
    notes = [prose(declaration.summary)]
    if composite := getattr(declaration, "composite", None):
        notes += ["[Mixed types](two_phase.md#mixed-types)."] * composite.mixes_types
        notes += [f"`{name}` has no effect." for name in declaration.no_effect]
        notes += [prose(shared.note)] if (shared := declaration.shared_outputs) else []
        needs = [prose(declaration.in_c_names(limit_sentence(limit))) for limit in composite.limits]
        notes += [f"**Limits:** {'; '.join(needs)}."] if needs else []
    parameters = ", ".join(manual_parameter(*parameter) for parameter in declaration.parameters)
    cells = f"`{declaration.name}`", f"`aclnn_{declaration.header}.h`", parameters, " ".join(notes)
    return f"| {' | '.join(cells)} |"


def families(declarations):
    """Each module's declarations, under its docstring."""
    found = {}
    for declaration in declarations:
        module = sys.modules[f"{operators.__name__}.{declaration.module}"]
        found.setdefault(module.__doc__, []).append(declaration)

    def place(member):
        """A form in place follows its ordinary form."""
        return member.name.replace("Inplace", ""), "Inplace" in member.name

    return {doc: sorted(found[doc], key=place) for doc in sorted(found, key=str.lower)}


def manual_page(declarations):
    empty = listing([f"`aclnn_{name}.h`" for name in EMPTY_HEADERS], "and")
    opening = f"""<!-- {NOTICE} -->

# The aclnn operators

There are {len(declarations)}. [Two-phase calls](two_phase.md) has the rules that all of them share.

- The parameters are those of `NAMEGetWorkspaceSize`, which ends with `uint64_t* workspaceSize,
  aclOpExecutor** executor`. One with no type is a `const aclTensor*`, and one in **bold** is an
  `aclTensor*`, which is written. A `…Ref` is read too, and only an `…Optional` may be null.
- Each header is in `aclnnop/`, and has the full prototypes.
- A limit binds the [products](products.md) `a2` and `a3`, unless it begins with its own.

The signatures of `aclnnAddRmsNormQuant`, `aclnnExpSegsumBackward` and
`aclnnUpsampleNearest3dBackward` are those of Huawei's reference pages. The others are inferred from
open-source callers, and not from Huawei's headers or a device. Programs compile against them, but
they promise no binary compatibility, and their parameters' names are foothill's own."""
    index, sections = ["| Family | Operators, without `aclnn` |\n|---|---|"], []
    for doc, members in families(declarations).items():
        title, _, remarks = doc.partition(".")
        anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        names = ", ".join(member.name.removeprefix("aclnn") for member in members)
        index.append(f"| [{title}](#{anchor}) | {names} |")
        heading = "| Operator | Header | Parameters | Meaning |\n|---|---|---|---|"
        table = "\n".join([heading, *map(manual_row, members)])
        sections += filter(None, [f"## {title}", prose(remarks), table])
    closing = textwrap.fill(f"{empty} exist because llama.cpp includes them.", 100)
    sections.append(f"## Headers that declare nothing\n\n{closing}")
    return "\n\n".join([opening, "\n".join(index), *sections])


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
        "docs/reference/aclnn_operators.md": manual_page(declarations),
        **{
            f"include/aclnnop/aclnn_{name}.h": header(
                name, [declaration for declaration in declarations if declaration.header == name]
            )
            for name in sorted({*headers, *EMPTY_HEADERS})
        },
    }
