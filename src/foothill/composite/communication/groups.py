"""The ranks that make a call together, and the exchanges between them.

Every exchange is one all-to-all of bytes, which any back end of torch.distributed can do.
"""

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill.core.errors import AclError

# The room for what a rank tells the others before a call. It is the same for every call, so that
# ranks which make different calls still hear each other.
_STATEMENT_BYTES = 1024
_LONGEST_REFUSAL = 400


class Group:
    """The process group that the argument `argument` names, for tensors on `device`."""

    def __init__(self, argument: str, name: str, device: torch.device) -> None:
        c10d: Any = torch._C._distributed_c10d
        try:
            self._group = c10d._resolve_process_group(name)
        except RuntimeError:
            raise AclError(
                f"{argument} is {name!r}, which names no process group of this rank; it must be "
                "what get_hccl_comm_name returns, or without the device a group's group_name"
            ) from None
        if device.type not in [served.type for served in self._group._device_types]:
            raise AclError(f"{argument} names a group that has no back end for {device.type}")
        self._argument, self._device = argument, device
        self.rank: int = self._group.rank()
        self.size: int = self._group.size()

    def check_size(self, name: str, size: int) -> None:
        if size != self.size:
            raise AclError(f"{name} is {size}; it must be {self.size}, as in {self._argument}")

    def check_rank(self, name: str, rank: int) -> None:
        if rank != self.rank:
            raise AclError(f"{name} is {rank}; it must be {self.rank}, as in {self._argument}")

    @contextlib.contextmanager
    def agreeing(self, call: str, terms: dict[str, object]) -> Iterator[None]:
        """Surrounds a call's checks. If they fail on any rank, or `terms` differ, all ranks raise.

        Nothing else has been sent by then, so the group can still be used.
        """
        mine = {"the call": call} | {name: str(value) for name, value in terms.items()}
        try:
            yield
        except AclError as refusal:
            self._statements({"refusal": str(refusal)[:_LONGEST_REFUSAL]})
            raise
        statements = self._statements(mine)
        for rank, theirs in enumerate(statements):
            if "refusal" in theirs:
                raise AclError(f"rank {rank} of {self._argument} has refused: {theirs['refusal']}")
        for rank, theirs in enumerate(statements):
            for name, value in mine.items():
                if theirs[name] != value:
                    raise AclError(
                        f"two ranks of {self._argument} disagree: {name} is {value} on rank "
                        f"{self.rank}, and {theirs[name]} on rank {rank}"
                    )

    def _statements(self, mine: dict[str, str]) -> list[dict[str, str]]:
        text = bytearray(json.dumps(mine).encode().ljust(_STATEMENT_BYTES))
        (texts,) = self.gathered(torch.frombuffer(text, dtype=torch.uint8).to(self._device)[None])
        return [json.loads(row.tobytes()) for row in texts.cpu().numpy()]

    def gathered(self, *tensors: Tensor) -> list[Tensor]:
        """For each tensor, every rank's rows, in the order of the ranks."""
        return self.swapped(*(torch.cat([tensor] * self.size) for tensor in tensors))

    def swapped(self, *tensors: Tensor) -> list[Tensor]:
        """An exchange in equal shares."""
        shares = [len(tensors[0]) // self.size] * self.size
        return self.exchanged(tensors, shares, shares)

    def exchanged(
        self, tensors: Sequence[Tensor], sends: list[int], receives: list[int]
    ) -> list[Tensor]:
        """Sends rank r the next sends[r] rows of each tensor. Returns the rows that arrive."""
        columns = [_as_bytes(tensor) for tensor in tensors]
        outgoing = torch.cat(columns, 1) if columns[1:] else columns[0]
        incoming = outgoing.new_empty(sum(receives), outgoing.shape[1])
        if outgoing.shape[1]:
            self._group.alltoall_base(incoming, outgoing, receives, sends).wait()
        parts = incoming.split([column.shape[1] for column in columns], 1)
        return [_from_bytes(part, like) for part, like in zip(parts, tensors, strict=True)]


def _as_bytes(tensor: Tensor) -> Tensor:
    """A row of bytes for each of its rows."""
    flat = tensor.contiguous().as_strided([tensor.numel()], [1])
    return flat.view(torch.uint8).view(len(tensor), math.prod(tensor.shape[1:]) * tensor.itemsize)


def _from_bytes(rows: Tensor, like: Tensor) -> Tensor:
    tensor = like.new_empty(len(rows), *like.shape[1:])
    _as_bytes(tensor).copy_(rows)
    return tensor
