"""Writes to a paged cache of keys and values."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, limits, rules
from foothill.composite.attention import paging
from foothill.composite.declaration import composite
from foothill.core.errors import AclError


class _Write(NamedTuple):
    key: Tensor
    value: Tensor
    key_cache: Tensor
    value_cache: Tensor

    def check(self, slots_name: str, slots: Tensor, *, in_pieces: bool) -> None:
        rules.dtype(slots_name, slots, *rules.INDICES)
        rules.shape("key", self.key, (None, None, None))
        rules.shape("value", self.value, (self.key.shape[0], None, None))
        rules.shape(slots_name, slots, self.key.shape[:1])
        rules.shape("key_cache", self.key_cache, [None] * 4, [None] * (5 if in_pieces else 4))
        blocks, block_size = self.key_cache.shape[0], self.key_cache.shape[-2 if in_pieces else 1]
        for name, tokens, cache in [
            ("key", self.key, self.key_cache),
            ("value", self.value, self.value_cache),
        ]:
            rules.dtype(name, tokens, cache.dtype)
            if not in_pieces:
                rules.shape(f"{name}_cache", cache, (blocks, block_size, *tokens.shape[1:]))
                continue
            piece, width = paging.piece_length(cache), tokens.shape[1] * tokens.shape[2]
            if width % piece:
                raise AclError(f"{name} has {width} elements a token; PA_NZ needs {piece}s of them")
            pieces = [width // piece]
            if cache.ndim == 5 and cache.shape[1] * cache.shape[2] == width // piece:
                pieces = list(cache.shape[1:3])
            shape = blocks, *pieces, block_size, piece
            rules.shape(f"{name}_cache, in cache_mode 'PA_NZ',", cache, shape)

    def run(self, slots_name: str, slots: Tensor, lowest: int | None, *, in_pieces: bool) -> None:
        caches = [c.movedim(-2, 1) if in_pieces else c for c in (self.key_cache, self.value_cache)]
        kernels.store([(self.key, caches[0]), (self.value, caches[1])], slots_name, slots, lowest)


def _scatter_rule(write: _Write, slot_mapping: Tensor, cache_mode: str | None) -> None:
    rules.choice("cache_mode", cache_mode, ("PA_NZ", "Norm", None))
    write.check("slot_mapping", slot_mapping, in_pieces=cache_mode == "PA_NZ")


@composite(
    rule=_scatter_rule,
    limits=[limits.one_type("key value"), limits.contiguous("key value key_cache value_cache")],
)
def scatter_pa_kv_cache(write: _Write, slot_mapping: Tensor, cache_mode: str | None) -> None:
    """Writes each token's key and value to its slot, in place. It returns None.

    Args:
        key, value: (T, N, Dk) and (T, N, Dv), each in its cache's type.
        slot_mapping: int32 or int64, (T,). Slot s is place s % block_size in block
            s // block_size. A token whose slot is -1 is skipped.
        cache_mode: with 'Norm' or None, a cache is (blocks, block_size, N, D). With 'PA_NZ', the
            default, it is (blocks, N * D / c, block_size, c), where c elements fill 32 bytes. It
            may also be viewed as (blocks, N, D / c, block_size, c).

    Readings:
        One source forbids slot -1, but callers pad with it.
        Where slots repeat, which token stays is undefined.

    Outside check:
        Tested, with real callers' code.
    """
    write.run("slot_mapping", slot_mapping, -1, in_pieces=cache_mode == "PA_NZ")


def _reshape_rule(write: _Write, slot_indices: Tensor) -> None:
    write.check("slot_indices", slot_indices, in_pieces=False)


@composite(rule=_reshape_rule)
def reshape_and_cache(write: _Write, slot_indices: Tensor) -> None:
    """npu_scatter_pa_kv_cache with cache_mode 'Norm'. Every negative slot is skipped.

    Outside check:
        Tested, with real callers' code.
    """
    write.run("slot_indices", slot_indices, None, in_pieces=False)


def _update_rule(self: Tensor, indices: Tensor, updates: Tensor) -> None:
    rules.dtype("indices", indices, *rules.INDICES)
    rules.rank("indices", indices, 1)
    rules.between("the last size of indices", indices.shape[-1], 1, self.ndim)
    rules.dtype("updates", updates, self.dtype)
    rules.shape("updates", updates, (*indices.shape[:-1], *self.shape[indices.shape[-1] :]))


@composite(
    rule=_update_rule,
    limits=[
        limits.types("self", *rules.FLOATS, torch.bool, torch.int64, torch.int8),
        limits.every("indices", "have at least 2 dimensions", lambda x: x.ndim >= 2),
    ],
)
def scatter_nd_update_(self: Tensor, indices: Tensor, updates: Tensor) -> None:
    """self[indices[i]] = updates[i], in place. It returns `self`.

    Args:
        indices: int32 or int64, (..., a). Each row indexes the first a dimensions of `self`.
        updates: in the type of `self`, of shape indices.shape[:-1] + self.shape[a:].

    Readings:
        A row of indices that holds -1 is padding, and is skipped.

    Outside check:
        Unchecked.
    """
    depth = indices.shape[-1]
    places = indices.reshape(-1, depth)
    for axis in range(depth):
        rules.indices("indices", places[:, axis], -1, self.shape[axis])
    kept = (places >= 0).all(1)
    self[places[kept].unbind(1)] = updates.reshape(len(places), *self.shape[depth:])[kept]
