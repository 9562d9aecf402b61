"""The limits of PyTorch's own operators."""

import pytest
import torch
import torch_npu
from support import ROOT
from torch.testing import assert_close

import foothill
from foothill.core import violations
from foothill.npu.device import operator_limits
from foothill.npu.device.operator_limits import LIMITS


def values(device, dtype=torch.float32):
    return torch.arange(512.0).to(device, dtype)


def reversed_axes(device, rank):
    return values(device)[: 2**rank].view([2] * rank).permute(*reversed(range(rank)))


def image(device):
    return values(device).view(2, 4, 8, 8)


def indices(device):
    return torch.tensor([2, 0], device=device)


PAST_A_LIMIT = [
    ("copy", lambda d: reversed_axes(d, 9).contiguous()),
    ("copy", lambda d: reversed_axes(d, 9).reshape(-1)),
    ("index", lambda d: values(d, torch.complex64)[indices(d)]),
    ("index", lambda d: values(d, torch.complex64).gather(0, indices(d))),
    ("repeat_interleave", lambda d: values(d, torch.float64).repeat_interleave(2)),
    ("repeat_interleave", lambda d: values(d, torch.complex64).repeat_interleave(2)),
    ("sort", lambda d: values(d, torch.float64).sort(stable=True)[0]),
    ("random_", lambda d: torch.randint(3, 4, (2,), dtype=torch.uint16, device=d)),
    ("zero_", lambda d: torch.zeros(2, dtype=torch.uint64, device=d)),
    ("normal_", lambda d: 0 * torch.randn(2, dtype=torch.complex64, device=d)),
    ("to", lambda d: image(d).to(memory_format=torch.channels_last)),
    ("Tensor.contiguous", lambda d: image(d).contiguous(memory_format=torch.channels_last)),
    ("float8", lambda d: values(d)[:9].to(torch.float8_e4m3fn).float()),
    ("float8", lambda d: torch.ones(2).to(torch.float8_e4m3fn).to(d).float()),
    ("float8", lambda d: indices(d).byte().view(torch.float8_e4m3fn).float()),
]


@pytest.mark.parametrize(("name", "call"), PAST_A_LIMIT)
def test_a_limit_in_each_mode(name, call, monkeypatch):
    limit, expected = LIMITS[name][1], call("cpu")
    for mode in (torch.enable_grad, torch.inference_mode):
        with mode(), pytest.raises(RuntimeError, match=f"{limit.source}.*--limits"):
            call("npu")
    with foothill.product(
        next(name for name in ("950", "inference") if name not in limit.products)
    ):
        assert_close(call("npu").cpu(), expected)

    monkeypatch.setattr(violations, "_tallies", {})
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
    assert_close(call("npu").cpu(), expected)
    assert violations.report() == ""
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "warn")
    assert_close(call("npu").cpu(), expected)
    assert limit.source in violations.report()
    assert (
        f"test_limits.py:{call.__code__.co_firstlineno} in <lambda> (1 call)" in violations.report()
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda d: reversed_axes(d, 8).contiguous(),
        lambda d: reversed_axes(d, 9)[0],
        lambda d: values("cpu").view([2] * 9).to(d),
        lambda d: values(d, torch.complex64)[2:5] * 2,
        lambda d: values(d, torch.float64).cumsum(0),
        lambda d: torch.where(values(d) > 3, values(d), 1.0),
        lambda d: values(d, torch.float64).sort()[0] + values(d, torch.complex128),
        lambda d: values(d, torch.float64).argsort(),
        lambda d: values(d, torch.float64)[:2].repeat_interleave(indices(d)),
        lambda d: torch.empty(2, dtype=torch.uint64, device=d).fill_(1),
        lambda d: values(d, torch.bfloat16).repeat_interleave(2),
        lambda d: image(d).permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last),
        lambda d: values(d, torch.float64).double(),
        lambda d: torch.where(values(d) > 3, 0, 1),
        lambda d: torch.where(values(d) > 3, values(d), torch.tensor(1.0)),
        lambda d: torch.where(values(d) > 3, torch.tensor(1.0), values(d)),
        lambda d: torch.where(values(d) > 3, values(d), values(d)[0]),
    ],
)
def test_calls_just_within_the_limits(call):
    assert_close(call("npu").cpu(), call("cpu"))


def test_unsigned_sums_and_casts_of_bfloat16():
    x = torch.tensor([65535], dtype=torch.uint16).npu()
    with pytest.raises(RuntimeError, match="uint16, uint32 or uint64"):
        x + x
    with foothill.product("inference"):
        assert (x + x).tolist() == [65534]
        with pytest.raises(RuntimeError, match="from float32 to bfloat16"):
            values("npu").bfloat16()
        with pytest.raises(RuntimeError, match="from bfloat16 to float16"):
            values("cpu", torch.bfloat16).npu().half()


def test_a_cast_to_float64_gives_float32_with_one_warning(monkeypatch, recwarn):
    operator_limits._warn_of_float32.cache_clear()
    x, wide = values("npu", torch.half), values("npu", torch.float64).requires_grad_()
    assert "0." in repr(x)
    (wide.float() * 2).sum().backward()
    assert (x.to("npu", torch.float64).dtype, wide.grad.dtype, len(recwarn)) == (
        wide.dtype,
    ) * 2 + (0,)
    assert x.double().dtype == x.to(torch.float64).dtype == torch.float32
    assert [(warning.filename, "float32" in str(warning)) for warning in recwarn] == [
        (__file__, True)
    ]
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
    assert x.double().dtype == torch.float64


@pytest.mark.parametrize(("dtype", "width"), [(torch.half, 24), (torch.int8, 48)])
def test_an_nz_weight_of_experts_must_fill_its_tiles(dtype, width):
    def multiply(width, acl_format):
        x, weight = (
            torch.ones(4, 32, dtype=dtype).npu(),
            torch.ones(2, 32, width, dtype=dtype).npu(),
        )
        options = {"group_list": indices("npu").flip(0) * 2, "split_item": 2, "group_type": 0}
        options["output_dtype"] = torch.int32 if dtype == torch.int8 else dtype
        weight = torch_npu.npu_format_cast(weight, acl_format)
        return torch_npu.npu_grouped_matmul([x], [weight], **options)[0]

    assert multiply(width, 2).eq(32).all()
    assert multiply(64, 29).eq(32).all()
    with pytest.raises(RuntimeError, match="NZ weight"):
        multiply(width, 29)


def test_repeat_interleave_keeps_its_gradient():
    x = torch.ones(2, device="npu", requires_grad=True)
    x.repeat_interleave(indices("npu")).sum().backward()
    assert x.grad.tolist() == [2, 0]


def test_the_steps_inside_a_torch_npu_call_violate_no_limit_and_take_no_memory(monkeypatch):
    monkeypatch.setattr(violations, "_tallies", {})
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "warn")
    x = values("npu:5", torch.bfloat16).view([2] * 9).mT
    torch.npu.reset_peak_memory_stats(5)
    before = torch.npu.memory_allocated(5)
    y = torch.ops.npu.npu_fast_gelu(x)
    assert torch.npu.max_memory_allocated(5) == torch.npu.memory_allocated(5) == before + y.nbytes
    assert "violated 1 limit" in violations.report()
    assert "npu_fast_gelu" in violations.report()


def test_a_compiled_graphs_violation_is_placed_in_the_program(monkeypatch):
    monkeypatch.setattr(violations, "_tallies", {})
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "warn")
    torch.compile(lambda x: x[[0]], fullgraph=True)(values("npu", torch.complex64))
    assert "test_limits.py:" in violations.report()


def test_the_report_lists_every_place_and_a_backward_s_forward(monkeypatch):
    monkeypatch.setattr(violations, "_tallies", {})
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "warn")
    x, table = torch.ones(33, 32, 2, 2).npu(), torch.ones(1, 1, 2, 2).npu().requires_grad_()
    program = "torch.ops.npu.npu_rotary_mul(x, table, table).sum().backward()\n" * 7
    exec(compile(program, "port.py", "exec"), {"torch": torch, "x": x, "table": table})
    assert all(
        f"port.py:{line} in <module> (1 call)" in violations.report() for line in range(1, 8)
    )


def test_the_manual_s_table_is_the_data():
    rows = [
        f"| {subject} | {limit.text} | {', '.join(limit.products)} | {limit.source} |"
        for subject, limit in LIMITS.values()
    ]
    table = "\n".join(["| Operator | Limit | Products | Source |", "|---|---|---|---|", *rows])
    page = (ROOT / "docs/reference/npu.md").read_text()
    assert f"\n\n{table}\n\n" in page, f"paste this:\n{table}"
