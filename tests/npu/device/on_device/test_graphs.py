"""Capture, replay and update."""

import copy
import functools
import threading

import pytest
import torch
import torch_npu
from torch import nn
from torch.testing import assert_close

import foothill
from foothill.core import violations


def ones(*shape, **options):
    return torch.ones(*shape, device="npu", **options)


def captured(function, **options):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph, **options):
        results = function()
    return graph, results


def test_a_capture_computes_nothing_and_a_replay_uses_the_same_memory():
    count, x, number = ones(1), ones(4), torch.tensor(2.0)

    def step():
        assert torch.npu.is_current_stream_capturing()
        count.add_(1)
        return x * number, torch.rand(8, device="npu")

    graph, (y, noise) = captured(step)
    assert (count.item(), y.isnan().all().item()) == (1, True)
    address = y.data_ptr()
    graph.replay()
    earlier = noise.clone()
    x.fill_(3), number.fill_(5)
    graph.replay()
    assert (count.item(), y.tolist(), y.data_ptr()) == (3, [6] * 4, address)
    assert not torch.equal(noise, earlier)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sort(-1),
        lambda x: torch.add(x, x, out=x.new_empty(0)),
        lambda x: x[x.argsort(0)[:, 0]].T.contiguous(),
        lambda x: (x.abs() * 9).long() // (x.abs().long() + 1),
        lambda x: torch.cat(torch._foreach_mul(x.unbind(), 2)),
        lambda x: x.clone().index_put_((x > 0,), x.new_zeros(())),
        lambda x: (x + 1).resize_(8, 8)[:4],
        lambda x: torch.fft.rfft(x.half()).real,
        lambda x: nn.functional.scaled_dot_product_attention(*[x[None, None]] * 3),
        lambda x: torch_npu.npu_dynamic_quant(x.half()),
        lambda x: torch_npu.get_npu_format(torch_npu.npu_format_cast(x, 29)).value * x,
        lambda x: foothill.rms_norm(x, x[0]),
        lambda x: foothill.norm(x, out=x.new_empty(4)),
    ],
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_replay_gives_the_eager_result_for_new_values(function, mode):
    x = torch.zeros(4, 8, device="npu")
    with mode():
        graph, results = captured(lambda: function(x))
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_close(results, function(x), rtol=0, atol=0)


def test_a_whole_training_step():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.gamma = nn.Linear(8, 8), nn.Parameter(torch.ones(8))

        def forward(self, x):
            return torch_npu.npu_rms_norm(self.first(x).tanh(), self.gamma)[0].sin().mean()

    def step(model, optimizer):
        optimizer.zero_grad()
        model(x).backward()
        optimizer.step()

    x, models = torch.randn(4, 8).npu(), [first := Model().npu(), copy.deepcopy(first)]
    steps = [functools.partial(step, m, torch.optim.SGD(m.parameters(), 0.1)) for m in models]
    graph, _ = captured(steps[0])
    for _ in range(3):
        x.normal_()
        graph.replay(), steps[1]()
    assert_close(models[0].state_dict(), models[1].state_dict(), rtol=0, atol=0)


def test_a_capture_leaves_running_statistics_alone():
    norm, x = nn.BatchNorm1d(2).npu(), ones(4, 2)
    graph, _ = captured(lambda: norm(x * 2))
    assert norm.running_mean.tolist() == [0, 0]
    graph.replay()
    with torch.npu.stream(torch.npu.Stream()), pytest.raises(RuntimeError, match="race"):
        norm.running_mean.sum()
    assert norm.running_mean.tolist() == pytest.approx([0.2, 0.2])


def test_a_graph_reuses_its_dropped_memory_and_frees_all_at_a_reset():
    x = ones(2**18)
    before = torch.npu.memory_allocated()
    graph, y = captured(lambda: functools.reduce(lambda y, _: y + 1, range(50), x))
    assert torch.npu.memory_allocated() - before == 2 * x.nbytes
    graph.replay()
    assert y.unique().tolist() == [51]
    graph.reset()
    del y
    assert torch.npu.memory_allocated() == before


def test_graphs_of_one_pool_may_use_what_the_program_has_dropped():
    x = ones(4)
    first, y = captured(lambda: x + 1)
    second, z = captured(lambda: y * 3, pool=first.pool())  # noqa: F821
    stranger, _ = captured(lambda: y * 3)  # noqa: F821
    del y
    first.replay(), first.reset(), second.replay()
    assert z.tolist() == [6] * 4
    second.reset()
    with pytest.raises(RuntimeError, match="freed"):
        stranger.replay()


def test_pinned_memory_is_read_and_written_at_each_replay():
    source, target = torch.ones(4).pin_memory(), torch.zeros(4).pin_memory()
    graph, _ = captured(lambda: target.copy_(source.npu(non_blocking=True) * 2, non_blocking=True))
    source.fill_(4)
    graph.replay()
    with pytest.raises(RuntimeError, match="before it has arrived"):
        target.sum()
    torch.npu.synchronize()
    assert target.tolist() == [8] * 4


def with_a_branch(x, is_joined=True, waits_to_read=True):
    main, side = torch.npu.current_stream(), torch.npu.Stream()
    side.wait_stream(main)
    with torch.npu.stream(side):
        y = x * 2
    z = None if waits_to_read else y + 1
    if is_joined:
        main.wait_stream(side)
    return y if z is None else z


def test_a_replay_is_checked_for_races_inside_and_outside():
    x, side = ones(4), torch.npu.Stream()
    racing, _ = captured(lambda: with_a_branch(x, waits_to_read=False))
    with pytest.raises(RuntimeError, match=r"(?s)two streams race.*branch.*replayed at"):
        racing.replay()
    graph, y = captured(lambda: with_a_branch(x))
    with torch.npu.stream(side):
        graph.replay()
    with pytest.raises(RuntimeError, match="two streams race"):
        y.sum()
    side.synchronize()
    assert y.tolist() == [2] * 4


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x * (x + 1).sum().item() / 4, "host cannot wait"),
        (lambda x: (x + 1).cpu().npu(), "host cannot wait"),
        (lambda x: (x * 2)[x > 0], "host cannot wait"),
        (lambda x: x * torch.full((4,), 2.0).npu(non_blocking=True), "host cannot wait"),
        (lambda x: (torch.npu.synchronize(), x * 2)[1], "host cannot wait"),
        (lambda x: (torch.npu.current_stream().synchronize(), x * 2)[1], "host cannot wait"),
        (lambda x: (torch.npu.Stream.record_event(now()).synchronize(), x * 2)[1], "cannot wait"),
        (lambda x: (torch.npu.default_generators[0].get_offset(), x * 2)[1], "generator"),
        (lambda x: with_a_branch(x, is_joined=False), "has not been waited for"),
    ],
)
def test_what_a_capture_forbids_in_each_mode(function, words, monkeypatch):
    x = ones(4)
    with pytest.raises(RuntimeError, match=words) as refusal:
        captured(lambda: function(x))
    assert str(refusal.value).count("test_graphs.py:") == 2
    assert not torch.npu.is_current_stream_capturing()
    for mode in ("off", "warn"):
        monkeypatch.setattr(violations, "_faults", {})
        monkeypatch.setenv("FOOTHILL_NPU_LIMITS", mode)
        graph, y = captured(lambda: function(x))
        graph.replay()
        assert y.tolist() == [2] * 4
        assert (words in violations.report()) == (mode == "warn")


now = torch.npu.current_stream


def test_a_replay_on_rebound_memory_is_refused_before_it_writes(monkeypatch):
    count, weight = ones(1), nn.Parameter(ones(4), requires_grad=False)
    graph, y = captured(lambda: count.add_(1) * weight)
    weight.data = weight * 3
    with pytest.raises(RuntimeError, match=r"(?s)has been freed.*mul's other.*copy_"):
        graph.replay()
    assert count.item() == 1
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
    graph.replay()
    assert (count.item(), y.tolist()) == (2, [0] * 4)


def test_misuse(monkeypatch):
    graph, side = torch.npu.NPUGraph(), torch.npu.Stream()
    done, _ = captured(lambda: ones(1))
    for call, words in [
        (graph.replay, "capture has succeeded"),
        (graph.capture_end, "not being captured"),
        (graph.capture_begin, "default stream"),
        (lambda: graph.capture_begin(capture_error_mode="lax"), "capture_error_mode"),
        (lambda: graph.capture_begin("pool"), "graph_pool_handle"),
        (done.capture_begin, "captured already"),
        (lambda: done.update([{}]), "auto_dispatch_capture"),
        (lambda: captured(done.replay), "being captured"),
        (lambda: torch.npu.graph_task_group_begin(side), "being captured"),
        (lambda: torch.npu.graph_task_update_end(side), "has not been called"),
        (lambda: captured(lambda: ones(2) + ones(3)), "must match"),
        (lambda: captured(lambda: torch_npu.npu_fast_gelu(ones([1] * 9))), "dimensions"),
    ]:
        with pytest.raises((RuntimeError, TypeError), match=words):
            call()
    with torch.npu.stream(side):
        graph.capture_begin()
    with pytest.raises(RuntimeError, match="where it began"):
        graph.capture_end()
    graph.reset()
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "2")
    with pytest.raises(RuntimeError, match="TASK_QUEUE_ENABLE"):
        captured(lambda: None)


@pytest.fixture
def attend():
    q, k, v = (torch.randn(1, 4, length, 128).half().npu() for length in (1, 16, 16))

    def call(length, **more):
        more |= {"num_heads": 4, "input_layout": "BNSD", "actual_seq_lengths_kv": [length]}
        return torch_npu.npu_fused_infer_attention_score(q, k, v, **more)[0]

    return call


def test_an_update_may_come_before_its_replay_after_it_or_beside_it(attend):
    graph, out = captured(lambda: attend(1) + attend(2), auto_dispatch_capture=True)
    for length, order in enumerate(["before", "after", "beside"] * 2, 3):
        lengths = [[length], torch.tensor([length + 1])]
        changes = [{"actual_seq_lengths_kv": each, "scale": 9.0} for each in lengths]
        thread = threading.Timer(0.05, graph.update, [changes])
        if order == "before":
            graph.update(changes)
        graph.replay()
        doubled = out * 2  # launched behind a replay that may be stalled
        if order == "after":
            assert not torch.npu.current_stream().query()
            graph.update(changes)
        if order == "beside":
            thread.start()
        assert torch.equal(doubled.cpu(), 2 * (attend(length) + attend(length + 1)).cpu())
        thread.join() if order == "beside" else None
    with pytest.raises(RuntimeError, match="3 dicts for 2 captured calls"):
        graph.update([{}] * 3)


def test_a_replay_without_an_update_is_reported(attend, monkeypatch):
    monkeypatch.setattr("foothill.npu.device.faults._SECONDS_FOR_AN_UPDATE", 0)
    graph, out = captured(lambda: attend(5), auto_dispatch_capture=True)
    graph.replay()
    with pytest.raises(RuntimeError, match="update is missing"):
        out.cpu()
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
    graph.replay()
    assert torch.equal(out, attend(5))


def test_an_update_of_paged_attention_and_of_a_tensor():
    cache, query = torch.randn(4, 128, 1, 128).half().npu(), torch.randn(1, 1, 128).half().npu()
    table, out = torch.tensor([[1]]).int().npu(), torch.empty_like(query)

    def paged(length, out):
        lengths = torch.tensor([length]).int()
        torch_npu._npu_paged_attention(query, cache, cache, 1, 1, 0.1, table, lengths, out)
        return out

    def fused(table):
        keys, options = cache.view(4, 128, 128), {"block_size": 128, "actual_seq_lengths_kv": [9]}
        call = torch_npu.npu_fused_infer_attention_score
        return call(query, keys, keys, block_table=table, **options)[0]

    graph, results = captured(lambda: (paged(1, out), fused(table)), auto_dispatch_capture=True)
    changes = {"context_lens": torch.tensor([7]).int(), "block_table": table + 2}
    graph.replay(), graph.update([changes])
    assert_close(results, (paged(7, torch.empty_like(query)), fused(table + 2)), rtol=0, atol=0)


def test_a_task_group_is_replaced_by_hand(attend):
    event, side, into = torch.npu.ExternalEvent(), torch.npu.Stream(), [attend(1), ones(1)]

    def step():
        event.wait(), event.reset()
        torch.npu.graph_task_group_begin(now())
        attend(1, out=into)
        return torch.npu.graph_task_group_end(now()), into[0] + 1

    graph, (handle, out) = captured(step)
    for length in (9, 4):
        graph.replay()
        with torch.npu.stream(side):
            torch.npu.graph_task_update_begin(side, handle)
            attend(length, out=into)
            torch.npu.graph_task_update_end(side)
            event.record(side)
        assert torch.equal(out, attend(length) + 1)
