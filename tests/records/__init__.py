"""A record for each torch_npu call, a module for each family. Importing this imports PyTorch."""

from records import (
    attention,
    caches,
    experts,
    layers,
    matmuls,
    quantization,
    serving,
)

RECORDS = {
    record.name: record
    for family in (layers, quantization, matmuls, experts, attention, serving, caches)
    for record in family.RECORDS
}
