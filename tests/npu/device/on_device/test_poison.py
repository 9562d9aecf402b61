"""Memory that was never written."""

import pytest
import torch
import torch_npu

from foothill.core import violations


@pytest.fixture(autouse=True)
def nothing_said_yet(monkeypatch):
    monkeypatch.setattr(violations, "_faults", {})


def regrown():
    x = torch.zeros(8, device="npu")
    x.untyped_storage().resize_(0)
    x.untyped_storage().resize_(32)
    return x


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.empty(8, device="npu"),
        lambda: torch.empty(8, device="npu", dtype=torch.bfloat16),
        lambda: torch.empty_like(torch.ones(2, 4, device="npu").T),
        lambda: torch.ones(1, device="npu").new_empty(2**24)[-8:],
        lambda: torch.ones(2, device="npu").resize_(8)[2:],
        regrown,
    ],
)
def test_floats_hold_nan(make):
    assert make().isnan().all()


def test_a_reused_block_is_poisoned_like_a_new_one():
    address = torch.ones(2**20, device="npu").data_ptr()
    x = torch.empty(2**20, device="npu")
    assert (x.data_ptr(), x.isnan().all().item()) == (address, True)


def test_other_types_hold_a_value_that_stands_out():
    assert torch.empty(1, dtype=torch.int32, device="npu").item() == 0x7F7F7F7F
    assert torch.empty(1, dtype=torch.bool, device="npu").view(torch.uint8).item() == 1
    assert torch.ones(2, device="npu").resize_(8)[:2].tolist() == [1, 1]


def test_the_host_is_told_once_where_poison_came_from(capsys):
    program = """x = torch.empty(4, 8, device="npu")
x[:3] = 1
y = torch_npu.npu_fast_gelu(x * 0)
for _ in range(2): y.sum().item()
"""
    exec(compile(program, "port.py", "exec"), {"torch": torch, "torch_npu": torch_npu})
    said = capsys.readouterr().err
    assert said.count("poison") == 1
    assert "empty leaves memory unwritten, at port.py:1 " in said
    assert "port.py:4 " in said


def test_nothing_is_said_of_what_was_written_or_masked(capsys, monkeypatch):
    x = torch.empty(4, 8, device="npu")
    x[:3] = 1
    assert x[:3].sum().item() == x.nan_to_num().sum().item() == 24
    assert (x[:3] * torch.nan).sum().cpu().isnan()
    x[3] = torch.nan
    assert x.sum().cpu().isnan()
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
    torch.npu.empty_cache()
    assert torch.empty(2**24, device="npu")[:8].tolist() == [0] * 8  # new pages
    assert capsys.readouterr().err == ""


def test_rows_that_a_call_leaves_undefined_are_poisoned_only_on_request(monkeypatch):
    def last_row():
        x, weight = torch.ones(4, 16).half().npu(), torch.ones(2, 16, 16).half().npu()
        options = {"group_list": torch.tensor([1, 3]).npu(), "split_item": 2, "group_type": 0}
        (y,) = torch_npu.npu_grouped_matmul([x], [weight], **options)
        assert y[:3].eq(16).all()
        return y[3]

    assert last_row().eq(0).all()
    monkeypatch.setenv("FOOTHILL_POISON_UNDEFINED", "1")
    assert last_row().isnan().all()
    monkeypatch.setenv("FOOTHILL_POISON_UNDEFINED", "maybe")
    with pytest.raises(RuntimeError, match="FOOTHILL_POISON_UNDEFINED"):
        last_row()
