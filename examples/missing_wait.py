import torch
import torch_npu

weight, side = torch.ones(64, device="npu"), torch.npu.Stream()
with torch.npu.stream(side):
    batch = torch.full((8, 64), 3.0, device="npu")
# Missing: torch.npu.current_stream().wait_stream(side)
y, rstd = torch_npu.npu_rms_norm(batch, weight)
print(f"{y.mean().item():.3f}")
