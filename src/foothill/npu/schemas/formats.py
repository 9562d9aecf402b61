"""Storage formats.

The C interface has no such calls, so these formulas are here and not among the composites.
"""

from typing import Any, TypeGuard

import torch
from torch import Tensor

from foothill.composite import confusion_transpose, rules
from foothill.composite.by_name import Arguments
from foothill.composite.declaration import Function, Gradients, composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError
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
        customize_dtype, input_dtype: they choose how a device tiles packed values.

    Returns:
        copy: the same shape, type and values.

    Outside check:
        Tested, with real callers' code.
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

    Outside check:
        Tested, with real callers' code.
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

    Outside check:
        Tested, with real callers' code.
    """
    return format_of(self).value


def _empty_rule(
    size: list[int],
    dtype: torch.dtype | None,
    layout: torch.layout | None,
    pin_memory: bool | None,
    acl_format: int,
) -> TensorMeta:
    if any(length < 0 for length in size):
        raise AclError(f"size is {size}; no size may be negative")
    rules.choice("layout", layout, (torch.strided, None))
    rules.choice("pin_memory", pin_memory, (False, None))
    _check_format(acl_format)
    return TensorMeta(size, dtype or torch.get_default_dtype())


@composite(rule=_empty_rule)
def empty_with_format(
    size: list[int], dtype: torch.dtype | None, device: torch.device, acl_format: int
) -> Tensor:
    """torch.empty, with its storage tagged as npu_format_cast would tag it.

    Readings:
        While the virtual device is on, a `device` of None is the current npu, and the CPU is
            refused.

    Outside check:
        Unchecked.
    """
    return tagged(torch.empty(size, dtype=dtype, device=device), acl_format)


class _Empty(Overload):
    def _device(self, arguments: Arguments) -> torch.device:
        device: torch.device = arguments["device"] or torch.device(
            "npu" if device_is_on() else "cpu"
        )
        if device_is_on() and device.type not in ("npu", "meta"):
            raise AclError(f"device is {device}; {self.name} needs an npu")
        return device

    def run(self, arguments: Arguments) -> Any:
        """It launches nothing, so its result counts as unwritten, as that of torch.empty does."""
        device, expected = self.check(arguments)
        return self.composite.compute({**arguments, "device": device}, expected)


def _prefetch_rule(max_size: int, offset: int) -> None:
    rules.between("max_size", max_size, 1)
    rules.between("offset", offset, 0)


@composite(rule=_prefetch_rule)
def prefetch() -> None:
    """On a device, it loads a part of `self` into a cache. Here it only checks its arguments.

    Args:
        max_size: 1 or more.
        offset: 0 or more.

    Readings:
        It reads no value that a program can see, so it cannot race with a write.

    Outside check:
        Unchecked.
    """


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
_Empty(
    "empty_with_format(int[] size, *, ScalarType? dtype=None, Layout? layout=None, "
    "Device? device=None, bool? pin_memory=None, int acl_format=2, "
    "int? base_addr_aligned_kb=None) -> Tensor",
    empty_with_format,
)
Overload(
    "npu_confusion_transpose(Tensor self, int[] perm, int[] shape, bool transpose_first) -> Tensor",
    confusion_transpose.confusion_transpose,
)
Overload(
    "npu_prefetch(Tensor self, Tensor? dependency, int max_size, int offset=0) -> ()",
    prefetch,
    reads_no_values=True,
    no_effect=("self", "dependency", "max_size", "offset"),
)
