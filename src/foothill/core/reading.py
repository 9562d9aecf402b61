"""Reads a plain function's arguments, as its operator declares them."""

from collections.abc import Sequence
from typing import Any

from foothill.core import products, tensor
from foothill.core.dtypes import HIFLOAT8, UINT8
from foothill.core.errors import AclError, describe, require
from foothill.core.operator import Operator
from foothill.core.plans import Call
from foothill.core.tensor import Spec


def by_name(operator: type[Operator], arguments: Sequence[Any]) -> dict[str, Any]:
    """Those that are not None. `arguments` are in the declared order, and may have `out` last."""
    named = {name: arguments[place] for place, name in enumerate(operator.arguments)}
    require(**{n: value for n, value in named.items() if not operator.arguments[n].is_optional})
    return {name: value for name, value in named.items() if value is not None}


def outputs_by_name(operator: type[Operator], out: Any) -> dict[str, Any]:
    """`out` is one array if the operator has one output, and otherwise a tuple of them."""
    names = list(operator.outputs)
    if out is None or len(names) == 1:
        return {} if out is None else {names[0]: out}
    is_sequence = isinstance(out, (tuple, list))
    if not is_sequence or len(out) != len(names):
        given = f"has length {len(out)}" if is_sequence else f"is {describe(out)}"
        raise AclError(
            f"out {given}; it must be ({', '.join(names)}), with None for any to allocate"
        )
    return {name: array for name, array in zip(names, out, strict=True) if array is not None}


def output_label(operator: type[Operator], name: str) -> str:
    return "out" if len(operator.outputs) == 1 else f"out's {name}"


def as_declared(operator: type[Operator], name: str, output: Spec) -> Spec:
    """Arrays of HiFloat8 are uint8."""
    is_hifloat8 = output.dtype == UINT8 and operator.outputs[name].holds_codes
    dtype = HIFLOAT8 if is_hifloat8 else output.dtype
    return Spec(output.name, dtype, output.shape, output.strides, output.device)


def prepare(
    operator: type[Operator], arguments: Sequence[Any], out: Any = None, obeys_product: bool = True
) -> Call:
    named = by_name(operator, arguments)
    values = {name: operator.arguments[name].read(name, value) for name, value in named.items()}
    given = {}
    for name, array in outputs_by_name(operator, out).items():
        view = tensor.write(output_label(operator, name), array)
        given[name] = view._replace(spec=as_declared(operator, name, view.spec))
    return Call(operator, values, given, products.current() if obeys_product else None)
