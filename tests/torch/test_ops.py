"""The dispatcher's path: custom operators, tracing, compilation and tensor subclasses."""

import numpy as np
import pytest
import torch
from samples import SAMPLES, each_sample
from support import assert_same_bytes, normal, refused, run_python, to_torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import foothill
from foothill.npu import npu_calls as npu


def leaf(*shape, dtype=torch.float32):
    return to_torch(normal(shape, seed=len(shape))).to(dtype).requires_grad_()


def calls(n):
    """Every operator, on inputs whose sizes grow with n."""
    x, gamma, scales = leaf(n, 3, 2 * n), leaf(2 * n), torch.full([2 * n], 0.05)
    volume = leaf(n, n + 1, n + 2, n + 3, n + 4)
    last = volume.detach().contiguous(memory_format=torch.channels_last_3d).requires_grad_()
    quant, up = foothill.add_rms_norm_quant, foothill.upsample_nearest3d
    down = foothill.upsample_nearest3d_backward
    return {
        "quant": (lambda a, b, g: quant(a, b, g, 0.05, 3), x, leaf(*x.shape), gamma),
        "quant twice": (
            lambda a, g, s: quant(a, a, g, s, scales2=2, beta=g, dtype=torch.float8_e5m2),
            *(x, gamma, scales),
        ),
        "upsample by scale": (lambda v: up(v, scales=(1.5, 2, 2.3)), volume),
        "upsample to size": (lambda v: up(v, [2 * size + 1 for size in v.shape[2:]]), last),
        "upsample NDHWC": (lambda v: up(v, 7, layout="NDHWC"), volume),
        "upsample backward": (lambda v: down(v, (*v.shape[:2], 2, 3, v.shape[4] - 1)), volume),
        "segsum": (foothill.exp_segsum, x),
        "segsum backward": (
            foothill.exp_segsum_backward,
            leaf(n, 9 + n, 9 + n),
            leaf(n, 9 + n, 9 + n),
        ),
        "norm": (lambda a: foothill.norm(a, 1), x),
        "normf": (lambda a: foothill.normf(a.shape[0] - 1, a), gamma),
        "normf prefixes": (foothill.normf, torch.arange(n), gamma),
        "hifloat8": (lambda a: foothill.hifloat8.decode(foothill.hifloat8.encode(a)), x),
        "npu quant": (
            lambda a, g, s: npu.npu_add_rms_norm_quant(a, a, g, s, None, dst_type=292),
            x,
            gamma,
            scales,
        ),
        "npu add norm": (npu.npu_add_rms_norm, x, leaf(*x.shape), gamma),
        "npu norm": (npu.npu_rms_norm, x, gamma),
        "npu quantize": (lambda a, s: npu.npu_quantize(a, s, None, torch.qint8, -1), x, scales),
    }


each_call = pytest.mark.parametrize("name", calls(3))


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def with_gradients(function, *arguments):
    results = listed(function(*arguments))
    tracked = [each for each in results if each is not None and each.requires_grad]
    leaves = [each for each in arguments if each.requires_grad]
    pulls = [to_torch(normal(each.shape or 1)).reshape(each.shape) for each in tracked]
    return results, tracked and torch.autograd.grad(tracked, leaves, pulls, allow_unused=True)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "foothill":
            self.seen.append((operator, args))
        return operator(*args, **kwargs or {})


def operator_calls(name):
    with Recorder() as recorder:
        with_gradients(*calls(3)[name])
    return recorder.seen


@each_call
def test_opcheck(name):
    for operator, arguments in operator_calls(name):
        fresh = [
            each.detach().requires_grad_(each.dtype == torch.float32)
            if torch.is_tensor(each)
            else each
            for each in arguments
        ]
        torch.library.opcheck(operator, fresh)


def test_every_operator_is_opchecked():
    reached = {operator.name() for name in calls(3) for operator, _ in operator_calls(name)}
    assert reached == {
        n for n in torch._C._dispatch_get_all_op_names() if n.startswith("foothill::")
    }


@each_call
def test_one_compiled_graph_serves_every_size(name):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(calls(3)[name][0], fullgraph=True, dynamic=True, backend=counter)
    compilations = set()
    for n in (8, 11):
        function, *arguments = calls(n)[name]
        (actual, actual_grads), (expected, grads) = (
            with_gradients(each, *arguments) for each in (compiled, function)
        )
        assert_same_bytes(actual, expected)
        assert [r.stride() for r in actual if r is not None] == [
            r.stride() for r in expected if r is not None
        ]
        torch.testing.assert_close(actual_grads, grads, equal_nan=True)
        compilations.add(counter.frame_count)
    assert len(compilations) == 1


@pytest.mark.parametrize("imports", ["foothill, torch", "torch, foothill"])
def test_compiling_is_the_first_use(imports):
    source = f"""
        import {imports}
        x = torch.zeros(3, requires_grad=True)
        torch.compile(foothill.exp_segsum, fullgraph=True, backend="aot_eager")(x).sum().backward()
        print(x.grad.tolist())
    """
    assert run_python(source) == "[0.0, 2.0, 2.0]"


def test_a_compiled_graph_obeys_the_product_and_writes_out():
    def function(x, out):
        return foothill.add_rms_norm_quant(x, x + 1, x[0] * 2, 0.1, out=(out, None, x))

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    pairs = [(to_torch(normal((3, 8))), torch.zeros(3, 8, dtype=torch.uint8)) for _ in range(2)]
    function(*pairs[0])
    compiled(*pairs[1])
    assert_same_bytes(*pairs)
    with foothill.product("a2"), refused("product a2"):
        compiled(*pairs[1])


def test_numpy_inside_a_compiled_function():
    x = normal(4)
    assert_same_bytes(
        torch.compile(foothill.exp_segsum, backend="eager")(x), foothill.exp_segsum(x)
    )


class Subclass(torch.Tensor):
    pass


@each_sample()
def test_subclasses_meta_and_fake_tensors(sample):
    expected = sample.map(to_torch)()
    assert_same_bytes(sample.map(lambda array: to_torch(array).as_subclass(Subclass))(), expected)
    outlines = [(each.shape, each.stride(), each.dtype) for each in expected]
    meta = sample.map(lambda array: to_torch(array).to("meta"))()
    assert [(each.shape, each.stride(), each.dtype) for each in meta] == outlines
    tensors = sample.map(to_torch)
    with FakeTensorMode() as mode:
        fake = tensors.map(mode.from_tensor)()
    assert [(each.shape, each.stride(), each.dtype) for each in fake] == outlines


def test_a_meta_call_is_checked():
    with refused("x is float64"):
        foothill.exp_segsum(torch.zeros(3, dtype=torch.float64, device="meta"))


def test_numpy_arguments_beside_a_tracked_tensor():
    sample = SAMPLES["quant hifloat8"]
    mixed = sample.map(lambda array: to_torch(array).requires_grad_(), ["x1"])
    assert_same_bytes(mixed(), sample())
    volume = leaf(1, 1, 2, 2, 2)
    assert foothill.upsample_nearest3d(volume, np.array([2, 3, 4])).shape == (1, 1, 2, 3, 4)
    assert foothill.normf(np.int64(2), leaf(3)).requires_grad


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "transform",
    [
        lambda function, x: torch.vmap(function),
        lambda function, x: torch.jit.trace(function, x),
        lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
        lambda function, x: torch.func.functionalize(function),
    ],
)
def test_other_tracers_see_the_call(transform):
    def function(x):
        return foothill.exp_segsum(x)

    x = to_torch(normal((3, 5)))
    function(x)
    assert_same_bytes(transform(function, x + 1)(x), function(x))


def test_export():
    module, x = foothill.torch.UpsampleNearest3d(scale_factor=2), leaf(2, 2, 3, 3, 3).detach()
    exported = torch.export.export(module, (x,), dynamic_shapes=[{4: torch.export.Dim.DYNAMIC}])
    wider = leaf(2, 2, 3, 3, 5).detach()
    assert_same_bytes(exported.module()(wider), module(wider))


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", **options)


def test_forward_mode_is_refused_on_every_path():
    x = torch.tensor([3.0, 4.0])
    for function in (
        compiled(torch.func.jacfwd(foothill.norm)),
        torch.func.jacfwd(torch.ops.foothill.exp_segsum),
    ):
        with refused("forward-mode"):
            function(x)


def test_meta_beside_real_tensors_is_refused():
    x = torch.ones(3, 3)
    with refused("cpu", "meta"):
        foothill.exp_segsum_backward(x, x.to("meta"))
    with refused("cpu", "meta"):
        foothill.add_rms_norm_quant(x, x, x.to("meta"), 1)


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda x, y: foothill.add_rms_norm_quant(x, x, x, 1, div_mode="no"), "div_mode"),
        (lambda x, y: foothill.add_rms_norm_quant(x, x, x, "0.1"), "scales1"),
        (
            lambda x, y: foothill.add_rms_norm_quant(x, x, x, 1, scales2=1, out=(y, y, None)),
            "overlaps",
        ),
        (
            lambda x, y: foothill.add_rms_norm_quant(
                x, x, x, 1, out=(y, None, torch.zeros(1).expand(4))
            ),
            "overlaps",
        ),
        (lambda x, y: foothill.norm(x, 0.5), "axis"),
        (lambda x, y: foothill.normf(2.7, x), "n is"),
    ],
)
def test_the_dispatchers_path_refuses_the_same(call, word):
    x, y = torch.ones(4), torch.zeros(4, dtype=torch.int8)
    for function, source in [(compiled(call), x), (call, x.as_subclass(Subclass))]:
        with refused(word):
            function(source, y)
    assert not y.any()


def test_a_new_scale_needs_no_new_graph():
    def function(x, scale):
        return foothill.add_rms_norm_quant(x, x, x[0], scale)

    fast, x = compiled(function, fullgraph=True, dynamic=True), leaf(3, 8).detach()
    for scale in [*np.linspace(0.01, 0.1, 12).tolist(), np.float64(0.3)]:
        assert_same_bytes(fast(x, scale), function(x, scale))


def test_attributes_in_tensors_and_a_weight_beside_out():
    assert foothill.upsample_nearest3d(leaf(1, 1, 2, 2, 2), torch.tensor([3, 3, 3])).numel() == 27
    assert foothill.normf([], leaf(3)).shape == (0,)
    x = torch.ones(4)
    foothill.add_rms_norm_quant(x, x, leaf(4), 0.1, out=(None, None, x))
    assert x.tolist() == [2] * 4
