"""A CUDA program, moved by one import. Its argument is a file for its process group."""

import io
import sys

import torch_npu  # isort: skip
import torch
import torch.distributed as dist
from torch_npu.contrib import transfer_to_npu  # noqa: F401

assert torch.cuda.is_available()
assert torch.cuda.device_count() == torch_npu.npu.device_count() == 2
torch.cuda.set_device("cuda:1")
x = torch.ones(2)
torch.save(x, file := io.BytesIO())
with torch.device("cuda"):
    made_by_default = torch.zeros(2)
for tensor in [
    x.cuda(),
    x.cuda(torch.device("cuda", 1)),
    x.to("cuda", torch.half),
    x.to(device=torch.device("cuda:1")),
    x.new_ones(2, device="cuda"),
    torch.tensor([1], device="cuda"),
    torch.zeros_like(x, device="cuda"),
    torch.randn(2, device="cuda", generator=torch.Generator("cuda")),
    torch.load(io.BytesIO(file.getvalue()), map_location="cuda:1"),
    torch.nn.Linear(2, 2).cuda().weight,
    torch.nn.Linear(2, 2).to("cuda").weight,
    torch.fft.fftfreq(5, device="cuda:1"),
    torch.fft.rfftfreq(5, device="cuda"),
    torch.hann_window(5, device="cuda"),
    torch.empty_permuted((2, 3), (1, 0), device="cuda"),
    made_by_default,
    torch.cuda.IntTensor([0]),
]:
    assert tensor.device == torch.device("npu:1")
    assert tensor.is_cuda
assert not x.is_cuda
assert torch.cuda.DoubleTensor([1]).dtype == torch.float32
assert torch.cuda is torch.get_device_module("cuda") is torch.npu
for made in (torch.Event("cuda:0"), torch.Stream(device="cuda:0")):
    assert made.device.type == "npu"
assert isinstance(torch.cuda.Event(), torch.Event)
assert issubclass(torch.cuda.Stream, torch.Stream)
assert torch.compile(lambda x: x.cuda() * 2)(x).tolist() == [2, 2]
assert torch.cuda.memory_allocated("cuda:1") > 0
with torch.cuda.device("cuda:0"), torch.cuda.stream(torch.cuda.Stream("cuda:0")):
    assert torch.cuda.current_device() == 0

options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
dist.init_process_group("nccl", f"file://{sys.argv[1]}", rank=0, world_size=1, pg_options=options)
assert isinstance(dist.group.WORLD._get_backend(torch.device("npu")), dist.ProcessGroupNCCL)
assert dist.get_backend() == "hccl"
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).cuda(), ["cuda:1"])
optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler("cuda", 4.0)
for autocast in (torch.autocast("cuda"), torch.cuda.amp.autocast()):
    with autocast:
        y = model(x.cuda())
    assert y.dtype == torch.half
    scaler.scale(y.sum()).backward()
    scaler.step(optimizer)
    scaler.update()
assert model.module.bias.grad.tolist() == [1.25, 1.25]
dist.destroy_process_group()
