"""Four ranks on two nodes train with FSDP2, and each checks that it matches the CPU.

Its argument is the file through which the ranks meet.
"""

import copy
import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

RANK, SIZE, LOCAL_RANK, NODE = (
    int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "GROUP_RANK")
)


def train(model, batches):
    """With SGD, since Adam would hide a gradient that was summed and not averaged."""
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


# The second node's ranks are 2 and 3, but its devices are 0 and 1, as the first's are.
assert (SIZE, torch.npu.device_count()) == (4, 2)
torch.npu.set_device(LOCAL_RANK)
dist.init_process_group("hccl", f"file://{sys.argv[1]}", timedelta(minutes=3), SIZE, RANK)

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 4))
batches = torch.randn(3, 2 * SIZE, 5)
expected = train(copy.deepcopy(model), batches)

over_all = init_device_mesh("npu", (SIZE,))
within_nodes = init_device_mesh("npu", (2, 2), mesh_dim_names=("replicate", "shard"))
for mesh, rows in [(over_all, 4), (within_nodes, 8)]:
    sharded = copy.deepcopy(model)
    for module in (sharded[0], sharded):
        fully_shard(module, mesh=mesh)
    weights = train(sharded, batches.chunk(SIZE, 1)[RANK].npu())
    shard = weights[0].to_local()
    assert (shard.device, len(shard)) == (torch.device("npu", LOCAL_RANK), rows)
    assert_close([weight.full_tensor().cpu() for weight in weights], expected)

dist.barrier()
dist.destroy_process_group()
print(f"rank {RANK} passed on node {NODE}")
