"""Triton kernels on npu tensors: the language, Ascend's extensions, the checks and graphs."""

import math
import os
import weakref

import pytest
import torch

import foothill
from foothill.npu.device import native

triton = pytest.importorskip("triton")
if triton.__version__ != "3.6.0":
    pytest.skip("the device refuses this Triton", allow_module_level=True)

import triton.language as tl  # noqa: E402
from triton.language import static_range  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402
from triton.language.extra.cann import extension  # noqa: E402
from triton.language.math import rsqrt, tanh  # noqa: E402

RACE = "two streams race"
TWO = tl.constexpr(2)


def count(size, dtype=torch.float32):
    return torch.arange(size, dtype=dtype, device="npu")


@triton.jit
def scale(x, y, factor, size, BLOCK: tl.constexpr = 3):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + lanes, tl.load(x + lanes, lanes < size) * factor, lanes < size)


def double(x, y, size=None):
    size = size or len(x)
    scale[lambda given: [triton.cdiv(given["size"], given["BLOCK"])]](x, y, 2.0, size)


def on(stream, action):
    with torch.npu.stream(stream):
        return action()


def side_stream():
    torch.npu.synchronize()
    return torch.npu.Stream()


def test_arguments_and_loop_variables_are_tensors():
    @triton.jit
    def kernel(out, eps, flag, end, wide: tl.int64, pair, nothing):
        tl.static_assert(eps.dtype == tl.float32 and wide.dtype == tl.int64 and nothing is None)
        for i in range(end):
            tl.store(out + i.to(tl.int64), (i - 3) // 2)  # a tensor's division truncates
        for i in tl.range(2, wide, num_stages=2):
            tl.static_assert(i.dtype == tl.int64)
        for i in static_range(1):
            tl.store(out + 2 + tl.arange(0, i + 1), eps.to(tl.float16))
        if flag:
            tl.store(pair[0] + 3, (TWO * pair[1]).to(tl.float32) + TWO.value)

    out = count(4)
    kernel[(1,)](out, 0.25, True, 2, 3, (out, 5), None)
    assert out.tolist() == [-1, -1, 0.25, 12]


def test_python_operators_act_on_each_lane():
    @triton.jit
    def kernel(out, ABSENT: tl.constexpr):
        i = tl.arange(0, 4)
        tl.store(out + i, (i > 0 and i < 3) or (ABSENT is not None and ABSENT > 0))
        tl.store(out + 4 + i, not i > 1)
        tl.store(out + 8 + i, min(i, 2) + max(1, 0))

    out = count(12, torch.int32)
    kernel[(1,)](out, None)
    assert out.tolist() == [0, 1, 1, 0, 1, 1, 0, 0, 1, 2, 3, 3]


def test_a_block_is_no_condition_and_the_error_shows_the_line():
    @triton.jit
    def kernel(out):
        if tl.arange(0, 2) > 5:
            tl.store(out, 1)

    with pytest.raises(ValueError, match="must be a scalar") as caught:
        kernel[(1,)](count(1))
    assert any("if tl.arange(0, 2) > 5" in str(entry.statement) for entry in caught.traceback[1:])


def test_assertions_need_debug():
    @triton.jit
    def kernel(x):
        assert tl.load(x + tl.arange(0, 2)) > 0, "not positive"

    kernel[(1,)](count(2))
    kernel[(1,)](count(2) + 1, debug=True)
    with pytest.raises(AssertionError, match="not positive"):
        kernel[(1,)](count(2), debug=True)


def test_imported_names_and_helpers():
    @triton.jit
    def helper(x):
        return rsqrt(x) + tanh(x) + libdevice.log1p(x)

    @triton.jit
    def kernel(x):
        lanes = tl.arange(0, 5)
        tl.store(x + lanes, helper(tl.load(x + lanes, care_padding=False)))

    x = count(5) + 1
    expected = x.rsqrt() + x.tanh() + x.log1p()
    kernel[(1,)](x)
    torch.testing.assert_close(x, expected)


def test_random_numbers():
    @triton.jit
    def kernel(out):
        tl.store(out, tl.randint(0, tl.program_id(0)).to(tl.int64) & 0xFFFFFFFF)

    kernel[(1,)](out := count(1, torch.int64))
    assert out.item() == 0x6627E8D5  # Philox4x32-10 of a zero key and counter


@pytest.mark.parametrize("padding", ["zero", "nan"])
def test_block_pointers(padding):
    @triton.jit
    def kernel(x, y, PADDING: tl.constexpr):
        source = tl.make_block_ptr(x, (2,), (1,), (0,), (3,), (0,))
        target = tl.make_block_ptr(y, (4,), (1,), (0,), (3,), (0,))
        block = tl.load(source, boundary_check=(0,), padding_option=PADDING)
        tl.store(tl.advance(target, (1,)), block)

    kernel[(1,)](count(2, torch.bfloat16) + 5, y := count(4, torch.bfloat16), padding)
    expected = torch.tensor([0, 5, 6, math.nan if padding == "nan" else 0]).to(y)
    torch.testing.assert_close(y, expected, equal_nan=True)


def test_slices():
    @triton.jit
    def kernel(x, row):
        places = tl.arange(0, 3)[:, None] * 6 + tl.arange(0, 6)
        block = tl.load(x + places)
        part = extension.extract_slice(block, (row, 1), (1, 3), (1, 2))
        part = extension.sort(part, descending=True) + extension.get_element(block, (row, 0))
        extension.compile_hint(part, "hint")
        for i in extension.parallel(0, 1, bind_sub_block=True):
            changed = extension.insert_slice(block, part, (i, 0), (1, 3), (1, 1))
        tl.store(x + places, changed + extension.flip(block, 0))

    x = count(18, torch.bfloat16).view(3, 6)
    expected = x.clone()
    expected[0, :3] = x[2, 1::2].flip(0) + x[2, 0]
    expected += x.flip(0)
    kernel[(1,)](x, 2)
    assert torch.equal(x, expected)
    with pytest.raises(IndexError, match="offset 3, size 1 and stride 1 do not fit dimension 0"):
        kernel[(1,)](x, 3)


def test_autotune_takes_the_first_configuration_that_is_left():
    @triton.autotune(
        [triton.Config({"STEP": step}) for step in (1, 2, 3)],
        key=[],
        prune_configs_by={"early_config_prune": lambda configs, *_, **__: configs[1:]},
        cache_results=True,
    )
    @triton.jit
    def kernel(x, STEP: tl.constexpr):
        tl.atomic_add(x, STEP)

    kernel[(1,)](x := count(1))
    assert x.item() == 2


@pytest.mark.parametrize(("product", "kibibytes"), [("a2", 192), ("950", 256)])
def test_what_libraries_learn_of_the_device(product, kibibytes, monkeypatch):
    from tbe.common import platform

    monkeypatch.setenv("FOOTHILL_PRODUCT", product)
    driver = triton.runtime.driver.active
    target = driver.get_current_target()
    assert (target.backend, target.arch) == ("npu", torch.npu.get_device_name())
    assert driver.utils.get_device_properties(0)["num_vectorcore"] == 40
    platform.set_current_compile_soc_info(target.arch)
    assert platform.get_soc_spec("UB_SIZE") == kibibytes * 1024


def test_bad_launches():
    x = count(3)
    with pytest.raises(ValueError, match="x is on npu:0, but y is on cpu"):
        double(x, x.cpu())
    with pytest.raises(ValueError, match="x is on npu:0, but y is on npu:1"):
        double(x, x.to("npu:1"))
    with pytest.raises(TypeError, match=r"cannot launch scale: missing .* 'size'"):
        scale[(1,)](x, x, 1.0)
    if not (torch.cuda.is_available() or triton.knobs.runtime.interpret):
        with pytest.raises(RuntimeError, match="has no npu tensor"):
            double(x.cpu(), x.cpu())
    with pytest.raises(TypeError, match="factor is a list"):
        scale[(1,)](x, x, [1.0], 3)
    with pytest.raises(ValueError, match="1 to 3 sizes"):
        scale[(-1,)](x, x, 1.0, 3)
    with pytest.raises(foothill.AclError, match="at most 65535 programs"):
        scale[256, 256](x, x, 1.0, 3)
    with pytest.warns(UserWarning, match="scale has no parameter BLOK"):
        scale[(1,)](x, x, 1.0, 3, BLOK=4, num_warps=4)


def test_out_of_bounds():
    x, y = count(4), count(6)
    scale[(1,)](x, y, 1.0, 6, BLOCK=6)
    assert y[:4].tolist() == [0, 1, 2, 3]
    assert y[4:].isnan().all()
    with pytest.raises(
        IndexError, match="that of y, which has 16 bytes, and the store is at byte 16"
    ):
        double(count(6), count(4))


def test_it_copies_no_storage():
    cache = torch.zeros(2**26, device="npu")
    x = count(3)
    double(x, cache[-3:])
    assert cache[-4:].tolist() == [0, 0, 2, 4]

    @triton.jit
    def address(x, out):
        tl.store(out, x.to(tl.int64))

    address[(1,)](cache, out := count(1, torch.int64))
    assert out.item() == cache.data_ptr()


@pytest.mark.parametrize("is_replayed", [False, True])
def test_races(is_replayed):
    x, y = count(6), count(6)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        double(x, y)
    side = side_stream()
    graph.replay() if is_replayed else double(x, y)
    on(side, x.clone)
    with pytest.raises(foothill.AclError, match=rf"(?s){RACE}.*scale writes it .*test_triton\.py"):
        on(side, y.clone)
    with pytest.raises(foothill.AclError, match=rf"(?s){RACE}.*scale reads it"):
        on(side, x.zero_)


def test_a_launch_races_with_earlier_work():
    x, y, side = count(6), count(6), side_stream()
    x.add_(1)
    with pytest.raises(foothill.AclError, match=rf"(?s){RACE}.*Then: scale reads it"):
        on(side, lambda: double(x, y))
    side.wait_stream(torch.npu.current_stream())
    on(side, lambda: double(x, y))


def test_parts_that_a_launch_leaves_alone_do_not_race():
    x, y, side = count(6), count(6), side_stream()
    double(x, y, size=3)
    on(side, y[3:].zero_)
    with pytest.raises(foothill.AclError, match=RACE):
        on(side, y.clone)
    side = side_stream()
    double(x[:3], x[3:])
    on(side, x[:3].clone)


@triton.jit
def store_through(table, value):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), value)


@triton.jit
def store_before(x, value):
    tl.store(x - 1, value)


@pytest.mark.parametrize("how", ["whole", "part", "beside a view", "through an address"])
def test_a_write_changes_the_stamp(how):
    """The device checks a mask again only if its stamp has changed."""
    x, y = count(6) + 1, count(6)
    table = torch.tensor([y.data_ptr()]).npu()
    before = [native.operators.stamp_of(tensor) for tensor in (x, y)]
    if how == "through an address":
        store_through[(1,)](table, 2.0)
    elif how == "beside a view":
        store_before[(1,)](y[1:], 2.0)
    else:
        double(x, y, size=1 if how == "part" else 6)
        assert native.operators.stamp_of(x) == before[0]
    assert native.operators.stamp_of(y) != before[1]
    assert y[0].item() == 2


def test_a_graph_replays_a_launch():
    x, y = count(6), torch.zeros(6, device="npu")
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        between = torch.empty_like(x)
        double(x, between)
        double(between + 1, y)
    assert not y.any()
    for value in (1, 3):
        x.fill_(value)
        graph.replay()
        assert y.tolist() == [4 * value + 2] * 6
    kept = weakref.ref(x)
    del x
    assert kept() is None
    with pytest.raises(foothill.AclError, match="freed since its capture"):
        graph.replay()


def test_in_a_backward_pass():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            double(x.contiguous(), y := torch.empty_like(x))
            return y

        backward = forward

    x = count(4).requires_grad_()
    Double.apply(x).sum().backward()
    assert x.grad.tolist() == [2] * 4


def test_under_torch_compile():
    def step(x):
        scale[(2,)](x + 1, y := torch.empty_like(x), 2.0, 4)
        return y + 1

    assert torch.compile(step)(count(4)).tolist() == [3, 5, 7, 9]


def test_kernels_for_a_gpu_still_compile(tmp_path, monkeypatch):
    if os.environ.get("TRITON_INTERPRET") == "1":
        pytest.skip("the program has asked for the interpreter")
    from triton.backends.compiler import GPUTarget

    from foothill.backends.triton import launching

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    double(count(3), count(3))
    launching.check_device("cuda:0")

    def compiled(block):
        types = {"x": "*fp32", "y": "*fp32", "factor": "fp32", "size": "i32", "BLOCK": "constexpr"}
        source = triton.compiler.ASTSource(scale, types, {"BLOCK": block})
        return triton.compile(source, target=GPUTarget("cuda", 90, 32))

    assert "mul.f32" in compiled(4).asm["ptx"]
    with pytest.raises(triton.CompilationError, match="power of 2"):
        compiled(3)
    assert triton.runtime.jit.driver is not triton.runtime.driver


def test_an_untested_version_refuses(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.7.0")
    with pytest.raises(
        RuntimeError, match=r"not been tested with Triton 3\.7\.0; install triton=="
    ):
        double(count(3), count(3))


@triton.jit
def _atomics_of_views(x, sums, swapped, compared):
    even, odd = tl.split(tl.load(x + tl.arange(0, 8)).reshape(4, 2))
    tl.atomic_add(sums + tl.arange(0, 4), even)
    tl.atomic_xchg(swapped + tl.arange(0, 4), odd)
    tl.atomic_cas(compared + tl.arange(0, 4), even, odd)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_an_atomic_takes_operands_of_any_strides(dtype):
    x = torch.arange(1, 9, dtype=dtype, device="npu")
    sums, swapped, compared = x.new_zeros(4), x.new_zeros(4), x.new_tensor([1, 0, 5, 0])
    _atomics_of_views[(1,)](x, sums, swapped, compared)
    assert [sums.tolist(), swapped.tolist()] == [[1, 3, 5, 7], [2, 4, 6, 8]]
    assert compared.tolist() == [2, 0, 6, 0]


@triton.jit
def _larger(a, b):
    return tl.maximum(a, b)


@triton.jit
def _own_maxima(x, out):
    values = tl.load(x + tl.arange(0, 4))
    tl.store(out + tl.arange(0, 4), tl.associative_scan(values, 0, _larger))
    tl.store(out + 4, tl.reduce(values, 0, _larger))


def test_a_combining_function_may_widen_bfloat16():
    x = torch.tensor([1, 3, 2, 4], dtype=torch.bfloat16, device="npu")
    _own_maxima[(1,)](x, out := x.new_zeros(5))
    assert out.tolist() == [1, 3, 3, 4, 4]
