"""Calls an operator on named tensors and attributes, spelt as in Python or as on its page."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

import foothill
from foothill.core import attributes, dtypes, products
from foothill.core.errors import MISSING, AclError, listing
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Shape
from foothill.golden import spelling, stored
from foothill.golden.clauses import CLAUSES
from foothill.golden.files.archive import Archive
from foothill.golden.stored import Stored, Tensors
from foothill.ops import add_rms_norm_quant as quant_op
from foothill.ops.upsample_nearest3d import LAYOUTS, check_scale, read_scales

_AXIS_SCALES = "scales_d", "scales_h", "scales_w"
_WORDS = {"layout": tuple(LAYOUTS), "rounding": ("fused", "stepwise")}
_ATTRIBUTES = {
    *("epsilon", "div_mode", "dtype", "axis", "input_size", "output_size", "scales"),
    *_AXIS_SCALES,
    *_WORDS,
}
_LISTS = {"a", "n", "input_size", "output_size", "scales"}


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


def read_setting(text: str, names: Iterable[str]) -> tuple[str, str, Any]:
    """Of a --set option: the argument's Python name, its name as it was given, and its value."""
    given, typed = spelling.assignment("--set", text)
    name, value = spelling.find("the name in --set", given, names), spelling.value(typed)
    is_list = isinstance(value, list) and not typed.strip().startswith(("[", "("))
    # Nobody lists a number with a leading zero, and three scales are never two.
    is_one_number = re.search(r"^\s*0[xX]\w+$|,0\d|^\s*\d{1,3},\d{3}$", typed) and not re.search(
        "x.*x", typed
    )
    if is_list and (name not in _LISTS or is_one_number or (name == "scales" and len(value) == 2)):
        raise AclError(
            f"--set {given}={typed} reads as a list of {len(value)} numbers; "
            "write one number in decimal, with no comma, or put a list in [brackets]"
        )
    if isinstance(value, str) and name not in _ATTRIBUTES:
        how = f"to read {name} from a file, give {given}={typed} without --set"
        is_meant_as_number = re.fullmatch(r"[-+\d.eEfF/*\s]+", typed)
        raise AclError(
            f"--set {given}={typed} is not a number; "
            + ("write it in decimal, as in 0.02" if is_meant_as_number else how)
        )
    return name, given, value


def gather(
    operator: Operator, archives: Iterable[Archive], settings: Iterable[str]
) -> dict[str, Any]:
    """The arguments under their Python names. --set outranks an attribute in a file."""
    known = {spelling.key(name): name for name in operator.arguments()}
    outputs = set(map(spelling.key, operator.outputs)) - set(known)
    arguments: dict[str, Any] = {}
    origins: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for archive in archives:
        lost = [n for n in archive.recorded if n not in archive and spelling.key(n) in known]
        if lost and archive.path.is_dir():
            raise AclError(f"{archive.path} lacks {lost[0]}.bin, which its record lists")
        # A dump of a whole call holds the outputs too.
        for given in (each for each in archive if spelling.key(each) not in outputs):
            if not (name := known.get(spelling.key(given))):
                raise AclError(
                    f"{archive.path} gives {given!r}; {operator.name} takes "
                    f"{listing(known.values(), 'and')} (name a file's tensor with NAME=FILE)"
                )
            tensor = archive[given]
            if name in origins:
                raise AclError(f"{name} is given twice, in {origins[name]} and {tensor.origin}")
            arguments[name], origins[name] = _from_file(name, tensor), tensor.origin
            spellings[name] = given
    for text in settings:
        name, spellings[name], arguments[name] = read_setting(text, known.values())
    for name in operator.required():
        if arguments.get(name) is None:
            how = f"--set {name}=VALUE" if name in (*_ATTRIBUTES, "n") else f"{name}=FILE"
            raise AclError(f"{name} is missing; give it as {how}", MISSING)
    return _in_python_form(operator, arguments, spellings)


def _in_python_form(
    operator: Operator, arguments: dict[str, Any], spellings: Mapping[str, str]
) -> dict[str, Any]:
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
        _settle_sizes(arguments, spellings["input_size"])
    if operator.name == "add_rms_norm_quant" and "axis" in arguments:
        axis = attributes.integer("axis", arguments.pop("axis"))
        quant_op.check_axis(axis, np.ndim(arguments["x1"]), products.current())
    return arguments


def _agrees_with_scales(small: Shape, large: Sequence[int], scales: Any) -> bool:
    try:
        for sizes_and_scale in zip(small, large, read_scales(scales), strict=True):
            check_scale(*sizes_and_scale)
    except AclError:
        return False
    return True


def _settle_sizes(arguments: dict[str, Any], given_name: str) -> None:
    """The page's outputSize says again what gradOut does, and its inputSize has two orders."""
    shape, size = np.shape(arguments["grad_out"]), arguments.pop("output_size", None)
    if len(shape) != 5:
        return
    n, c, *large = (shape[axis] for axis in LAYOUTS[arguments.get("layout", "NCDHW")])
    if size is not None and list(attributes.integers("output_size", size, [3])) != large:
        raise AclError(f"output_size is {size}; it must be grad_out's D, H, W: {large}")
    sizes = attributes.integers("input_size", arguments["input_size"], [3, 5])
    if len(sizes) != 5 or sizes[:2] != (n, c) or arguments.get("layout") != "NDHWC":
        return
    orders = [sizes[1:4], sizes[2:]] if sizes[4] == c else [sizes[2:]]
    if re.fullmatch("input[_-]size", given_name, re.IGNORECASE):  # its order is the layout's
        orders = orders[:1]
    fitting = {each for each in orders if _agrees_with_scales(each, large, arguments.get("scales"))}
    if len(fitting) > 1:
        last, first = map(spelling.shape_text, orders)
        raise AclError(
            f"{given_name} is {spelling.shape_text(sizes)}, which fits both of the page's orders; "
            f"give only D, H, W: {last} if it is N, D, H, W, C, or {first} if it is N, C, D, H, W"
        )
    arguments["input_size"] = fitting.pop() if fitting else orders[0]


@standard_floats
def evaluate(operator: Operator, arguments: Mapping[str, Any], module: ModuleType) -> Tensors:
    """`module` is foothill or foothill.reference."""
    results = getattr(module, operator.name)(**arguments)
    arrays = results if isinstance(results, tuple) else [results]
    outputs = {}
    for name, array in zip(operator.outputs, arrays, strict=True):
        if array is not None:
            result = stored.of_array(np.asarray(array))
            if result.dtype == dtypes.UINT8:
                result = result.typed(dtypes.HIFLOAT8)
            outputs[name] = replace(
                result, tolerance=CLAUSES[operator.name](name, result, arguments)
            )
    return outputs
