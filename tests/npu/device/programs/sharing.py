"""npu tensors go to and from other processes."""

import torch
import torch.multiprocessing
import torch_npu
from torch.utils.data import DataLoader


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.full((2,), index, device="npu:1"), torch.empty(0, device="npu")


def add_one(inbox, outbox):
    column = inbox.get()
    outbox.put(str(torch_npu.get_npu_format(column.add_(1))))


if __name__ == "__main__":
    spawn = torch.multiprocessing.get_context("spawn")
    inbox, outbox = spawn.Queue(), spawn.Queue()
    (child := spawn.Process(target=add_one, args=(inbox, outbox), daemon=True)).start()

    loader = DataLoader(Rows(), 2, num_workers=1, multiprocessing_context=spawn, timeout=120)
    batches = [rows for rows, _ in loader]
    assert {rows.device for rows in batches} == {torch.device("npu:1")}
    assert torch.cat(batches).tolist() == [[index] * 2 for index in range(4)]

    x = torch_npu.npu_format_cast(torch.zeros(2, 2, device="npu:2"), 29)
    inbox.put(x[:, 1])
    assert outbox.get(timeout=120) == "FRACTAL_NZ"
    assert x.tolist() == [[0, 1], [0, 1]]
    assert torch.npu.memory_allocated(2) == x.nbytes
    child.join()

    # A queue's thread moves the storage while this one is writing to it.
    for _ in range(5):
        inbox.put(counts := torch.zeros(2**22, device="npu"))
        for _ in range(10):
            counts += 1
        assert inbox.get(timeout=120).unique().tolist() == counts.unique().tolist() == [10]
