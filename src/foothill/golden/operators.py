"""Calls an operator on named tensors and attributes, spelt as in Python or as on its page."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

import foothill
from foothill import attributes, dtypes, products
from foothill.errors import MISSING, AclError, listing
from foothill.golden import spelling, stored, tolerance
from foothill.golden.stored import Stored, Tensors
from foothill.ops import add_rms_norm_quant as quant_op
from foothill.ops.upsample_nearest3d import LAYOUTS

_AXIS_SCALES = "scales_d", "scales_h", "scales_w"
_WORDS = {"layout": tuple(LAYOUTS), "rounding": ("fused", "stepwise")}
_ATTRIBUTES = {
    *("epsilon", "div_mode", "dtype", "axis", "input_size", "output_size", "scales"),
    *_AXIS_SCALES,
    *_WORDS,
}


@dataclass(frozen=True)
class Operator:
    name: str
    outputs: tuple[str, ...] = ("out",)
    page_arguments: tuple[str, ...] = ()  # those that the Python function lacks

    def _parameters(self) -> list[inspect.Parameter]:
        found = inspect.signature(getattr(foothill, self.name)).parameters.values()
        return [each for each in found if each.name != "out"]

    def arguments(self) -> list[str]:
        return [*(each.name for each in self._parameters()), *self.page_arguments]

    def required(self) -> list[str]:
        return [each.name for each in self._parameters() if each.default is each.empty]


OPERATORS = {
    each.name: each
    for each in [
        Operator("add_rms_norm_quant", ("y1", "y2", "x"), ("axis",)),
        Operator("upsample_nearest3d", page_arguments=_AXIS_SCALES),
        Operator("upsample_nearest3d_backward", ("grad_input",), ("output_size", *_AXIS_SCALES)),
        Operator("exp_segsum"),
        Operator("exp_segsum_backward", ("grad_input",)),
        Operator("normf"),
        Operator("norm"),
    ]
}


def named(name: str) -> Operator:
    return OPERATORS[spelling.find("the operator", name, OPERATORS)]


def _from_file(name: str, tensor: Stored) -> Any:
    # 16-bit integers are how most dumps hold bfloat16.
    are_bits = tensor.dtype in ("int16", "uint16") and name not in (*_ATTRIBUTES, "n")
    (Stored(tensor.array, None, tensor.origin) if are_bits else tensor).require_type(name)
    is_number = tensor.array.ndim == 0 and tensor.dtype in (dtypes.FLOAT64, "int64")
    if is_number or (name in _ATTRIBUTES and tensor.array.size <= 64):
        return tensor.array.item() if tensor.array.size == 1 else tensor.array.tolist()
    return tensor.array


def gather(
    operator: Operator, groups: Iterable[Tensors], settings: Iterable[str]
) -> dict[str, Any]:
    """The arguments under their Python names. --set outranks an attribute in a file."""
    known = {spelling.key(name): name for name in operator.arguments()}
    arguments: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for tensors in groups:
        for given, tensor in tensors.items():
            if not (name := known.get(spelling.key(given))):
                if spelling.key(given) in map(spelling.key, operator.outputs):
                    continue  # a dump of a whole call
                raise AclError(
                    f"{tensor.origin} gives {given!r}; {operator.name} takes "
                    f"{listing(known.values(), 'and')} (name a file's tensor with NAME=FILE)"
                )
            if name in origins:
                raise AclError(f"{name} is given twice, in {origins[name]} and {tensor.origin}")
            arguments[name], origins[name] = _from_file(name, tensor), tensor.origin
    for text in settings:
        given, value = spelling.assignment("--set", text)
        arguments[spelling.find("the name in --set", given, known.values())] = spelling.value(value)
    for name in operator.required():
        if arguments.get(name) is None:
            how = f"--set {name}=VALUE" if name in (*_ATTRIBUTES, "n") else f"{name}=FILE"
            raise AclError(f"{name} is missing; give it as {how}", MISSING)
    return _in_python_form(operator, arguments)


def _in_python_form(operator: Operator, arguments: dict[str, Any]) -> dict[str, Any]:
    for name, choices in _WORDS.items():
        if name in arguments:
            arguments[name] = spelling.find(
                name, str(arguments[name]).lower().removeprefix("acl_format_"), choices
            )
    if arguments.get("dtype") is not None:
        arguments["dtype"] = spelling.known_type(str(arguments["dtype"])) or arguments["dtype"]
    if any(name in arguments for name in _AXIS_SCALES):
        if "scales" in arguments:
            raise AclError("scales is given beside a scale for one axis; give one form only")
        arguments["scales"] = [arguments.pop(name, None) for name in _AXIS_SCALES]
    if operator.name == "upsample_nearest3d_backward":
        _settle_sizes(arguments)
    if operator.name == "add_rms_norm_quant" and "axis" in arguments:
        axis = attributes.integer("axis", arguments.pop("axis"))
        quant_op.check_axis(axis, np.ndim(arguments["x1"]), products.current())
    return arguments


def _settle_sizes(arguments: dict[str, Any]) -> None:
    """The page's outputSize says again what gradOut does, and its inputSize has two orders."""
    shape, size = np.shape(arguments["grad_out"]), arguments.pop("output_size", None)
    if len(shape) != 5:
        return
    n, c, *large = (shape[axis] for axis in LAYOUTS[arguments.get("layout", "NCDHW")])
    if size is not None and list(attributes.integers("output_size", size, [3])) != large:
        raise AclError(f"output_size is {size}; it must be grad_out's D, H, W: {large}")
    sizes = attributes.integers("input_size", arguments["input_size"], [3, 5])
    if len(sizes) == 5 and sizes[:2] == (n, c) and sizes[4] != c:
        arguments["input_size"] = sizes[2:]


def evaluate(operator: Operator, arguments: Mapping[str, Any], module: ModuleType) -> Tensors:
    """`module` is foothill or foothill.reference."""
    results = getattr(module, operator.name)(**arguments)
    arrays = results if isinstance(results, tuple) else [results]
    outputs = {}
    for name, array in zip(operator.outputs, arrays, strict=True):
        if array is not None:
            plain = stored.of_array(np.asarray(array))
            dtype = dtypes.HIFLOAT8 if plain.dtype == dtypes.UINT8 else plain.dtype
            allowed = tolerance.of_result(operator.name, name, arguments)
            outputs[name] = Stored(plain.array, dtype, tolerance=allowed)
    return outputs
