"""DTensor, on two gloo processes over loopback. Each runs this file as a script."""

import os
import subprocess
import sys

import torch
from samples import SMALL_SAMPLES, written
from support import ROOT, assert_same_bytes, normal, refused, to_torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import foothill


def test_two_ranks(tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests"), str(ROOT / "tests/helpers")])
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path / "store"], env=environment)
        for rank in range(2)
    ]
    try:
        assert [process.wait(timeout=300) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()


def tensor(*shape, seed=0):
    return to_torch(normal(shape, seed=seed))


GAMMA = tensor(6)


def gradients(results, leaves):
    tracked = [result.square().sum() for result in results if result.requires_grad]
    return torch.autograd.grad(sum(tracked), leaves) if tracked else []


def in_full(result):
    """gloo has no 8-bit floats, so they travel as their bits."""
    if result.element_size() > 1:
        return result.full_tensor()
    bits, layout = (
        result.to_local().view(torch.uint8),
        {"shape": result.shape, "stride": result.stride()},
    )
    return DTensor.from_local(bits, result.device_mesh, result.placements, **layout).full_tensor()


def check(mesh, function, whole, placement, stays_sharded):
    leaves = [source.clone().requires_grad_(source.is_floating_point()) for source in whole]
    if isinstance(placement, Partial):
        parts = [
            DTensor.from_local(source * mesh.get_rank(), mesh, [placement]) for source in whole
        ]
    else:
        parts = [distribute_tensor(source, mesh, [placement]) for source in whole]
    with CommDebugMode() as communication:
        function(*parts)
    assert (communication.get_total_counts() == 0) == stays_sharded
    actual, expected = (
        written(function(*(p.requires_grad_(p.is_floating_point()) for p in parts))),
        written(function(*leaves)),
    )
    assert all(
        r.placements[0].is_shard() == (stays_sharded and placement.is_shard()) for r in actual
    )
    assert_same_bytes([in_full(result) for result in actual], expected)
    actual_grads = gradients([in_full(result) for result in actual], parts)
    for one, other in zip(actual_grads, gradients(expected, leaves), strict=True):
        torch.testing.assert_close(one.full_tensor(), other)


def check_sample(mesh, sample):
    """Among the samples' sizes, a 1 leaves a rank empty and an odd one is uneven."""

    def function(*data):
        return sample.function(
            **sample.arrays | dict(zip(sample.data, data, strict=True)), **sample.options
        )

    whole = [sample.arrays[name] for name in sample.data]
    check(mesh, function, whole, Replicate(), True)
    check(mesh, function, whole, Partial(), False)
    for dim in range(whole[0].ndim):
        check(mesh, function, whole, Shard(dim), dim in sample.declared().batch_axes())


def check_an_output(mesh):
    x = distribute_tensor(tensor(4, 4), mesh, [Shard(0)])
    out = distribute_tensor(tensor(4), mesh, [Replicate()])
    first_column = DTensor.from_local(x.to_local()[:, 0], mesh, [Shard(0)])
    for function in (foothill.norm, torch.compile(foothill.norm, backend="aot_eager")):
        assert_same_bytes(function(x, out=out.clone()).full_tensor(), foothill.norm(tensor(4, 4)))
        with refused("out overlaps a"):
            function(x, out=first_column)


def check_a_module_under_ddp():
    """DDP stops at the second step if a parameter asks for a gradient and gets none."""

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.norm = torch.nn.Linear(6, 6), foothill.torch.AddRmsNormQuant(6)

        def forward(self, x):
            return self.norm(self.linear(x), x)[1]

    model = torch.nn.parallel.DistributedDataParallel(Layer())
    for _ in range(2):
        model(tensor(4, 6)).sum().backward()
    assert model.module.linear.bias.grad.tolist() == [8] * 6


def check_parameters(mesh, npu):
    """A sharded weight is gathered, and its gradient sums over every rank's rows."""
    x, gamma = tensor(5, 6), GAMMA.clone().requires_grad_()
    expected = gradients(npu.npu_rms_norm(x, gamma)[:1], gamma)[0]
    for weight in (distribute_tensor(gamma, mesh, [Shard(0)]), gamma):
        y, _ = npu.npu_rms_norm(distribute_tensor(x, mesh, [Shard(0)]), weight)
        (grad,) = gradients([y.full_tensor()], weight)
        torch.testing.assert_close(
            grad.full_tensor() if isinstance(grad, DTensor) else grad, expected
        )


def check_torch_npu_calls(mesh, npu):
    """The calls that take DTensors keep rows sharded, and give the whole tensor's verdict."""

    def layer(x, gamma):
        y, rstd = npu.npu_rms_norm(x, gamma)
        return (
            rstd,
            *npu.npu_add_rms_norm(x, y, gamma),
            *npu.npu_add_rms_norm_quant(x, y, gamma, gamma, None),
            npu.npu_quantize(y, gamma, None, torch.qint8),
        )

    whole = tensor(5, 6)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for mode, function in [
        (torch.inference_mode, layer),
        (torch.enable_grad, layer),
        (torch.no_grad, compiled),
    ]:
        with mode():
            x = distribute_tensor(whole, mesh, [Shard(0)])
            gamma = distribute_tensor(GAMMA, mesh, [Replicate()])
            with CommDebugMode() as communication:
                layer(x, gamma)
            assert communication.get_total_counts() == 0
            results = function(x, GAMMA if function is layer else gamma)
            assert {result.placements for result in results} == {(Shard(0),)}
            assert_same_bytes(list(map(in_full, results)), layer(whole, GAMMA))
            with foothill.product("a2"), refused("x1 is float32"):
                function(x, gamma)

    def untrainable(x, gamma):
        return npu.npu_add_rms_norm(x, x, gamma)[0]

    for function in (untrainable, torch.compile(untrainable, fullgraph=True, backend="aot_eager")):
        y = function(x, gamma.requires_grad_())
        with refused("npu_add_rms_norm has no backward"):
            y.full_tensor().sum().backward()


def check_a_sequence_parallel_layer(mesh):
    """A sharded residual plus a row-parallel layer's partial output, eagerly and compiled."""
    module, x1, x2 = foothill.torch.AddRmsNormQuant(6), tensor(4, 6), tensor(4, 6, seed=1)
    parts = distribute_tensor(x1, mesh, [Shard(0)]), DTensor.from_local(x2 / 2, mesh, [Partial()])
    for function in (module, torch.compile(module, fullgraph=True, backend="aot_eager")):
        results = function(*parts)
        assert [result.placements for result in results] == [(Shard(0),)] * 2
        assert_same_bytes([result.full_tensor() for result in results], module(x1, x2))


def check_products(mesh):
    """Every rank gives the verdict for the whole tensor, even one with an empty shard."""
    volume = distribute_tensor(tensor(1, 1, 2, 2, 2), mesh, [Shard(0)])
    with foothill.product("a2"):
        assert foothill.upsample_nearest3d(volume, 3).shape == (1, 1, 3, 3, 3)
    compiled = torch.compile(foothill.upsample_nearest3d, fullgraph=True, backend="aot_eager")
    for function in (foothill.upsample_nearest3d, compiled):
        with foothill.product("200i"), refused("200i"):
            function(volume, 3)


def check_a_flattened_sequence_shard(mesh):
    whole = tensor(3, 4, 6)
    rows = distribute_tensor(whole, mesh, [Shard(1)]).view(12, 6)
    for function in (foothill.exp_segsum, foothill.norm):
        with CommDebugMode() as communication:
            result = function(rows)
        assert communication.get_total_counts() == 0
        assert_same_bytes(result.full_tensor(), function(whole.view(12, 6)))


def main(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))
    for sample in SMALL_SAMPLES.values():
        check_sample(mesh, sample.map(to_torch))
    check_an_output(mesh)
    check_a_module_under_ddp()
    npu = foothill.torch.install_npu()
    check_parameters(mesh, npu)
    for door in (npu, torch.ops.npu):
        check_torch_npu_calls(mesh, door)
    check_a_sequence_parallel_layer(mesh)
    check_products(mesh)
    if torch.__version__ >= "2.13":  # 2.10 cannot flatten such a shard
        check_a_flattened_sequence_shard(mesh)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
