"""What a function of the torch_npu module accepts beyond its operator, and how it words errors.

torch.compile traces `translate`.
"""

import difflib
import inspect
import re
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from foothill.core.errors import AclError
from foothill.npu.calls.overload import Overload


def _renamed_input(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Newer releases of torch_npu call the first argument `input`, where the schema says `self`.

    Moves it from `kwargs`, under either name, to the positional arguments that it returns.
    """
    if "input" in kwargs and (args or "self" in kwargs):
        raise AclError("input and self are both given; they are two names for one argument")
    if args or not ("input" in kwargs or "self" in kwargs):
        return args
    return (kwargs.pop("input" if "input" in kwargs else "self"),)


def _spread_out(kwargs: dict[str, Any], names: Sequence[str]) -> None:
    """Replaces `out=[...]` with the arguments that a schema has in its place."""
    if names and (out := kwargs.pop("out", None)) is not None:
        if not isinstance(out, (list, tuple)) or len(out) != len(names):
            raise AclError(f"out must be a list of tensors: [{', '.join(names)}]")
        kwargs.update({name: out[index] for index, name in enumerate(names)})


def _with_out_by_position(args: Any, kwargs: dict[str, Any], names: Sequence[str]) -> Any:
    """Passes `out` by position: PyTorch 2.7's compiler mistakes that keyword for its own `out=`."""
    for name in names[len(args) :]:
        if "out" not in kwargs or name not in kwargs:
            break
        args = (*args, kwargs.pop(name))
    return args


def _read_lengths(kwargs: dict[str, Any], names: Sequence[str]) -> None:
    """Converts sequence lengths from a tensor to a list. torch_npu takes only a CPU vector."""
    for name in names:
        if isinstance(lengths := kwargs.get(name), torch.Tensor):
            if not lengths.is_cpu or lengths.ndim != 1:
                raise AclError(
                    f"{name} is on {lengths.device}, with shape {tuple(lengths.shape)}; it must be "
                    "a list, or a CPU tensor of one dimension"
                )
            kwargs[name] = lengths.tolist()


class Keywords:
    """The keyword arguments of one call, over all of its overloads."""

    def __init__(self, overloads: Sequence[Overload]) -> None:
        self._overloads, self._names = overloads, overloads[0].names
        outs = [overload for overload in overloads if overload.key == "out"]
        self._out_names = [name for overload in outs for name in overload.written]
        self._length_names = re.findall(r"SymInt\[\]\?? (\w+)", overloads[0].schema_text)

    def translate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Makes a call fit the schema. It changes `kwargs`, and returns the new `args`."""
        if self._names[0] == "self":
            args = _renamed_input(args, kwargs)
        _spread_out(kwargs, self._out_names)
        _read_lengths(kwargs, self._length_names)
        if torch.compiler.is_compiling():
            args = _with_out_by_position(args, kwargs, self._names)
        return args

    def explain(self, error: RuntimeError, keywords: Iterable[str]) -> str | None:
        """A plainer message for arguments that fit no schema, or None if that is not the error."""
        call = self._overloads[0].name
        names = [name for overload in self._overloads for name in overload.names]
        # PyTorch's own complaint would be about the argument that the keyword was meant for.
        for keyword in keywords:
            if keyword not in names:
                nearest = difflib.get_close_matches(keyword, names, n=1)
                hint = f"; did you mean {nearest[0]}?" if nearest else ""
                return f"{call} has no argument named {keyword}{hint}"
        if type(error) is not RuntimeError or f"{call}()" not in str(error):
            return None
        lines = [
            line.split(" Declaration:")[0] for line in str(error).splitlines() if "() " in line
        ]
        return " Or: ".join(dict.fromkeys(lines))

    def signature(self) -> inspect.Signature:
        """The first overload's signature, for help() and inspect."""
        first, kind = self._overloads[0], inspect.Parameter
        return inspect.Signature(
            [
                kind(
                    arg.name,
                    kind.KEYWORD_ONLY if arg.kwarg_only else kind.POSITIONAL_OR_KEYWORD,
                    default=first.defaults.get(arg.name, kind.empty),
                )
                for arg in first.schema.arguments
            ]
        )
