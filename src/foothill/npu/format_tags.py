"""Storage formats. foothill keeps one layout, and only remembers which format was asked for.

The tag is on the storage, so that it survives `parameter.data = tensor`.
"""

import enum
import functools
from typing import Any

import torch
from torch import Tensor


class Format(enum.IntEnum):
    """torch_npu.Format: the layouts of a device's memory."""

    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54

    def __str__(self) -> str:
        return self.name


_ATTRIBUTE = "acl_format"
_OF_NEW_TENSORS = {4: Format.NCHW, 5: Format.NCDHW}


def _tag_of(tensor: Tensor) -> int | None:
    number: int | None = vars(tensor.untyped_storage()).get(_ATTRIBUTE)
    return number


def format_of(tensor: Tensor) -> Format:
    number = _tag_of(tensor)
    return _OF_NEW_TENSORS.get(tensor.ndim, Format.ND) if number is None else Format(number)


def is_nz(tensor: Tensor) -> bool:
    return "NZ" in format_of(tensor).name


def is_private(tensor: Tensor) -> bool:
    """Whether it is in one of a device's own layouts, in which elements are not in order."""
    return _tag_of(tensor) is not None and format_of(tensor).name.startswith(
        ("FRACTAL", "NC1", "NDC1")
    )


def tagged(tensor: Tensor, acl_format: int) -> Tensor:
    """Tags the tensor's storage, and returns the tensor. NZ tiles a matrix, so a vector gets ND."""
    is_untiled = "NZ" in Format(acl_format).name and tensor.ndim < 2
    vars(tensor.untyped_storage())[_ATTRIBUTE] = int(Format.ND if is_untiled else acl_format)
    return tensor


def carried_over(source: Tensor, result: Tensor) -> Tensor:
    """Gives the result the source's tag, if that has one."""
    number = _tag_of(source)
    return result if number is None else tagged(result, number)


def _is_on_device(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, torch.nn.Parameter)
    return is_plain and tensor.device.type == "npu" and torch._C._has_storage(tensor)


def restore(tensor: Tensor, acl_format: int | None) -> Tensor:
    """Gives a copy of a tensor the original's tag, unless the copy has left the device."""
    if acl_format is not None and _is_on_device(tensor):
        vars(tensor.untyped_storage())[_ATTRIBUTE] = int(acl_format)
    return tensor


def _keep_through_deepcopy(tensor_class: Any) -> None:
    deepcopy = tensor_class.__deepcopy__

    @functools.wraps(deepcopy)
    def with_tag(self: Tensor, memo: dict[int, Any]) -> Tensor:
        return restore(deepcopy(self, memo), _tag_of(self) if _is_on_device(self) else None)

    tensor_class.__deepcopy__ = with_tag


def _keep_through_files() -> None:
    """A tensor's metadata is a set of flags. A PyTorch without the device ignores this one."""
    utils: Any = torch._utils
    get_metadata, set_metadata = utils.get_tensor_metadata, utils.set_tensor_metadata
    flags = {member.value: f"foothill_format_{member.name}" for member in Format}

    def get_with_tag(tensor: Tensor) -> Any:
        number = _tag_of(tensor) if _is_on_device(tensor) else None
        return get_metadata(tensor) | ({} if number is None else {flags[number]: True})

    def set_with_tag(tensor: Tensor, metadata: dict[str, bool]) -> None:
        set_metadata(tensor, metadata)
        restore(tensor, next((number for number, flag in flags.items() if flag in metadata), None))

    utils.get_tensor_metadata, utils.set_tensor_metadata = get_with_tag, set_with_tag


def register() -> None:
    """Makes copy.deepcopy, torch.save and pickle keep an npu tensor's format."""
    _keep_through_deepcopy(Tensor)
    _keep_through_deepcopy(torch.nn.Parameter)
    _keep_through_files()
