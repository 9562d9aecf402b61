"""Calls an operator on named tensors and attributes, spelt as in Python or as on its page."""

import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foothill.catalog import RECORDS
from foothill.catalog.record import Golden, Record
from foothill.catalog.tolerance import Tolerance
from foothill.core import dtypes
from foothill.core.arguments import Choice, CodeType, ParameterOrNumber
from foothill.core.errors import MISSING, AclError, listing
from foothill.core.float_mode import standard_floats
from foothill.golden import leeway, spelling, stored
from foothill.golden.files.archive import Archive
from foothill.golden.stored import Stored, Tensors


@dataclass(frozen=True)
class GoldenOperator:
    """An operator that `run`, `cases` and `compare` offer, with the arguments that they accept."""

    record: Record
    golden: Golden

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def outputs(self) -> list[str]:
        return list(self.record.operator.outputs)

    def _parameters(self) -> list[inspect.Parameter]:
        found = inspect.signature(self.record.function).parameters.values()
        return [parameter for parameter in found if parameter.name != "out"]

    def arguments(self) -> list[str]:
        return [*(parameter.name for parameter in self._parameters()), *self.golden.page_attributes]

    def required(self) -> list[str]:
        return [
            parameter.name
            for parameter in self._parameters()
            if parameter.default is parameter.empty
        ]

    def is_argument(self, name: str) -> bool:
        return spelling.key(name) in map(spelling.key, self.arguments())

    def is_output(self, name: str) -> bool:
        return spelling.key(name) in map(spelling.key, self.outputs) and not self.is_argument(name)

    def names_by_place(self, archive: Archive) -> list[str]:
        """Tensors that were saved as a sequence are the function's arguments, in its order."""
        names = [p.name for p in self._parameters() if p.kind != p.KEYWORD_ONLY]
        if max(places := archive.places()) >= len(names):
            raise AclError(
                f"{archive.path} holds a sequence of {max(places) + 1}; {self.name} takes only "
                f"{listing(names, 'and')} by their places, so save a dict of named tensors"
            )
        return [names[place] for place in places]

    def is_tensor(self, name: str) -> bool:
        return name in self.record.operator.inputs

    def holds_counts(self, name: str) -> bool:
        """A tensor of lengths, which is usually one number."""
        return self.is_tensor(name) and self.record.operator.inputs[name].lists == dtypes.INT64

    def takes_a_list(self, name: str, length: int) -> bool:
        """Whether `length` comma-separated numbers could be meant as a list for this argument."""
        argument = self.record.operator.arguments.get(name)
        if self.is_tensor(name):
            return not isinstance(argument, ParameterOrNumber)
        is_list = argument.schema.endswith("[]") if argument else name.endswith("_size")
        return is_list and length > 2


OPERATORS = {
    name: GoldenOperator(record, record.golden) for name, record in RECORDS.items() if record.golden
}


def named(name: str) -> GoldenOperator:
    return OPERATORS[spelling.find("the operator", name, OPERATORS)]


def _from_file(operator: GoldenOperator, name: str, tensor: Stored) -> Any:
    # 16-bit integers are how most dumps hold bfloat16.
    takes_integers = operator.holds_counts(name) or not operator.is_tensor(name)
    are_bits = tensor.dtype in ("int16", "uint16") and not takes_integers
    (Stored(tensor.array, None, tensor.origin) if are_bits else tensor).require_type(name)
    is_number = tensor.array.ndim == 0 and tensor.dtype in (dtypes.FLOAT64, dtypes.INT64)
    if is_number or (not operator.is_tensor(name) and tensor.array.size <= 64):
        return tensor.array.item() if tensor.array.size == 1 else tensor.array.tolist()
    return tensor.array


def _read_setting(operator: GoldenOperator, text: str) -> tuple[str, str, Any]:
    """Parses a --set option to the argument's Python name, its name as given, and its value."""
    given, typed = spelling.assignment("--set", text)
    name, value = (
        spelling.find("the name in --set", given, operator.arguments()),
        spelling.value(typed),
    )
    is_list = isinstance(value, list) and not typed.strip().startswith(("[", "("))
    # Hexadecimal, a decimal comma and a thousands separator would each split into a list.
    is_one_number = re.search(r"^\s*0[xX]\w+$|,0\d|^\s*\d{1,3},\d{3}$", typed) and not re.search(
        "x.*x", typed
    )
    if is_list and (is_one_number or not operator.takes_a_list(name, len(value))):
        raise AclError(
            f"--set {given}={typed} reads as a list of {len(value)} numbers; "
            "write one number in decimal, with no comma, or put a list in [brackets]"
        )
    if isinstance(value, str) and operator.is_tensor(name):
        how = f"to read {name} from a file, give {given}={typed} without --set"
        is_meant_as_number = re.fullmatch(r"[-+\d.eEfF/*\s]+", typed)
        raise AclError(
            f"--set {given}={typed} is not a number; "
            + ("write it in decimal, as in 0.02" if is_meant_as_number else how)
        )
    return name, given, value


def names_in_settings(operator: GoldenOperator, settings: Iterable[str]) -> list[str]:
    values: dict[str, Any] = {}
    for name, _, value in (_read_setting(operator, text) for text in settings):
        if values.setdefault(name, value) is not value and values[name] != value:
            raise AclError(f"--set gives {name} twice, as {values[name]} and as {value}")
    return list(values)


def gather(
    operator: GoldenOperator, archives: Iterable[Archive], settings: Iterable[str]
) -> dict[str, Any]:
    """The arguments under their Python names. --set outranks an attribute in a file."""
    known = {spelling.key(name): name for name in operator.arguments()}
    arguments: dict[str, Any] = {}
    origins: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for archive in archives:
        lost = [n for n in archive.recorded if n not in archive and not operator.is_output(n)]
        if lost and archive.path.is_dir():
            raise AclError(f"{archive.path} lacks {lost[0]}.bin, which its record lists")
        # A dump of a whole call holds the outputs too.
        for given in (held for held in archive if not operator.is_output(held)):
            if not (name := known.get(spelling.key(given))):
                raise AclError(
                    f"{archive.path} gives {given!r}; {operator.name} takes "
                    f"{listing(known.values(), 'and')} (name a file's tensor with NAME=FILE)"
                )
            tensor = archive[given]
            if name in origins:
                raise AclError(f"{name} is given twice, in {origins[name]} and {tensor.origin}")
            arguments[name], origins[name] = _from_file(operator, name, tensor), tensor.origin
            spellings[name] = given
    for text in settings:
        name, spellings[name], arguments[name] = _read_setting(operator, text)
    for name in operator.required():
        if arguments.get(name) is None:
            is_file = operator.is_tensor(name) and not operator.holds_counts(name)
            how = f"{name}=FILE" if is_file else f"--set {name}=VALUE"
            raise AclError(f"{name} is missing; give it as {how}", MISSING)
    return _in_python_form(operator, arguments, spellings)


def _in_python_form(
    operator: GoldenOperator, arguments: dict[str, Any], spellings: Mapping[str, str]
) -> dict[str, Any]:
    for name, value in arguments.items():
        argument = operator.record.operator.arguments.get(name)
        if isinstance(argument, Choice):
            word = str(value).lower().removeprefix("acl_format_")
            arguments[name] = spelling.find(name, word, argument.words)
        elif isinstance(argument, CodeType) and value is not None:
            arguments[name] = spelling.known_type(str(value)) or value
    operator.golden.from_page(arguments, spellings)
    return arguments


@standard_floats
def with_tolerance(
    operator: GoldenOperator, name: str, output: Stored, arguments: dict[str, Any], case: str = ""
) -> Stored:
    """Gives an output the tolerance that follows from its inputs. `case` names a suite's case."""
    allowed = operator.golden.tolerance(name, arguments)
    if not isinstance(allowed, Tolerance):
        widened = (operator.golden.widened(case, piece) for piece in allowed.pieces)
        ranges = allowed._replace(pieces=widened)
        allowed = leeway.tolerance_from(ranges, output.array, str(output.dtype))
    return replace(output, tolerance=allowed, floors=None)


@standard_floats
def evaluate(
    operator: GoldenOperator, arguments: dict[str, Any], by_reference: bool, case: str = ""
) -> Tensors:
    results = (operator.record.reference if by_reference else operator.record.function)(**arguments)
    arrays = results if isinstance(results, tuple) else [results]
    outputs = {}
    for (name, output), array in zip(operator.record.operator.outputs.items(), arrays, strict=True):
        if array is not None:
            result = stored.of_array(np.asarray(array))
            if output.holds_codes and result.dtype == dtypes.UINT8:
                result = result.typed(dtypes.HIFLOAT8)
            outputs[name] = with_tolerance(operator, name, result, arguments, case)
    return outputs
