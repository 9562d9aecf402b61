"""Each device's default generator. Its state is 16 bytes: a seed and an offset."""

import functools
from collections.abc import Iterable

import torch

from foothill.npu.device import native

from .._missing import missing
from .devices import Device, device_count, index_of, started_with

__all__ = [
    "default_generators",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]

__getattr__ = functools.partial(missing, "torch.npu.random")

default_generators: list[torch.Generator] = []


def _adopt_generators() -> None:
    """They begin with the CPU's seed, so that an earlier torch.manual_seed holds for them too."""
    default_generators[:] = map(native.operators.default_generator, range(started_with().devices))
    manual_seed_all(torch.initial_seed())


def manual_seed(seed: int) -> None:
    """Seeds the current device."""
    default_generators[torch._C._accelerator_hooks_get_current_device()].manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    for generator in default_generators:
        generator.manual_seed(int(seed))


def seed() -> None:
    """Seeds the current device at random."""
    default_generators[index_of(None)].seed()


def seed_all() -> None:
    """Gives every device the same random seed."""
    manual_seed_all(default_generators[0].seed())


def initial_seed() -> int:
    return default_generators[index_of(None)].initial_seed()


def get_rng_state(device: Device = "npu") -> torch.Tensor:
    """A CPU tensor of 16 uint8 values."""
    return default_generators[index_of(device)].get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = "npu") -> None:
    default_generators[index_of(device)].set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
