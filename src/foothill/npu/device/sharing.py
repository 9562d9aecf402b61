"""Sends npu tensors to other processes, as a queue or a DataLoader's worker does.

The storage moves into shared memory, as a CPU storage does, so each side sees the other's writes.
"""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import UntypedStorage
from torch.multiprocessing import reductions

from foothill.npu.device import native

# The attribute of an npu storage that holds the shared CPU storage over the same memory.
_SHARED = "_foothill_shared"


def _bytes_of(storage: UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _move_into(storage: UntypedStorage, shared: UntypedStorage) -> None:
    native.operators.move_into(_bytes_of(storage), _bytes_of(shared))
    vars(storage)[_SHARED] = shared


def _reduce(storage: UntypedStorage) -> Any:
    if storage.device.type != "npu":
        return reductions.reduce_storage(storage)
    shared = vars(storage).get(_SHARED)
    # Resizing a storage gives it new memory.
    if shared is None or shared.data_ptr() != storage.data_ptr():
        _move_into(storage, UntypedStorage._new_shared(storage.nbytes()))
    return _rebuild, (storage.device, vars(storage))


def _rebuild(device: torch.device, attributes: dict[str, Any]) -> UntypedStorage:
    storage = torch.empty(0, device=device).untyped_storage()
    vars(storage).update(attributes)
    _move_into(storage, attributes[_SHARED])
    return storage


def register() -> None:
    ForkingPickler.register(UntypedStorage, _reduce)
