"""Storage formats.

The C interface has no such calls, so these formulas are here and not among the composites.
"""

from typing import Any, TypeGuard

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.by_name import Arguments
from foothill.composite.declaration import Function, Gradients, composite
from foothill.composite.rules import TensorMeta, like
from foothill.npu.calls.overload import Overload, device_is_on
from foothill.npu.format_tags import Format, format_of, tagged

_NUMBERS = [member.value for member in Format]
# These arguments choose how a device tiles packed values, and change neither shape nor values.
_TILING = "customize_dtype", "input_dtype"
_CAST_ARGUMENTS = "self", "input", "acl_format", "dst"
_KEYWORDS = "*, int? customize_dtype=None, int? input_dtype=None"


def _check_format(acl_format: int) -> None:
    rules.choice("acl_format", acl_format, _NUMBERS)


def _cast_rule(self: Tensor, acl_format: int) -> TensorMeta:
    _check_format(acl_format)
    return like(self)


def _cast_backward(grad: Tensor) -> Gradients:
    return {"self": grad, "dst": None}


def _copy(tensor: Tensor, acl_format: int) -> Tensor:
    return tagged(tensor.clone(memory_format=torch.contiguous_format), acl_format)


class _Cast(Overload):
    def run(self, arguments: Arguments) -> Any:
        # On the host the operator always copies, since Inductor may reuse the memory of its result.
        tensor, target = arguments["self"], arguments[self.names[1]]
        if device_is_on() and _has_format(tensor, target):
            return tensor
        # A graph's replay copies only values to its result, so the tag is set here too.
        return tagged(
            super().run(arguments), target if isinstance(target, int) else format_of(target)
        )


def _is_tracing() -> bool:
    proxy = torch._C._TorchDispatchModeKey.PROXY
    return torch.compiler.is_compiling() or torch._C._get_dispatch_mode(proxy) is not None


def _skipping_needless_casts(cast: Function) -> Function:
    """Returns `self` before autograd sees the call, so that the result is no mere view of it."""

    def function(*args: Any, **kwargs: Any) -> Any:
        if not _is_tracing():
            given = [*args, *[kwargs[name] for name in _CAST_ARGUMENTS if name in kwargs]]
            if len(given) == len(args) + len(kwargs) == 2 and _has_format(*given):
                return given[0]
        return cast(*args, **kwargs)

    return function


def _has_format(tensor: object, target: object) -> bool:
    """False for anything unusual, which is left to the operator and its checks."""
    if not _is_plain(tensor):
        return False
    if _is_plain(target):
        return target.device == tensor.device and format_of(target) == format_of(tensor)
    return isinstance(target, int) and target == format_of(tensor)


def _is_plain(value: Any) -> TypeGuard[Tensor]:
    return (
        type(value) in (Tensor, torch.nn.Parameter)
        and torch._C._has_storage(value)
        and (value.device.type == "npu" or not device_is_on())
    )


@composite(rule=_cast_rule, backward=_cast_backward)
def format_cast(self: Tensor, acl_format: int) -> Tensor:
    """A copy whose storage is tagged with a format, for get_npu_format to report.

    If `self` has that format already, the result is `self` itself. On the device, the tag survives
    copy.deepcopy, torch.save and pickle. The gradient passes through.

    Args:
        self: any tensor. With fewer than 2 dimensions, FRACTAL_NZ gives ND.
        acl_format: a `torch_npu.Format`, such as ND (2) or FRACTAL_NZ (29).
        dst: in place of acl_format, a tensor that has the format.

    Returns:
        copy: the same shape, type and values.
    """
    return _copy(self, acl_format)


@composite(rule=lambda self: like(self), backward=_cast_backward)
def format_cast_like(self: Tensor, dst: Tensor) -> Tensor:
    return _copy(self, format_of(dst))


@composite(rule=lambda: None)
def format_cast_like_(self: Tensor, src: Tensor) -> None:
    """npu_format_cast in place. It tags the storage of `self`, and returns `self`.

    Readings:
        `self` takes the format of src and keeps its own values. Only the schema was read.
    """
    tagged(self, format_of(src))


@composite(rule=_check_format)
def format_cast_(self: Tensor, acl_format: int) -> None:
    tagged(self, acl_format)


def _returning_a_member(get: Function) -> Function:
    def function(*args: Any, **kwargs: Any) -> Any:
        number = get(*args, **kwargs)
        return number if _is_tracing() else Format(number)

    return function


@composite(rule=lambda: Format.ND.value)
def get_format(self: Tensor) -> int:
    """The format that the storage of `self` was last cast to, as a `torch_npu.Format`.

    A tensor that was never cast is NCHW (0) if it has 4 dimensions, NCDHW (30) if it has 5, and
    otherwise ND (2).

    Readings:
        A view of a tensor that was never cast goes by its own dimensions.
    """
    return format_of(self).value


_Cast(
    f"npu_format_cast(Tensor self, int acl_format, {_KEYWORDS}) -> Tensor",
    format_cast,
    no_effect=_TILING,
    wrapper=_skipping_needless_casts,
)
_Cast(
    f"npu_format_cast.Tensor(Tensor self, Tensor dst, {_KEYWORDS}) -> Tensor",
    format_cast_like,
    no_effect=_TILING,
)
Overload(
    f"npu_format_cast_(Tensor(a!) self, Tensor src, {_KEYWORDS}) -> Tensor(a!)",
    format_cast_like_,
    reads_no_values=True,
    no_effect=_TILING,
)
Overload(
    f"npu_format_cast_.acl_format(Tensor(a!) self, int acl_format, {_KEYWORDS}) -> Tensor(a!)",
    format_cast_,
    reads_no_values=True,
    no_effect=_TILING,
)
Overload(
    "get_npu_format(Tensor self) -> int",
    get_format,
    reads_no_values=True,
    wrapper=_returning_a_member,
)
