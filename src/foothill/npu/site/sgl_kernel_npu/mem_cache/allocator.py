"""Finds slots in the paged cache for a prefill's new tokens."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from .._steps import check_shape


def _alloc_extend(
    requests: int,
    prefix_lens: Tensor,
    seq_lens: Tensor,
    last_loc: Tensor,
    free_pages: Tensor,
    out: Tensor,
    rounded_requests: int,
    page_size: int,
    rounded_tokens: int,
) -> None:
    """Each request fills the page that holds its `last_loc`, and then takes free pages in order.

    The two rounded sizes only shape a Triton kernel's blocks, and have no effect.
    """
    per_request = {"prefix_lens": prefix_lens, "seq_lens": seq_lens, "last_loc": last_loc}
    for name, tensor in per_request.items():
        check_shape(name, tensor, requests)
    pages = iter(free_pages.tolist())
    slots = []
    for start, end, slot in zip(*(t.tolist() for t in per_request.values()), strict=True):
        for position in range(start, end):
            if position % page_size:
                slot += 1
            elif (page := next(pages, None)) is not None:
                slot = page * page_size
            else:
                raise ValueError(f"sgl_kernel_npu: {len(free_pages)} free pages are too few")
            slots.append(slot)
    check_shape("out", out, len(slots))
    out.copy_(torch.tensor(slots, dtype=out.dtype, device="cpu"))


class _AllocExtendKernel:
    """It is launched as a Triton kernel is, with a program for each request."""

    def __getitem__(self, grid: tuple[int]) -> Callable[..., None]:
        (requests,) = grid
        return functools.partial(_alloc_extend, requests)


alloc_extend_kernel = _AllocExtendKernel()
