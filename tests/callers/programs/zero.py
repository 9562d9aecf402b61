"""One of two ranks, which trains with DeepSpeed's ZeRO and FusedAdam, and checks against the CPU.

Its argument is the file through which the ranks meet.
"""

import copy
import os
import sys

import deepspeed
import torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close

RANK = int(os.environ["RANK"])
# Adam would hide a gradient that was summed and not averaged, if eps were small.
ADAM = {"lr": 0.1, "weight_decay": 0.1, "eps": 0.1}
CLIP = 0.5

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 16), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 4))
batches, probe = torch.randn(3, 4, 6), torch.randn(5, 6)

plain = copy.deepcopy(model)
optimizer = torch.optim.AdamW(plain.parameters(), **ADAM)
norms = []
for batch in batches:
    optimizer.zero_grad()
    plain(batch).square().mean().backward()
    norms.append(nn.utils.clip_grad_norm_(plain.parameters(), CLIP).item())
    optimizer.step()

torch.npu.set_device(RANK)
dist.init_process_group("hccl", f"file://{sys.argv[1]}", rank=RANK, world_size=2)
for stage in (2, 3):
    config = {
        "train_batch_size": 4,
        "gradient_clipping": CLIP,
        "optimizer": {"type": "AdamW", "params": dict(ADAM)},
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 1000},
    }
    engine, *_ = deepspeed.initialize(model=copy.deepcopy(model), config=config)
    assert engine.device == torch.device("npu", RANK)
    for batch, norm in zip(batches, norms, strict=True):
        engine.backward(engine(batch.chunk(2)[RANK].npu()).square().mean())
        engine.step()
        assert_close(torch.tensor(float(engine.get_global_grad_norm())), torch.tensor(norm))
    with torch.no_grad():
        assert_close(engine(probe.npu()).cpu(), plain(probe))
dist.destroy_process_group()
