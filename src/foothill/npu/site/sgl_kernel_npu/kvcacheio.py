"""Moving the cache between the device and the host. It can be imported, but not used."""

import enum

from ._steps import not_provided


class TransferDirection(enum.Enum):
    H2D = enum.auto()
    D2H = enum.auto()


transfer_kv_dim_exchange = not_provided("transfer_kv_dim_exchange", "a hierarchical cache")
