"""The device knows of the writes that a call's schema does not mark."""

import pytest
import torch
import torch_npu
from repeating import warmed

import foothill


def r(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="npu")


def rotation():
    """The call, as a function of the two tensors that it writes, and those tensors."""
    cos, sin = r(2, 4, 1, 64)

    def call(query, key):
        return torch_npu.npu_apply_rotary_pos_emb(query, key, cos, sin, "TND")

    return call, r(4, 5, 64).split([3, 2], 1)


def caching(dtype=torch.bfloat16, **options):
    operands = r(2, 1, 1, 576), r(512), *r(2, 2, 1, 1, 64), torch.tensor([5, 2]).npu()
    options = {"cache_mode": "PA", **options}

    def call(*caches):
        return torch_npu.npu_kv_rmsnorm_rope_cache(*operands, *caches, **options)

    return call, [r(2, 4, 1, width).to(dtype) for width in (64, 512)]


def caching_codes():
    scales = r(576, dtype=torch.float32) * 20
    options = {"k_rope_scale": scales[:64], "c_kv_scale": scales[64:], "is_output_kv": True}
    return caching(torch.int8, cache_mode="PA_NZ", **options)


each_call = pytest.mark.parametrize("make", [rotation, caching, caching_codes])


def copies(tensors):
    return [tensor.clone() for tensor in tensors]


def assert_equal(found, expected):
    assert all(torch.equal(*pair) for pair in zip(found, expected, strict=True))


@each_call
@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("how", ["in Python", "repeated", "replayed"])
def test_a_read_on_another_stream_races(make, which, how, monkeypatch):
    call, written = make()

    def launch():
        return call(*written)

    if how == "repeated":
        warmed(launch)
    elif how == "replayed":
        with torch.npu.graph(graph := torch.npu.NPUGraph()):
            launch()
        launch = graph.replay
    else:
        monkeypatch.setenv("FOOTHILL_PRODUCT", "350")  # under which nothing has been recorded
    torch.npu.synchronize()
    with torch.npu.stream(torch.npu.Stream()):
        written[which].clone()
    with pytest.raises(foothill.AclError, match=r"(?s)race.*Then: npu_\w+ writes"):
        launch()


def test_two_streams_may_fill_one_cache():
    call, caches = caching()
    torch.npu.synchronize()
    for _ in range(4):
        with torch.npu.stream(torch.npu.Stream()):
            call(*caches)


@each_call
def test_a_repeat_writes_returns_and_counts_a_version(make):
    call, written = make()
    start = copies(written)
    expected = call(*copies(written))
    warmed(lambda: call(*written))
    for tensor, values in zip(written, start, strict=True):
        tensor.copy_(values)
    versions = [tensor._version for tensor in written]
    results = call(*written)
    assert_equal(results, expected)
    for result, tensor, version in zip(results, written, versions, strict=False):
        assert result is tensor
        assert tensor._version > version


@each_call
def test_a_capture_writes_nothing_and_each_replay_writes(make):
    call, written = make()
    expected = copies(written)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        call(*written)
    for _ in range(3):
        assert_equal(written, expected)
        call(*expected)
        graph.replay()


@each_call
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_code_writes_although_the_results_are_unused(make, backend):
    call, written = make()
    written, expected = copies(written), call(*copies(written))[:2]

    def function(first, second):
        call(first, second)

    torch.compiler.reset()
    torch.compile(function, backend=backend, fullgraph=True)(*written)
    assert_equal(written, expected)


def test_the_other_rotations_of_a_decoding_step_are_repeated():
    x, (cos, sin) = r(2, 4, 1, 192)[..., 128:], r(2, 2, 1, 1, 64)
    warmed(lambda: torch_npu.npu_interleave_rope(x, cos, sin))
    positions, cache = torch.tensor([3, 1]).npu(), r(4, 64).float()
    query, key = r(2, 192).split(128, 1)
    warmed(lambda: torch_npu._npu_rotary_embedding(positions, query, key, 64, cache, False))
